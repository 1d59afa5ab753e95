"""Everything that is measured, by name."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from http.client import HTTPConnection

from testkit.waiting import until

from . import capacity, console, drain, history, latency, payloads
from .compare import Case, compare
from .load import WEBHOOK_SECRET, Traffic
from .machine import MIB, require
from .nginx import Script
from .redis import RedisSetup
from .results import Rows
from .rig import EMBEDDED, GATEWAY, NGINX, ON_POSTGRES, ON_REDIS, STORES, Plan, Rig, Setup

JWT = """auth = "rotating"
    jwt = { public_key = "public.pem", issuer = "https://issuer.test", audience = "payments" }"""
ORDERS = """[[route]]
    path = "/v1/charges"
    order = { id = "json:/metadata/order_id", to = "paid" }
    [orders]
    states = ["paid"]"""
WEBHOOK = f"""[[webhook]]
    path = "/hooks/stripe"
    provider = "stripe"
    secret = "{WEBHOOK_SECRET}"
"""
# Each is signed beforehand, at a few thousand a second.
NEW_TOKENS = 8000

# What a feature costs shows in the total CPU. On shared cores, these figures would add little to that.
DETAILS = ("per_second", "p50_ms", "p99_ms", "proxy_us", "redis_us", "postgres_us", "replicas_us")
# The scenario that runs only with a second binary.
BASELINE = "baseline"

PLAIN = Case("Redis", ON_REDIS)


@dataclass(frozen=True)
class Scenario:
    about: str
    measure: Callable[[Plan], Rows]
    # Takes minutes and gigabytes, so it runs only when asked for.
    scale: bool = False
    # Figures that are printed and saved, but left off the page.
    details: Collection[str] = ()


def _compared(
    about: str, *groups: list[Case], long: bool = False, sizes: bool = False, details: Collection[str] = DETAILS
) -> Scenario:
    def measure(plan: Plan) -> Rows:
        seconds = plan.seconds if long else max(1, plan.seconds // 3)
        return {label: row for cases in groups for label, row in compare(plan, cases, seconds, sizes).items()}

    return Scenario(about, measure, details=details)


def _beside_gateway(
    note: str = "",
    traffic: Traffic = PLAIN.traffic,
    change: Callable[[Setup], Setup] = lambda setup: setup,
    embedded: bool = False,
    replays: bool = False,
) -> list[Case]:
    suffix = f", {note}" if note else ""
    gateway = Case(f"gateway{suffix}", change(GATEWAY), traffic, replays=replays)
    stores = STORES if embedded else {"Redis": ON_REDIS}
    return [gateway, *(Case(name + suffix, change(s), traffic, gateway.label, replays) for name, s in stores.items())]


def _beside_plain(label: str, setup: Setup, traffic: Traffic = PLAIN.traffic) -> Case:
    return Case(label, setup, traffic, against=PLAIN.label)


def _scripted(script: Script) -> Callable[[Setup], Setup]:
    return lambda setup: replace(setup, backend=script)


def _body(note: str, size: int) -> list[Case]:
    # The instant backend would answer before it had read a large body.
    traffic = Traffic(payloads.basket(size), connections=64 if size < MIB else 16)
    return _beside_gateway(note, traffic, _scripted(Script()))


def _webhooks(store: str) -> list[Case]:
    setup = STORES[store]
    event = Traffic(payloads.stripe_event(), path="/hooks/stripe", webhook=True)
    api = Case(f"{store}, API request", setup, Traffic(event.body))
    return [
        api,
        Case(f"{store}, direct", replace(setup, rules=WEBHOOK), event, api.label),
        Case(f"{store}, queued", replace(setup, rules=WEBHOOK + 'deliver = "queue"'), event, api.label),
    ]


def _order_is_paid(rig: Rig) -> None:
    require(rig.command("orders", "show", rig.stored[-1].name(0))["state"] == "paid", "an order did not move")


def _metrics_count(rig: Rig) -> None:
    with closing(HTTPConnection("127.0.0.1", rig.admin_port)) as connection:
        connection.request("GET", "/metrics")
        require(b'outcome="executed"' in connection.getresponse().read(), "the metrics count nothing")


def _spans_arrive(rig: Rig) -> None:
    until("the receiver has got spans", lambda: rig.receiver.executions() > 0)
    require("spans" not in rig.proxy.log(), "the proxy has warned of lost spans")


def _beside_baseline(store: str) -> list[Case]:
    # The first release has no guards and reuses every connection, so both binaries are told to work that way.
    setup = replace(STORES[store], client='auth = "static"', upstream='idle = "1s"')
    baseline = Case(f"{store}, baseline", replace(setup, baseline=True), replays=True)
    return [baseline, Case(store, setup, against=baseline.label, replays=True)]


SCENARIOS = {
    "latency": Scenario(
        "The delay added to a payment on a distant, synced Redis, against the gateway", latency.beside_gateway
    ),
    "latency-stores": Scenario(
        "The delay added on the other stores, against one durable write to each", latency.beside_one_write
    ),
    "drain": Scenario(
        "The time to deliver a backlog of 5 KB events from a synced Redis that is 2 ms away", drain.drain
    ),
    "core": _compared(
        "Fresh keys, retries, storms and a mixed load, against the gateway",
        _beside_gateway(embedded=True, replays=True),
        long=True,
        sizes=True,
        details=(),
    ),
    "static": _compared(
        'Credentials that never change (`auth = "static"`), against the gateway',
        _beside_gateway(change=lambda setup: replace(setup, client='auth = "static"'), embedded=True),
        long=True,
        sizes=True,
    ),
    "durable": _compared(
        "Redis syncs every write, against the gateway on such a Redis",
        _beside_gateway("synced", change=lambda setup: replace(setup, redis=RedisSetup(synced=True))),
        long=True,
    ),
    "postgres": _compared(
        "PostgreSQL, its vacuums included, against the gateway on a synced Redis",
        [
            Case("gateway, synced", replace(GATEWAY, redis=RedisSetup(synced=True))),
            Case("PostgreSQL", ON_POSTGRES, against="gateway, synced"),
        ],
        long=True,
        sizes=True,
    ),
    "pass": _compared(
        "Unprotected traffic, against plain nginx",
        [Case("nginx", NGINX), Case("onceward", replace(EMBEDDED, rules='[defaults]\nmode = "off"'), against="nginx")],
        long=True,
    ),
    "bodies": _compared(
        "JSON bodies by size, against the gateway, which hashes their bytes and does not parse them",
        *(_body(note, size) for note, size in {"100 B": 100, "10 KiB": 10 << 10, "1 MiB": MIB}.items()),
    ),
    "answers": _compared(
        "3 KB answers whose ids, names and amounts all differ, against the gateway",
        _beside_gateway(change=_scripted(Script(payloads.DETAILED_ANSWER)), embedded=True),
        sizes=True,
    ),
    "tls": _compared(
        "TLS 1.3 from the client, against the gateway's HTTP/1.1. HTTP/2 has 16 streams on each of 4 connections",
        [
            *_beside_gateway("HTTP/1.1", change=lambda setup: replace(setup, tls=True)),
            Case(
                "Redis, HTTP/2",
                replace(ON_REDIS, tls=True, rules='[defaults]\nkey = "query:key"'),
                Traffic(http2=True, limit=30_000),
                against="gateway, HTTP/1.1",
            ),
        ],
    ),
    "jwt": _compared(
        "Clients with RS256 tokens, against an API key",
        [
            PLAIN,
            _beside_plain("100 tokens", replace(ON_REDIS, client=JWT), Traffic(tokens=100)),
            _beside_plain(
                "a new token each time", replace(ON_REDIS, client=JWT), Traffic(tokens=NEW_TOKENS, limit=NEW_TOKENS)
            ),
        ],
    ),
    "options": _compared(
        "Sealing, the admin listener's metrics, and an order for each payment, against none of them",
        [
            PLAIN,
            _beside_plain("sealed", replace(ON_REDIS, store=f'secret = "{"benchmark-" * 4}"')),
            replace(_beside_plain("metrics", replace(ON_REDIS, admin=True)), check=_metrics_count),
            replace(
                _beside_plain("orders", replace(ON_REDIS, rules=ORDERS), Traffic(payloads.PAYMENT_OF_ORDER)),
                check=_order_is_paid,
            ),
        ],
    ),
    "traces": _compared(
        "Every request sampled and exported, against tracing off. The receiver's CPU is not counted",
        [PLAIN, replace(_beside_plain("traced", replace(ON_REDIS, traces=True)), check=_spans_arrive)],
        long=True,
        sizes=True,
    ),
    "webhooks": _compared(
        "Signed 5 KB Stripe events, against a protected API request with the same body",
        *map(_webhooks, STORES),
    ),
    "cluster": _compared(
        "A Cluster of 3 primaries, bare and then synced with 2 replicas each, against one Redis",
        [
            PLAIN,
            _beside_plain("Cluster", replace(ON_REDIS, redis=RedisSetup(primaries=3))),
            _beside_plain(
                "Cluster, replicated", replace(ON_REDIS, redis=RedisSetup(synced=True, primaries=3, replicas_each=2))
            ),
        ],
    ),
    BASELINE: _compared("This binary against the one of `--baseline`", *map(_beside_baseline, STORES), long=True),
    "fingerprints": Scenario("The proxy's CPU for one large request, by its shape", capacity.fingerprints),
    "memory": Scenario("The proxy's resident memory, idle and while the backend holds every payment", capacity.memory),
    "full-redis": Scenario("A full Redis", partial(capacity.full_store, setup=ON_REDIS), scale=True),
    "full-embedded": Scenario("A full embedded store", partial(capacity.full_store, setup=EMBEDDED), scale=True),
    "history": Scenario("Searches and a bulk action in a full store", history.search_and_bulk, scale=True),
    "console": Scenario("The calls that the console's pages make", console.calls, scale=True),
    "expiry": Scenario("The embedded store's files under steady expiry, without guards", capacity.expiry, scale=True),
    "expiry-postgres": Scenario(
        "PostgreSQL's table and indexes under steady expiry, without guards", capacity.expiry_on_postgres, scale=True
    ),
}
