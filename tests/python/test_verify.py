"""`onceward verify` against sound and flawed APIs, and `onceward demo`, whose backend is the most flawed of them."""

import itertools
import json
import os
import pty
import re
import select
import signal
import socket
import ssl
import subprocess
import threading
import time
import uuid
from collections import Counter, defaultdict
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest
from harness import DEADLINE_SECONDS, Answer, eventually, json_answer, send
from test_paypal_signatures import Identity

TOKEN = "sk_test_first_client"
CLIENTS = ["-H", f"Authorization: Bearer {TOKEN}", "--second-client", "Authorization: Bearer sk_test_second_client"]
PAYMENT = ["-d", '{"amount": 2500, "customer_id": 7}']
CHECKS = ["baseline", "repeat", "burst", "changed_payload", "hang_up", "second_client", "missing_key"]
# CHECKS run on any API with the flags of CLIENTS. The others need the flags below, or an API that redirects.
ALL_CHECKS = [*CHECKS[:-1], "new_credentials", "second_tenant", "redirect", CHECKS[-1]]
REFRESHED_TOKEN = "sk_test_refreshed"
REFRESHED = ["--refreshed", f"Authorization: Bearer {REFRESHED_TOKEN}"]
TENANTS = ["-H", "X-Tenant-Id: north", "--second-tenant", "X-Tenant-Id: south"]
FREE_PORTS = ["--listen", "127.0.0.1:0", "--backend-listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]


class Api:
    """An idempotent API, but for the flaw that it is given."""

    def __init__(self, flaw=None, key_of=lambda request: request.headers["Idempotency-Key"]):
        self.flaw = flaw
        self.key_of = key_of
        self.new_id = lambda: uuid.uuid4().hex
        self.render = lambda charge: json_answer(201, {"id": charge})
        self.scope_of = lambda request: request.headers["Authorization"]
        self._stored = {}
        self._locks = defaultdict(threading.Lock)

    def __call__(self, request):
        key = self.key_of(request)
        if key is None and self.flaw != "shared_empty_key":
            return self.render(self._charge())
        name = key if self.flaw == "no_client_scope" else (self.scope_of(request), key)
        with nullcontext() if self.flaw == "no_lock" else self._locks[name]:
            if name not in self._stored:
                charge = self._charge()
                self._stored[name] = (request.body, charge)
                return self.render(charge)
            body, charge = self._stored[name]
        if self.flaw == "no_replay":
            return json_answer(400, {"error": "duplicate"})
        if body != request.body and self.flaw != "no_fingerprint" and key is not None:
            return json_answer(422, {"error": "key reused"})
        return self.render(charge)

    def _charge(self):
        # Without a lock, duplicates need some time in which to overlap.
        time.sleep(0.3 if self.flaw == "no_lock" else 0.01)
        return self.new_id()


def client_of(request):
    """Knows that the refreshed token is the first client's."""
    return request.headers["Authorization"].replace(REFRESHED_TOKEN, TOKEN)


def account_of(request):
    return client_of(request), request.headers["X-Tenant-Id"]


def has_uuid_key(request):
    return re.fullmatch(r"[0-9a-f-]{36}", request.headers.get("Idempotency-Key", "")) is not None


def redirect(location, status=307):
    return Answer(status, {"Location": location}, b"")


def redirecting(api, location="/pay", status=307):
    """Puts a redirect from /pay/ in front of an API."""
    return lambda request: redirect(location, status) if request.path.startswith("/pay/") else api(request)


def binding_keys(api, value_of, otherwise):
    """Ties each key to a value of its first request. A request with another value is answered by `otherwise`."""
    first_values = {}

    def answer(request):
        key = request.headers["Idempotency-Key"]
        if key is not None and first_values.setdefault(key, value_of(request)) != value_of(request):
            return otherwise(request)
        return api(request)

    return answer


class Demo:
    def __init__(self, binary, folder, arguments):
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self._log = folder / "output"
        with open(self._log, "wb") as log:
            environment = {**os.environ, "TMPDIR": str(self.temporary)}
            self.process = subprocess.Popen([binary, "demo", *arguments], stdout=log, stderr=log, env=environment)

    def output(self):
        return self._log.read_text()

    def find(self, pattern):
        def search():
            assert self.process.poll() is None, self.output()
            return re.search(pattern, self.output())

        return eventually(search, f"the demo to print {pattern}")[1]

    def url(self, name):
        return self.find(rf"\n{name} +(http://\S+)\s")


@pytest.fixture
def start_demo(binary, tmp_path_factory):
    started = []

    def start(*arguments):
        started.append(Demo(binary, tmp_path_factory.mktemp("demo"), arguments))
        return started[-1]

    yield start
    for demo in started:
        demo.process.kill()
        demo.process.wait()


@pytest.fixture
def demo(start_demo):
    return start_demo(*FREE_PORTS)


@pytest.fixture
def run(binary):
    def run(*arguments, stdin=subprocess.DEVNULL):
        command = [binary, *arguments]
        limit = 3 * DEADLINE_SECONDS
        return subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=limit, check=False)

    return run


@pytest.fixture
def verify(run):
    """Returns the JSON report, with its checks by name, once the exit code is seen to agree with it."""

    def verify(url, *arguments):
        result = run("verify", url, "--json", *CLIENTS, *(arguments if "-d" in arguments else [*PAYMENT, *arguments]))
        assert result.stdout, result.stderr
        print(result.stdout)
        report = json.loads(result.stdout)
        assert result.returncode == {"pass": 0, "fail": 1, "unclear": 2}[report["verdict"]]
        return {**report, "checks": {check["name"]: check for check in report["checks"]}}

    return verify


def having(verdict, report):
    return [name for name, check in report["checks"].items() if check["verdict"] == verdict]


def charges(backend_url, query=""):
    return send(f"{backend_url}/v1/charges{query}", method="GET").json()


def test_the_demo_shows_twice_without_the_proxy_and_once_through_it(demo):
    backend = demo.url("Backend")
    shown = re.findall(r"(without|through) onceward +(\w+ \w+)", demo.output())
    assert shown == [
        ("without", "charged TWICE"),
        ("through", "charged once"),
        ("without", "shipped TWICE"),
        ("through", "shipped once"),
    ]
    assert charges(backend, "?reference=order-1")["count"] == 3
    assert send(f"{backend}/v1/shipments", method="GET").json() == {"count": 3}


def test_the_demo_shows_an_outage_that_heals_itself(demo):
    backend = demo.url("Backend")
    shown = dict(re.findall(r"\n  (order-\d) +charged once +(.*)", demo.output()))
    assert list(shown) == ["order-2", "order-3", "order-4"]
    for order, answers in shown.items():
        [charge] = charges(backend, f"?reference={order}")["data"]
        assert f"then {charge['id']}" in answers
    assert shown["order-2"].startswith("outcome_unknown, then ch_4 replayed")
    assert all(float(re.match(r"waited (\S+) s", shown[order])[1]) >= 0.5 for order in ["order-3", "order-4"])
    assert "\n  0 payments are left" in demo.output()


def test_the_curl_lines_that_the_demo_prints_work(demo):
    token = demo.find(r"token: (\w+)\)")
    pay, notify, crash, count = re.findall(r"curl (?:.*\\\n)*.*", demo.output())

    def paste(line):
        return subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout

    for line, made in [(pay, '"ch_7"'), (notify, '"shipment_4"')]:
        first, second = paste(line), paste(line)
        assert made in first and "idempotent-replayed" not in first.lower()
        assert made in second and "idempotent-replayed: true" in second.lower()
    assert "outcome_unknown" in paste(crash) and "outcome_unknown" in paste(crash)
    assert json.loads(paste(count))["count"] == 8

    headers = {"Authorization": f"Bearer {token}"}
    unknown = send(f"{demo.url('Console')}/api/records?state=unknown", headers=headers, method="GET").json()
    assert [record["key"] for record in unknown] == ["order-6"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_demo_stops_on_a_signal_and_leaves_no_files(demo, stop):
    demo.url("Console")
    assert list(demo.temporary.iterdir())
    demo.process.send_signal(stop)
    assert demo.process.wait(DEADLINE_SECONDS) == 0
    assert not list(demo.temporary.iterdir())


@pytest.mark.parametrize("flag", FREE_PORTS[::2])
def test_the_demo_names_the_flag_for_a_port_in_use(run, backend, flag):
    arguments = FREE_PORTS.copy()
    arguments[arguments.index(flag) + 1] = backend.address
    result = run("demo", *arguments)
    assert result.returncode == 1
    assert f"{backend.address} is in use" in result.stderr and f" {flag}" in result.stderr


def test_the_demo_backend_runs_alone_and_obeys_its_switches(start_demo):
    demo = start_demo("--backend-only", "--backend-listen", "127.0.0.1:0")
    url = demo.find(r"listening on (\S+)\n")

    def pay(query, body=b""):
        return send(f"{url}/v1/charges?{query}", body).status

    assert [pay("fail=402"), pay("fail=99"), pay("delay_ms=soon"), charges(url)["count"]] == [402, 400, 400, 0]
    assert [pay("fail=503"), pay("delay_ms=5", b"\xff" * 500_000), charges(url)["count"]] == [503, 201, 2]
    with pytest.raises(ConnectionError):
        pay("drop=1", b'{"reference": "a b", "amount": 5}')
    found = {"id": "ch_3", "status": "succeeded", "amount": 5, "reference": "a b"}
    assert charges(url, "?reference=a%20b") == {"count": 1, "data": [found]}
    demo.process.terminate()
    assert demo.process.wait(DEADLINE_SECONDS) == 0


def test_the_naive_backend_fails(verify, demo):
    report = verify(f"{demo.url('Backend')}/v1/charges")
    assert report["faults"] == ["key_ignored"]
    assert {"repeat", "burst", "changed_payload"} <= set(having("fail", report))


@pytest.mark.parametrize("query", ["", "?delay_ms=100"])
def test_the_naive_backend_passes_behind_onceward(verify, demo, query):
    assert having("pass", verify(f"{demo.url('Proxy')}/v1/charges{query}", *REFRESHED, *TENANTS)) == ALL_CHECKS


def test_onceward_passes_every_check_on_its_defaults(verify, backend, start_proxy):
    backend.answer = redirecting(Api(key_of=lambda request: None))
    report = verify(f"{start_proxy().url}/pay", *REFRESHED, *TENANTS)
    assert having("pass", report) == ALL_CHECKS
    keys = [request.headers["Idempotency-Key"] for request in backend.requests if request.path == "/pay"]
    run_twice = [key for key, times in Counter(keys).items() if key is not None and times > 1]
    # Only the key that the two clients share, which is no UUID, has run for each of them.
    assert len(run_twice) == 1 and run_twice[0].startswith("order-")


def test_the_demo_backend_redirects_a_trailing_slash_and_heeds_a_tenant(demo):
    url = demo.url("Backend")
    answer = send(f"{url}/v1/charges/?delay_ms=1")
    assert (answer.status, answer.headers["Location"]) == (307, "/v1/charges?delay_ms=1")
    assert send(f"{url}/v1/charges", headers={"X-Tenant-Id": "north"}).json()["tenant"] == "north"


def test_refusing_duplicates_in_flight_and_requiring_a_key_pass(verify, backend, start_proxy):
    backend.answer = Api(key_of=lambda request: None)
    proxy = start_proxy('[defaults]\nwait = "0s"\n[[route]]\npath = "/pay"\nrequired = true\nkey_format = "uuid4"')
    assert having("pass", verify(f"{proxy.url}/pay", "--require-key")) == CHECKS


@pytest.mark.parametrize(
    ("flaw", "check"),
    [
        ("no_lock", "burst"),
        ("no_fingerprint", "changed_payload"),
        ("no_replay", "repeat"),
        ("shared_empty_key", "missing_key"),
    ],
)
def test_a_flawed_api_has_its_fault_named(verify, backend, flaw, check):
    backend.answer = Api(flaw)
    report = verify(backend.url)
    assert report["checks"][check]["fault"] == flaw
    # On a stalled machine the retry after a hang-up can overlap the abandoned request, and meet the same flaw.
    assert set(having("fail", report)) - {"hang_up"} == {check}


def test_an_api_that_shares_keys_between_clients_has_its_fault_named(verify, backend):
    backend.answer = Api("no_client_scope")
    report = verify(backend.url)
    assert report["faults"] == ["no_client_scope"]
    assert having("fail", report) == ["second_client", "new_credentials"]


@pytest.mark.parametrize(("location", "status"), [("/pay", 307), ("../pay", 308), ("{origin}/pay", 307)])
def test_a_sound_api_passes_every_check(verify, backend, location, status):
    api = Api()
    api.scope_of = account_of
    backend.answer = redirecting(api, location.format(origin=backend.url), status)
    assert having("pass", verify(f"{backend.url}/pay", *REFRESHED, *TENANTS)) == ALL_CHECKS


def test_a_check_that_cannot_run_says_why(verify, backend):
    backend.answer = Api()
    report = verify(f"{backend.url}/pay")
    reasons = {"new_credentials": "--refreshed", "second_tenant": "--second-tenant", "redirect": "not a 307 or 308"}
    assert having("skipped", report) == list(reasons)
    for check, reason in reasons.items():
        assert reason in report["checks"][check]["evidence"]


@pytest.mark.parametrize(
    ("scope_of", "check", "fault"),
    [
        (
            lambda request: (request.headers["Authorization"], request.headers["X-Tenant-Id"]),
            "new_credentials",
            "lost_on_refresh",
        ),
        (
            lambda request: request.headers["X-Tenant-Id"] if has_uuid_key(request) else account_of(request),
            "new_credentials",
            "no_client_scope",
        ),
        (
            lambda request: account_of(request) if has_uuid_key(request) else request.headers["X-Tenant-Id"],
            "second_client",
            "no_client_scope",
        ),
        (client_of, "second_tenant", "no_tenant_scope"),
    ],
)
def test_an_api_that_scopes_keys_wrongly_has_its_fault_named(verify, backend, scope_of, check, fault):
    api = backend.answer = Api()
    api.scope_of = scope_of
    report = verify(backend.url, *REFRESHED, *TENANTS)
    assert (having("fail", report), report["faults"]) == ([check], [fault])


@pytest.mark.parametrize(
    ("status", "code", "verdict"),
    [(422, "key_reused", "pass"), (502, "credentials_changed", "pass"), (502, "outcome_unknown", "unclear")],
)
def test_refusing_a_key_to_another_sender_passes_but_a_failure_does_not(verify, backend, status, code, verdict):
    backend.answer = binding_keys(
        Api(),
        lambda request: (request.headers["Authorization"], request.headers["X-Tenant-Id"]),
        lambda request: json_answer(status, {"code": code}),
    )
    report = verify(backend.url, *REFRESHED, *TENANTS)
    assert {"second_client", "new_credentials", "second_tenant"} <= set(having(verdict, report))


def test_a_sender_that_is_always_refused_proves_nothing(verify, backend):
    api = Api()

    def answer(request):
        if REFRESHED_TOKEN in request.headers["Authorization"] or request.headers["X-Tenant-Id"] == "south":
            return json_answer(403, {})
        return api(request)

    backend.answer = answer
    assert having("unclear", verify(backend.url, *REFRESHED, *TENANTS)) == ["new_credentials", "second_tenant"]


@pytest.mark.parametrize(
    ("at_location", "fault"),
    [(redirect("/pay"), "redirect_loop"), (json_answer(422, {"error": "key reused"}), "redirect_refused")],
)
def test_an_api_that_spends_the_key_on_a_redirect_has_its_fault_named(verify, backend, at_location, fault):
    backend.answer = binding_keys(redirecting(Api()), lambda request: request.path, lambda request: at_location)
    report = verify(f"{backend.url}/pay")
    assert (having("fail", report), report["faults"]) == (["redirect"], [fault])


def test_a_redirect_to_a_handler_that_ignores_keys_has_its_fault_named(verify, backend):
    api = Api(key_of=lambda request: request.headers["Idempotency-Key"] if request.path == "/pay" else None)
    backend.answer = redirecting(api, "/legacy")
    report = verify(f"{backend.url}/pay")
    assert (having("fail", report), report["faults"]) == (["redirect"], ["lost_on_redirect"])


def test_a_redirect_that_loops_whatever_the_key_proves_nothing(verify, backend):
    backend.answer = redirecting(Api(), "/pay/")
    assert having("unclear", verify(f"{backend.url}/pay")) == ["redirect"]


@pytest.mark.parametrize("location", ["http://{address}/elsewhere", "//{address}/elsewhere"])
def test_a_redirect_to_another_origin_is_not_followed(verify, backend, start_backend, location):
    other = start_backend()
    backend.answer = redirecting(Api(), location.format(address=other.address))
    check = verify(f"{backend.url}/pay")["checks"]["redirect"]
    assert check["verdict"] == "skipped" and "outside the origin" in check["evidence"]
    assert other.connections == 0
    assert "/elsewhere" not in [request.path for request in backend.requests]


@pytest.mark.parametrize("flaw", ["lost_on_hang_up", "stuck_key"])
def test_an_api_that_mishandles_a_hang_up_has_its_fault_named(verify, flaw):
    serials, stored, lock = itertools.count(1), {}, threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            key = self.headers["Idempotency-Key"]
            with lock:
                status, serial = stored.get(key) or self.charge(key)
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(b'{"id": %d}' % serial)

        def charge(self, key):
            serial = next(serials)
            # A quick first answer makes for an early hang-up, which the later, slow ones cannot miss.
            hung_up, _, _ = select.select([self.connection], [], [], 0 if serial == 1 else 0.5)
            stored[key] = {"lost_on_hang_up": None, "stuck_key": (409, 0)}[flaw] if hung_up else (201, serial)
            return 201, serial

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        report = verify(f"http://127.0.0.1:{server.server_port}", "--burst", "2", "--timeout", "5")
        server.shutdown()
    assert report["checks"]["hang_up"]["fault"] == flaw


def test_a_private_ca_is_trusted_only_when_given(verify, start_backend, tmp_path):
    ca = Identity(tmp_path, "ca")
    identity, tls = Identity(tmp_path, "api", ca), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.certificate_file, identity.key_file)
    backend = start_backend(tls)
    backend.answer = Api()
    assert verify(backend.url)["verdict"] == "unclear" and backend.count == 0
    assert verify(backend.url, "--ca", ca.certificate_file)["verdict"] == "pass"


def test_a_missing_key_fails_only_when_one_is_required(verify, backend):
    backend.answer = Api()
    assert verify(backend.url)["verdict"] == "pass"
    assert verify(backend.url, "--require-key")["faults"] == ["key_not_required"]


@pytest.mark.parametrize(
    ("place", "body", "key_of"),
    [
        ("header:PayPal-Request-Id", "amount=5", lambda request: request.headers["PayPal-Request-Id"]),
        ("json:/meta/key", '{"amount":5,"meta":{"key":"mine"}}', lambda request: request.json()["meta"].get("key")),
        ("form:key", "key=mine&amount=5", lambda request: parse_qs(request.body).get(b"key", [None])[0]),
        ("query:key", "amount=5", lambda request: parse_qs(urlsplit(request.path).query).get("key", [None])[0]),
    ],
)
def test_the_key_goes_where_the_api_wants_it(verify, backend, place, body, key_of):
    backend.answer = Api(key_of=key_of)
    assert having("pass", verify(f"{backend.url}/pay?a=1", "-X", "PUT", "--key", place, "-d", body)) == CHECKS
    sent = {(request.method, request.path.split("&")[0]) for request in backend.requests}
    assert sent == {("PUT", "/pay?a=1"), ("PUT", "/pay/?a=1")}


def test_answers_without_an_id_are_compared_whole(verify, backend):
    api = backend.answer = Api()
    api.render = lambda charge: Answer(200, {}, f"Thank you. Your receipt is {charge}.".encode())
    assert having("pass", verify(backend.url)) == CHECKS


def test_fields_that_change_in_every_answer_are_not_taken_for_a_second_charge(verify, backend):
    api = backend.answer = Api()
    api.render = lambda charge: json_answer(200, {"payment": {"id": charge}, "request_id": uuid.uuid4().hex})
    assert verify(backend.url)["verdict"] == "pass"

    api.render = lambda charge: json_answer(200, {"receipt": charge, "at": time.time_ns()})
    report = verify(backend.url)
    assert report["verdict"] == "unclear" and "--id" in report["checks"]["repeat"]["evidence"]
    assert verify(backend.url, "--id", "json:/receipt")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("answer", "evidence"),
    [
        (lambda request: json_answer(401, {"id": uuid.uuid4().hex}), "Check the credentials"),
        (lambda request: Answer(307, {"Location": "/elsewhere"}, b""), "Redirects are not followed"),
        (lambda request: json_answer(200, {"ok": True}), "the same answer"),
        (lambda request: json_answer(200, {"id": request.headers["Idempotency-Key"]}), "the same answer"),
        (lambda request: Answer(200, {}, b"x" * 2_000_000), "1 MiB"),
        (lambda request: None, "no answer"),
    ],
)
def test_it_cannot_tell_without_a_baseline_and_sends_nothing_further(verify, backend, answer, evidence):
    backend.answer = answer
    report = verify(backend.url)
    assert having("unclear", report) == list(report["checks"]) == ["baseline"]
    assert evidence in report["checks"]["baseline"]["evidence"]
    assert backend.count <= 3


def test_it_gives_up_on_a_server_that_never_answers(verify):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        report = verify(f"http://127.0.0.1:{silent.getsockname()[1]}", "--timeout", "1")
    assert "within 1s" in report["checks"]["baseline"]["evidence"]


def test_a_changed_payload_that_is_itself_invalid_proves_nothing(verify, backend):
    api = Api("no_fingerprint")
    backend.answer = lambda request: api(request) if request.json()["amount"] % 100 == 0 else json_answer(400, {})
    assert having("unclear", verify(backend.url)) == ["changed_payload"]
    assert verify(backend.url, "--changed-data", '{"amount": 2600}')["faults"] == ["no_fingerprint"]


def test_reports_show_neither_credentials_nor_markup(run, backend, tmp_path):
    api = backend.answer = Api("no_fingerprint")
    junit = tmp_path / "report.xml"
    arguments = ["verify", f"{backend.url}/a&b?api_key=query_secret", *CLIENTS, *PAYMENT, "--junit", junit]
    arguments += REFRESHED
    api.scope_of = client_of

    for echo in [TOKEN, REFRESHED_TOKEN, "query_secret"]:
        api.render = lambda charge, echo=echo: json_answer(201, {"id": f"{charge[:8]}{echo}"})
        result = run(*arguments)
        assert result.returncode == 1
        assert echo not in result.stdout + result.stderr + junit.read_text()

    api.render = lambda charge: json_answer(201, {"id": f'<a b="&">\x1b[2J\x00\uffff{charge[:8]}'})
    result = run(*arguments)
    assert '<a b="&">' in result.stdout and "\x1b" not in result.stdout
    suite = ElementTree.parse(junit).find("testsuite")
    assert [case.get("name") for case in suite] == ALL_CHECKS and suite.get("failures") == "1"
    failure = suite.find("testcase/failure")
    assert failure.get("type") == "no_fingerprint" and '<a b="&">' in failure.text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["-H", f"Authorization Bearer {TOKEN}"], "'Name: value'"),
        (["-d", f"token={TOKEN}", "--key", "json:/key"], "needs a JSON body"),
        (["-d", "a=1", "--changed-data", "a=1"], "a body that differs"),
        (["-H", f"Api-Key: {TOKEN}", "--second-client", f"Api-Key: {TOKEN}"], "another account"),
        (["-H", f"Api-Key: {TOKEN}", "--refreshed", f"Api-Key: {TOKEN}"], "other credentials"),
        (["-H", "X-Tenant-Id: a", "--second-tenant", "X-Tenant-Id: a"], "--second-tenant repeats"),
        (["-d", "@no-such-file"], "cannot read no-such-file"),
        (["--junit", "no-such-folder/report.xml"], "--junit"),
    ],
)
def test_wrong_usage_exits_with_2_before_any_request(run, backend, arguments, advice):
    result = run("verify", backend.url, *arguments)
    assert result.returncode == 2 and advice in result.stderr and TOKEN not in result.stderr
    assert backend.connections == 0


def test_a_host_not_spelled_as_loopback_needs_consent(run, backend):
    # Only the resolver knows that this name is 127.0.0.1, so a broken guard would reach no one but this test.
    url = backend.url.replace("127.0.0.1", "127.1")
    backend.answer = Api()

    def reply(typed):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
            keys.write(typed)
            return run("verify", url, *PAYMENT, stdin=stdin)

    refused = run("verify", url, *PAYMENT)
    assert refused.returncode == 2 and "--yes" in refused.stderr
    assert reply(b"\n").returncode == 2
    assert backend.connections == 0
    assert reply(b"y\n").returncode == 0
    assert run("verify", url, *PAYMENT, "--yes").returncode == 0
