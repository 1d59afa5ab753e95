"""What earlier releases stored stays whole. tests/fixtures/generate.py wrote the fixtures from the values below.

A format's folder has a fixture for each of its STORES. Its `interrupted` folder has another, of work that was under
way. Format 2 also has the folder `extended`, with the rows and states that format 1 did not have.
"""

import hmac
import json
import time
from pathlib import Path

import pytest
from fixture_stores import empty_store, running_servers
from harness import Answer, eventually, json_answer, send

FIXTURES = Path(__file__).parent.parent / "fixtures"
# A Cluster has the same rows as one Redis, under key names that the fixtures of format 1 pin.
KINDS = {"format-1": ["embedded", "redis", "cluster"], "format-2": ["embedded", "redis", "postgres"]}
STORES = {folder: [kind + end for kind in kinds for end in ["", "-encrypted"]] for folder, kinds in KINDS.items()}

# The fixtures depend on these, so they can be added to but not changed.
# The name lets a proxy with another upstream start at once where a killed one is still listed.
SERVICE = 'store.service = "fixture"\n'
RULES = """
defaults.keep = ["json:/reference", "json:/amount"]
orders.states = ["paid", "shipped"]
route = [{ path = "/orders/{id}/pay", order = { id = "path:id", to = "paid" } }]
webhook = [
    { path = "/direct", provider = "custom", unsigned = true, id = "json:/id" },
    { path = "/queue", provider = "custom", unsigned = true, id = "json:/id", deliver = "queue" },
    { path = "/notes", provider = "custom", unsigned = true, id = "json:/id", deliver = "queue", order.id = "query:shop" },
]
"""
WEBHOOK_SECRET = "the-secret-of-the-fixtures-webhooks"
ADMIN_TOKEN = "the-token-of-the-fixtures-console"
UUID_KEY = "6f1c1a52-6d0e-4b7b-9a41-2f3c8e5d9b10"
EXTENDED_RULES = f"""
admin = {{ listen = "127.0.0.1:0", token = "{ADMIN_TOKEN}" }}
defaults.keep = ["json:/reference", "json:/amount"]
orders.states = ["paid"]

[[route]]
path = "/orders/{{id}}/pay"
order = {{ id = "path:id", to = "paid", payment = "json:/id" }}

[[route]]
path = "/v1/transfers"
lookup = {{ path = "/lookup?reference={{json:/reference}}", unique = true, headers = {{}}, status = 201 }}

[[webhook]]
path = "/github"
provider = "github"
secret = "{WEBHOOK_SECRET}"
archive = "7d"

[[webhook]]
path = "/stripe"
provider = "stripe"
secret = "{WEBHOOK_SECRET}"
order = {{ id = "json:/order", by = "json:/type", to.paid = "paid", if_reached = "skip", payment = "json:/payment" }}
"""
# Long enough to be stored compressed.
CHARGE = Answer(
    201,
    {"Content-Type": "application/json", "Location": "/v1/charges/ch_1"},
    b'{"id": "ch_1", "object": "charge", "amount": 10.50, "currency": "eur", "status": "succeeded", "paid": true,\n'
    b' "description": "Caf\xc3\xa9", "metadata": {}, "refunds": ['
    + b'{"amount": 0, "status": "failed"}, ' * 20
    + b"{}]}\n",
)


def pay(proxy, key, path="/v1/charges", amount=10, token="sk_test_fixture"):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Idempotency-Key": key}
    return send(proxy.url + path, json.dumps({"reference": f"ref-{key}", "amount": amount}), headers)


def event_body(event_id):
    return json.dumps({"id": event_id, "type": "charge.succeeded"}).encode()


def notify(proxy, path, event_id):
    headers = {"Content-Type": "application/json", "X-Topic": "charges"}
    return send(f"{proxy.url}{path}?shop=1", event_body(event_id), headers)


def sign(message):
    return hmac.new(WEBHOOK_SECRET.encode(), message.encode(), "sha256").hexdigest()


def notify_as_github(proxy, event_id):
    body = event_body(event_id).decode()
    headers = {"X-GitHub-Delivery": event_id, "X-Hub-Signature-256": f"sha256={sign(body)}", "X-Topic": "charges"}
    return send(f"{proxy.url}/github?shop=1", body, headers)


def notify_as_stripe(proxy, event, query=""):
    body = json.dumps(event)
    now = int(time.time())
    headers = {"Content-Type": "application/json", "Stripe-Signature": f"t={now},v1={sign(f'{now}.{body}')}"}
    return send(f"{proxy.url}/stripe{query}", body, headers)


def notify_in_version(proxy, version):
    return notify_as_stripe(proxy, {"id": "evt_versions", "api_version": version}, f"?version={version}")


def show(proxy, *arguments):
    return proxy.run_json(*arguments)


def events(proxy, state):
    return show(proxy, "events", "list", "--state", state)


@pytest.fixture(scope="module")
def servers():
    """Shared by the tests, since a Cluster takes seconds to form."""
    with running_servers() as servers:
        yield servers


@pytest.fixture
def restore(tmp_path, servers):
    """Fills a store from a fixture, and returns the settings for it."""

    def restore(fixture):
        store = empty_store(fixture.name, tmp_path, servers)
        store.restore(fixture)
        return store.settings + SERVICE

    return restore


@pytest.fixture(params=[f"{folder}/{name}" for folder, names in STORES.items() for name in names])
def start_on_fixture(request, restore, start_proxy):
    """Starts the current binary on each fixture, or on its namesake in `subfolder`. `client` is as they were made."""

    def start(subfolder="", settings="", client='client.auth = "static"\n'):
        fixture = FIXTURES / request.param
        return start_proxy(restore(fixture.parent / subfolder / fixture.name) + client + settings + RULES)

    return start


@pytest.fixture(params=STORES["format-2"])
def extended(request, restore, start_proxy, backend):
    # A lookup finds nothing until a test says otherwise.
    backend.answer = lambda request: json_answer(404, {}) if request.method == "GET" else CHARGE
    return start_proxy(restore(FIXTURES / "format-2/extended" / request.param) + EXTENDED_RULES)


@pytest.fixture
def proxy(start_on_fixture):
    return start_on_fixture()


@pytest.fixture
def interrupted(start_on_fixture):
    return start_on_fixture("interrupted", 'defaults.wait = "100ms"\n')


def calls(backend):
    """What reached the backend, but for queued events and lookups, which come whenever they are due."""
    return [request for request in backend.requests if not request.path.startswith(("/queue", "/notes", "/lookup"))]


def assert_whole(delivery, path, event_id):
    assert (delivery.method, delivery.path, delivery.body) == ("POST", f"{path}?shop=1", event_body(event_id))
    assert delivery.headers["X-Topic"] == "charges"


def test_a_done_record_is_replayed_exactly(proxy, backend):
    replay = pay(proxy, "done")
    assert (replay.status, replay.body) == (CHARGE.status, CHARGE.body)
    assert {name: replay.headers[name] for name in CHARGE.headers} == CHARGE.headers
    assert replay.headers["Idempotent-Replayed"] == "true"
    assert pay(proxy, "done", amount=11).headers["Onceward-Error"] == "key_reused"
    assert calls(backend) == []


def test_records_still_count_once_the_client_table_is_left_out(start_on_fixture, backend):
    proxy = start_on_fixture(client="")
    assert pay(proxy, "done").body == CHARGE.body
    assert pay(proxy, "lost").headers["Onceward-Error"] == "outcome_unknown"
    assert calls(backend) == []


def test_an_unknown_record_is_listed_and_held(proxy, backend):
    [record] = show(proxy, "records", "list")
    assert [record[name] for name in ["state", "cause", "key", "path"]] == ["unknown", "cut_off", "lost", "/v1/charges"]
    assert record["keep"] == {"json:/reference": "ref-lost", "json:/amount": "10"}
    refusal = pay(proxy, "lost")
    assert (refusal.headers["Onceward-Error"], refusal.json()["record"]) == ("outcome_unknown", record["id"])
    assert calls(backend) == []


def test_a_parked_event_can_be_redelivered(proxy, backend):
    [event] = events(proxy, "parked")
    assert (event["key"], calls(backend)) == ("evt_parked", [])
    # Forced, since a fixture that was just made has not reached its deadline.
    proxy.run("events", "redeliver", event["id"], "--force")
    eventually(lambda: len(events(proxy, "done")) == 3, "every event to be delivered")
    [delivery] = calls(backend)
    assert_whole(delivery, "/direct", "evt_parked")


def test_a_queued_event_is_delivered(proxy, backend):
    eventually(lambda: len(events(proxy, "done")) == 2, "the queued event to be delivered")
    [delivery] = backend.requests
    assert_whole(delivery, "/queue", "evt_queued")


def test_a_delivered_event_is_not_delivered_again(proxy, backend):
    assert notify(proxy, "/direct", "evt_delivered").status in range(200, 300)
    assert calls(backend) == []


def test_a_paid_order_stops_a_second_payment(proxy, backend):
    assert pay(proxy, "second", "/orders/7/pay").headers["Onceward-Error"] == "order_state"
    assert show(proxy, "orders", "show", "7")["state"] == "paid"
    assert calls(backend) == []


def find(proxy, key):
    [record] = show(proxy, "records", "find", "--key", key)
    return record


def assert_runs_once(proxy, backend, key):
    first = pay(proxy, key)
    assert (first.status, first.headers["Idempotent-Replayed"]) == (201, None)
    assert pay(proxy, key).body == first.body
    assert [call.headers["Idempotency-Key"] for call in calls(backend)] == [key]


def test_a_record_left_running_by_a_kill_is_unknown_until_it_is_released(interrupted, backend):
    listed = {record["key"]: record for record in show(interrupted, "records", "list", "--state", "unknown")}
    record = listed["killed"]
    assert (record["state"], record["cause"]) == ("unknown", "owner_lost")
    refusal = pay(interrupted, "killed")
    assert (refusal.headers["Onceward-Error"], refusal.json()["record"]) == ("outcome_unknown", record["id"])
    assert calls(backend) == []

    interrupted.run("records", "release", record["id"])
    assert_runs_once(interrupted, backend, "killed")


def test_an_unknown_checkout_holds_its_order_until_it_is_settled(interrupted, backend):
    checkout = find(interrupted, "checkout")
    assert (checkout["state"], checkout["order_to"]) == ("unknown", "paid")
    order = show(interrupted, "orders", "show", "8")
    assert (order["state"], order["held_by"]) == (None, checkout["id"])
    assert pay(interrupted, "second", "/orders/8/pay").headers["Onceward-Error"] == "order_busy"

    interrupted.run("records", "resolve", checkout["id"], "--no-body", "--order", "moved")
    assert pay(interrupted, "third", "/orders/8/pay").headers["Onceward-Error"] == "order_state"
    assert show(interrupted, "orders", "show", "8")["state"] == "paid"
    assert calls(backend) == []


def test_a_released_key_runs_once(interrupted, backend):
    assert find(interrupted, "released")["state"] == "released"
    assert_runs_once(interrupted, backend, "released")


def test_the_queued_events_of_an_order_are_delivered_one_at_a_time_in_order(start_on_fixture, backend):
    steps = []

    def answer_slowly(request):
        steps.append(f"{request.json()['id']} began")
        time.sleep(0.05)
        steps.append(f"{request.json()['id']} ended")
        return CHARGE

    backend.answer = answer_slowly
    proxy = start_on_fixture("interrupted")
    eventually(lambda: len(events(proxy, "done")) == 2, "both events to be delivered")
    assert steps == ["evt_older began", "evt_older ended", "evt_newer began", "evt_newer ended"]
    assert_whole(backend.requests[0], "/notes", "evt_older")
    assert_whole(backend.requests[1], "/notes", "evt_newer")


def test_each_kind_of_finished_record_keeps_its_key_shut(extended, backend):
    assert pay(extended, UUID_KEY).body == CHARGE.body
    assert pay(extended, UUID_KEY, token="replaced").headers["Onceward-Error"] == "credentials_changed"
    assert pay(extended, "failed").status == 500
    assert [record["key"] for record in show(extended, "records", "list", "--status", "500")] == ["failed"]
    assert pay(extended, "erased").headers["Onceward-Error"] == "response_not_kept"
    assert pay(extended, "redirected", "/v1/old").status == 307
    assert pay(extended, "redirected", "/v1/new").body == CHARGE.body
    assert calls(backend) == []


def test_an_unknown_record_is_looked_up_in_the_background_by_its_stored_values(extended, backend):
    found = {"id": "tr_1", "reference": "ref-transfer"}
    asked = "/lookup?reference=ref-transfer"
    backend.answer = lambda request: json_answer(200, found) if request.path == asked else None
    eventually(lambda: find(extended, "transfer")["state"] == "done", "the lookup to settle the record")
    assert pay(extended, "transfer", "/v1/transfers").json() == found
    assert calls(backend) == []


def test_a_request_that_waited_for_its_order_has_not_run(extended, backend):
    holder = find(extended, "holder")
    assert show(extended, "orders", "show", "9")["held_by"] == holder["id"]
    extended.run("records", "release", holder["id"])
    assert pay(extended, "waiter", "/orders/9/pay").status == 201
    assert [call.headers["Idempotency-Key"] for call in calls(backend)] == ["waiter"]


def test_bound_and_versioned_events_stay_delivered_and_the_archive_is_whole(extended, backend):
    assert notify_as_github(extended, "evt_bound").status == 201
    assert [notify_in_version(extended, version).status for version in ["1", "2"]] == [201, 201]
    assert calls(backend) == []

    [event] = show(extended, "events", "find", "--id", "evt_bound")
    extended.run("events", "redeliver", event["id"], "--force")
    [delivery] = eventually(lambda: calls(backend), "the archived event to be delivered")
    assert_whole(delivery, "/github", "evt_bound")


def test_a_skipped_event_and_a_second_payment_are_listed(extended, backend):
    [second] = show(extended, "events", "list", "--second-payments")
    assert second["second_payment"] == {"order": "7", "payment": "ch_2", "event": "evt_second"}
    [skipped] = show(extended, "events", "find", "--id", "evt_twin")
    assert (skipped["state"], calls(backend)) == ("skipped", [])

    extended.run("events", "redeliver", skipped["id"])
    [delivery] = eventually(lambda: calls(backend), "the skipped event to be delivered")
    assert delivery.json()["id"] == "evt_twin"


def totals(proxy):
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    return send(f"{proxy.admin_url}/api/overview", headers=headers, method="GET").json()["totals"]


def test_history_can_be_read(extended):
    steps = show(extended, "orders", "show", "7")["timeline"]
    assert [(step["what"], step["outcome"]) for step in steps][:2] == [("request", "executed"), ("event", "skipped")]
    assert totals(extended)["outcomes"]["skipped"] >= 1
