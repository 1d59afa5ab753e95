"""What an OTLP receiver and the backend see when tracing is on, and that no payment depends on it."""

import base64
import hmac
import json
import ssl
import threading
import time

import pytest
from harness import DEADLINE_SECONDS, eventually, json_answer, send
from otlp import Receiver
from senders import SECRET, SENDERS, assert_acknowledged

from testkit.process import run
from testkit.redis import SYNCED, Redis

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CALLER = "00f067aa0ba902b7"
SAMPLED = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": "vendor=1"}
UNSAMPLED = {"traceparent": f"00-{TRACE}-{CALLER}-00"}

KEY = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
ADMIN = '[admin]\nlisten = "127.0.0.1:0"\n'
ROUTE = '[[route]]\npath = "/v1/customers/{id}/charges"\n'


@pytest.fixture
def receiver(start_backend):
    return Receiver(start_backend())


@pytest.fixture
def start_traced(start_proxy, receiver):
    def start(toml="", **variables):
        usual = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.server.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
        return start_proxy(toml, usual | variables)

    return start


def pay(proxy, headers=None, key=KEY):
    usual = {"Idempotency-Key": key, "Authorization": "Bearer private_token", "Content-Type": "application/json"}
    url = f"{proxy.url}/v1/customers/private_path/charges?a=private_query"
    return send(url, b'{"card": "private_body"}', usual | (headers or {}))


def test_a_replay_on_another_instance_links_to_the_first_attempt(start_traced, receiver, backend, tmp_path):
    with Redis(tmp_path, SYNCED) as redis:
        toml = f'{ROUTE}[store]\nurl = "{redis.url}"\n'
        one = start_traced(toml, OTEL_RESOURCE_ATTRIBUTES="service.instance.id=one")
        other = start_traced(toml, OTEL_RESOURCE_ATTRIBUTES="service.instance.id=other")
        before = time.time_ns()
        assert pay(one, SAMPLED).status == 201
        assert pay(other).headers["Idempotent-Replayed"] == "true"
        first, replay = receiver.decision("executed"), receiver.decision("replayed")
        [record] = one.run_json("records", "find", "--key", KEY)

    assert (first.name, first.kind) == ("POST /v1/customers/{id}/charges", "SERVER")
    assert (first.trace, first.parent, first.links, first.is_error) == (TRACE, CALLER, [], False)
    assert first.attributes == {
        "http.request.method": "POST",
        "http.route": "/v1/customers/{id}/charges",
        "http.response.status_code": 201,
        "onceward.outcome": "executed",
        "onceward.record": record["id"],
    }
    children = receiver.children(first)
    assert [span.name for span in children] == ["write record", "write guard", "upstream", "save record"]
    for span in children:
        assert before < first.start <= span.start < span.end < time.time_ns()
        assert (span.kind, span.is_error) == ("CLIENT", False)
    # The answer waits until the save is handed over, and not until the store confirms it.
    *waited_for, save = children
    assert max(span.end for span in waited_for) <= save.start < first.end

    [request] = backend.requests
    assert request.headers.get_all("traceparent") == [receiver.child(first, "upstream").traceparent]
    assert request.headers["tracestate"] == "vendor=1"

    assert replay.trace != TRACE
    assert (replay.parent, replay.links) == ("", [first.context])
    assert [span.resource["service.instance.id"] for span in (first, replay)] == ["one", "other"]
    assert "upstream" not in [span.name for span in receiver.children(replay)]
    eventually(lambda: f'"trace":"{replay.trace}"' in other.log(), "the replay's trace in the audit trail")
    for export in receiver.server.requests:
        assert b"private" not in export.body
        assert KEY.encode() not in export.body


def test_a_delivery_after_a_restart_links_to_the_events_intake(start_traced, receiver, backend):
    sender = SENDERS["stripe"]
    proxy = start_traced(sender.endpoint('deliver = "queue"\n'))
    backend.answer = lambda _: json_answer(500, {})
    event = sender.event("evt_1", SECRET)
    assert_acknowledged(event.send_to(proxy))
    intake = receiver.decision("queued")
    eventually(lambda: len(receiver.decisions()) > 1, "a failed delivery")
    proxy.terminate()
    backend.answer = lambda _: json_answer(200, {})
    proxy.start()

    delivery = receiver.decision("executed")
    failures = [span for span in receiver.decisions() if span.attributes["onceward.outcome"] == "released"]
    assert backend.count == len(failures) + 1 > 1
    for span, request in zip([*failures, delivery], backend.requests, strict=True):
        assert (span.kind, span.parent, span.links) == ("CONSUMER", "", [intake.context])
        assert span.trace != intake.trace
        assert span.is_error == (span is not delivery)
        assert request.headers["traceparent"] == receiver.child(span, "upstream").traceparent


def test_work_that_outlasts_its_client_stays_in_the_trace(start_traced, receiver, backend):
    proxy = start_traced('[defaults]\ntimeout = "1s"\n')
    may_answer = threading.Event()
    backend.answer = lambda _: may_answer.wait(DEADLINE_SECONDS) and json_answer(201, {})
    assert pay(proxy).status == 504
    may_answer.set()

    span = receiver.decision("in_progress")
    assert span.attributes["http.response.status_code"] == 504
    assert receiver.child(span, "upstream").attributes == {"http.response.status_code": 201}
    assert receiver.child(span, "save record").start > span.end


def test_an_unknown_outcome_is_an_error_and_its_retry_links_to_it(start_traced, receiver, backend):
    proxy = start_traced(ROUTE + '[route.lookup]\npath = "/find/{header:Idempotency-Key}"\n')
    backend.answer = lambda request: None if request.method == "POST" else json_answer(200, {"id": "ch_1"})
    pay(proxy)
    assert pay(proxy).status == 200

    first, retry = receiver.decision("unknown"), receiver.decision("looked_up")
    upstream = receiver.child(first, "upstream")
    assert (first.is_error, upstream.is_error, upstream.attributes) == (True, True, {"error.type": "cut_off"})
    assert retry.links == [first.context]
    [lookup] = [request for request in backend.requests if request.method == "GET"]
    assert lookup.headers["traceparent"] == receiver.child(retry, "lookup").traceparent


def test_what_is_not_sampled_or_not_protected_leaves_no_trace(start_traced, receiver, backend):
    proxy = start_traced()
    assert pay(proxy, UNSAMPLED).status == 201
    assert send(f"{proxy.url}/no-key", b"{}", SAMPLED).status == 201
    assert pay(proxy, SAMPLED).headers["Idempotent-Replayed"] == "true"
    proxy.terminate()

    assert [(span.attributes["onceward.outcome"], span.links) for span in receiver.decisions()] == [("replayed", [])]
    sent = [request.headers["traceparent"] for request in backend.requests]
    assert sent == [UNSAMPLED["traceparent"], SAMPLED["traceparent"]]


@pytest.mark.parametrize(
    ("toml", "variables"),
    [
        ('[defaults]\nmode = "observe"\n', {}),
        ('[defaults]\nkey = "header:tracestate"\n', {}),
        ("", {"OTEL_PROPAGATORS": "none"}),
    ],
    ids=["observed", "holds the key", "no propagator"],
)
def test_some_traced_requests_keep_their_headers(toml, variables, start_traced, receiver, backend):
    pay(start_traced(toml, **variables), SAMPLED)
    receiver.decision("executed")
    assert backend.requests[0].headers["traceparent"] == SAMPLED["traceparent"]


def test_a_traceparent_that_a_client_has_signed_arrives_as_it_was(start_traced, receiver, backend):
    pay(start_traced(), SAMPLED | {"Signature-Input": 'sig=("@path" "traceparent")', "Signature": "sig=:c2ln:"})
    assert receiver.decision("executed").parent == CALLER
    assert backend.requests[0].headers["traceparent"] == SAMPLED["traceparent"]


@pytest.mark.parametrize("deliver", ["direct", "queue"])
def test_a_traceparent_that_a_webhook_has_signed_arrives_as_it_was(deliver, start_traced, receiver, backend):
    proxy = start_traced(f"""
        [[webhook]]
        path = "/hook"
        provider = "custom"
        secret = "{SECRET}"
        id = "json:/id"
        deliver = "{deliver}"
        signature = {{ header = "X-Signature", encoding = "base64", message = "{{header:traceparent}}.{{body}}" }}
    """)
    body = json.dumps({"id": "evt_1"})
    signature = hmac.digest(SECRET.encode(), f"{SAMPLED['traceparent']}.{body}".encode(), "sha256")
    send(f"{proxy.url}/hook", body, SAMPLED | {"X-Signature": base64.b64encode(signature).decode()})
    receiver.decision("executed")
    assert backend.requests[0].headers["traceparent"] == SAMPLED["traceparent"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf"),
    ],
    ids=["disabled", "grpc"],
)
def test_with_tracing_off_nothing_is_exported_or_changed(variables, message, start_traced, receiver, backend):
    proxy = start_traced(**variables)
    assert pay(proxy, SAMPLED).status == 201
    assert pay(proxy, key="another").status == 201
    proxy.terminate()
    assert receiver.server.connections == 0
    assert [request.headers["traceparent"] for request in backend.requests] == [SAMPLED["traceparent"], None]
    assert message in proxy.log()
    assert message in proxy.run("check")


def test_the_last_spans_are_sent_at_exit_over_tls(start_traced, start_backend, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    run("openssl", "req", "-x509", *new_key, "-subj", "/CN=receiver", *extensions, "-out", certificate)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    receiver = Receiver(start_backend(tls))
    proxy = start_traced(
        OTEL_EXPORTER_OTLP_ENDPOINT=receiver.server.url,
        OTEL_EXPORTER_OTLP_CERTIFICATE=str(certificate),
        OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=str(certificate),
        OTEL_EXPORTER_OTLP_CLIENT_KEY=str(key),
        OTEL_EXPORTER_OTLP_HEADERS="Authorization=Basic%20cHJpdmF0ZQ==, x-team=payments",
        OTEL_BSP_SCHEDULE_DELAY="3600000",
        OTEL_SERVICE_NAME="checkout-proxy",
        OTEL_RESOURCE_ATTRIBUTES="service.name=overruled,team=a%2Cb",
    )
    for number in range(20):
        pay(proxy, key=f"key-{number}")
    assert receiver.server.count == 0
    proxy.terminate()

    [export] = receiver.server.requests
    assert export.path == "/v1/traces"
    assert (export.headers["Authorization"], export.headers["x-team"]) == ("Basic cHJpdmF0ZQ==", "payments")
    assert len(receiver.decisions()) == 20
    resource = receiver.spans()[0].resource
    assert (resource["service.name"], resource["team"]) == ("checkout-proxy", "a,b")
    assert "cHJpdmF0ZQ" not in proxy.log()


def test_a_receiver_that_refuses_or_hangs_costs_only_spans(start_traced, receiver, backend):
    proxy = start_traced(ADMIN, OTEL_EXPORTER_OTLP_TIMEOUT="3600000")
    receiver.server.answer = lambda _: json_answer(401, {})
    assert pay(proxy).status == 201
    eventually(lambda: "it answered 401" in proxy.log(), "a warning")
    metrics = send(f"{proxy.admin_url}/metrics", method="GET").body.decode()
    assert f"onceward_spans_dropped_total {len(receiver.spans())}\n" in metrics

    test_is_over = threading.Event()
    receiver.server.answer = lambda _: test_is_over.wait() and None
    try:
        assert pay(proxy, key="second").status == 201
        eventually(lambda: receiver.server.count == 2, "the export that hangs")
        assert pay(proxy, key="third").status == 201
        proxy.terminate()
    finally:
        test_is_over.set()
    assert backend.count == 3
    assert "the last spans are lost" in proxy.log()
