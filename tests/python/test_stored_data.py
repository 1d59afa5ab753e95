"""What earlier releases stored stays whole. tests/fixtures/generate.py wrote the fixtures from the values below."""

import json
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from harness import DEADLINE_SECONDS, Answer, eventually, send

FIXTURES = Path(__file__).parent.parent / "fixtures"
STORES = ["embedded", "redis", "cluster-sealed"]

# The fixtures depend on these, so they can be added to but not changed.
SECRET = "the-secret-of-the-sealed-fixture-only"
RULES = """
defaults.keep = ["json:/reference", "json:/amount"]
orders.states = ["paid", "shipped"]
route = [{ path = "/orders/{id}/pay", order = { id = "path:id", to = "paid" } }]
webhook = [
    { path = "/direct", provider = "custom", unsigned = true, id = "json:/id" },
    { path = "/queue", provider = "custom", unsigned = true, id = "json:/id", deliver = "queue" },
]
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


def pay(proxy, key, path="/v1/charges", amount=10):
    headers = {"Authorization": "Bearer sk_test_fixture", "Content-Type": "application/json", "Idempotency-Key": key}
    return send(proxy.url + path, json.dumps({"reference": f"ref-{key}", "amount": amount}), headers)


def event_body(event_id):
    return json.dumps({"id": event_id, "type": "charge.succeeded"}).encode()


def notify(proxy, path, event_id):
    headers = {"Content-Type": "application/json", "X-Topic": "charges"}
    return send(f"{proxy.url}{path}?shop=1", event_body(event_id), headers)


def show(proxy, *arguments):
    return json.loads(proxy.run(*arguments, "--json"))


def events(proxy, state):
    return show(proxy, "events", "list", "--state", state)


@contextmanager
def empty_store(name, folder):
    """Gives the store's settings, and a function that runs redis-cli's commands on it unless it is embedded."""
    if name == "embedded":
        yield f"store.path = {json.dumps(str(folder / name))}\n", None
        return
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        port, bus_port = first.getsockname()[1], second.getsockname()[1]
    options = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always"
    settings = f'store.url = "redis://127.0.0.1:{port}"\n'
    if name == "cluster-sealed":
        options += f" --cluster-enabled yes --cluster-port {bus_port} --cluster-announce-ip 127.0.0.1"
        settings = f'store.cluster = ["redis://127.0.0.1:{port}"]\nstore.replicas = 0\nstore.secret = "{SECRET}"\n'

    def redis(commands):
        client = ["redis-cli", "-p", str(port), "--no-raw"]
        return subprocess.run(
            client, input=commands, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=False
        ).stdout

    with subprocess.Popen(["redis-server", *options.split()], cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: "PONG" in redis("PING"), "Redis to start")
            if name == "cluster-sealed":
                redis("CLUSTER ADDSLOTSRANGE 0 16383")
                eventually(lambda: "cluster_state:ok" in redis("CLUSTER INFO"), "the cluster to form")
            yield settings + 'store.timeout = "20s"\n', redis
        finally:
            server.kill()


@pytest.fixture(params=[f"{folder.name}/{name}" for folder in sorted(FIXTURES.glob("format-*")) for name in STORES])
def proxy(request, tmp_path, start_proxy):
    """The current binary, on a copy of a fixture in which nothing expires."""
    fixture = FIXTURES / request.param
    with empty_store(fixture.name, tmp_path) as (settings, redis):
        if redis:
            assert "(error)" not in redis(fixture.with_suffix(".txt").read_text())
        else:
            [copy] = shutil.copytree(fixture, tmp_path / fixture.name).iterdir()
            with closing(sqlite3.connect(copy)) as database, database:
                database.execute("UPDATE rows SET expires = NULL")
        yield start_proxy(settings + RULES)


def calls(backend):
    """What reached the backend, but for the queued event, which comes whenever it is due."""
    return [request for request in backend.requests if not request.path.startswith("/queue")]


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
