"""What the figures are held against."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from . import drain, latency
from .payloads import SHAPES
from .results import Results
from .rig import STORES


@dataclass(frozen=True)
class Target:
    about: str
    scenario: str
    # The worst of these rows counts.
    rows: Sequence[str]
    figure: str
    bound: float
    # A row by whose same figure this one is divided.
    over: str | None = None
    at_least: bool = False

    def is_measured(self, results: Results) -> bool:
        """Saved results may be older than a target, and lack its rows."""
        return self.scenario in results and all(row in results[self.scenario].rows for row in self.rows)

    def value(self, results: Results) -> float:
        measured = results[self.scenario].rows
        values = [measured[row][self.figure] for row in self.rows]
        worst = min(values) if self.at_least else max(values)
        return worst / measured[self.over][self.figure] if self.over else worst

    def holds(self, results: Results) -> bool:
        return self.value(results) >= self.bound if self.at_least else self.value(results) <= self.bound


def _on_store(store: str) -> Target:
    rows = [latency.store_label(store, rate) for rate in latency.STORE_RATES]
    return Target(f"Added p50 on {store} × what is allowed", "latency-stores", rows, "of_allowed", 1)


def _harness_keeps_up(distance_ms: int) -> Target:
    """The gateway gives the relay the most to do. If that slowed it, the ratios would flatter onceward."""
    busy = latency.label(distance_ms, max(latency.RATES), "gateway")
    quiet = latency.label(distance_ms, min(latency.RATES), "gateway")
    about = f"The harness at {distance_ms} ms: the gateway's p50, busiest × quietest"
    return Target(about, "latency", [busy], "added_p50_ms", 1.1, over=quiet)


def _drains_faster(fewer: int, more: int) -> Target:
    about = f"Draining {more} at once, time × that of {fewer}"
    return Target(about, "drain", [drain.label(more)], "drain_seconds", 1, over=drain.label(fewer))


_EVERY_LATENCY = [latency.label(ms, rate, "onceward") for ms in latency.DISTANCES_MS for rate in latency.RATES]
_BOTH_STORES = list(STORES)
_EVERY_STORE = [*STORES, "PostgreSQL"]
_FULL = {store: f"full-{store.lower()}" for store in STORES}

_DELAY = [
    Target("Added p50 on Redis × the gateway's", "latency", _EVERY_LATENCY, "p50_ratio", 0.6),
    Target("Added p99 on Redis × the gateway's", "latency", _EVERY_LATENCY, "p99_ratio", 0.8),
    *map(_harness_keeps_up, latency.DISTANCES_MS),
    *map(_on_store, latency.STORE_SETUPS),
    Target(f"Draining {drain.EVENTS:,} events, s", "drain", [drain.DEFAULT], "full_drain_seconds", 10),
    *(_drains_faster(fewer, more) for fewer, more in pairwise(drain.CONCURRENCIES)),
    Target("p99 at full load on Redis × the gateway's", "core", ["Redis"], "p99_ms", 1, over="gateway"),
]

_CPU = [
    Target('Fresh on Redis under `"static"`, CPU × the gateway\'s', "static", ["Redis"], "ratio", 0.45),
    Target('Fresh on embedded under `"static"`, CPU × the gateway\'s', "static", ["embedded"], "ratio", 0.65),
    Target("Fresh on Redis, CPU × the gateway's", "core", ["Redis"], "ratio", 0.55),
    Target("Fresh on synced Redis, CPU × the gateway's", "durable", ["Redis, synced"], "ratio", 0.55),
    Target("Fresh on PostgreSQL, CPU × the gateway's on synced Redis", "postgres", ["PostgreSQL"], "ratio", 1.25),
    Target("A retry, CPU × the gateway's", "core", [f"{s}: retry" for s in STORES], "ratio", 0.45),
    Target("A storm, CPU × the gateway's", "core", [f"{s}: storm" for s in STORES], "ratio", 0.45),
    Target("Passing through, CPU × plain nginx's", "pass", ["onceward"], "ratio", 1.15),
    Target("Every request traced, CPU × that with none", "traces", ["traced"], "ratio", 1.1),
    Target("A direct event, CPU × an API request's", "webhooks", [f"{s}, direct" for s in STORES], "ratio", 2),
    Target("A queued event, CPU × an API request's", "webhooks", [f"{s}, queued" for s in STORES], "ratio", 2.5),
    # Ten times, with room for sorting and for a body that has outgrown the processor's caches.
    Target("A body of 10 MiB, CPU × that of 1 MiB", "fingerprints", list(SHAPES), "growth", 15),
]

_SIZE = [
    Target("Redis bytes per key × the gateway's", "core", ["Redis"], "key_bytes", 0.80, over="gateway"),
    Target(
        'Redis bytes per key under `"static"` × the gateway\'s', "static", ["Redis"], "key_bytes", 0.65, over="gateway"
    ),
    Target("PostgreSQL bytes per key", "postgres", ["PostgreSQL"], "key_bytes", 1000),
    Target("Memory when idle, MiB", "memory", _BOTH_STORES, "idle_mib", 25),
    Target("Memory with payments in flight, MiB", "memory", _BOTH_STORES, "peak_mib", 500),
    Target("Under expiry, the files' final size × that at halfway", "expiry", ["embedded"], "growth", 1.05),
    Target("Under expiry, PostgreSQL's bytes per live key", "expiry-postgres", ["PostgreSQL"], "key_bytes", 1000),
    Target("Under expiry, PostgreSQL's growth in five lifetimes", "expiry-postgres", ["PostgreSQL"], "growth", 1.05),
]

_FULL_STORES = [
    Target("Full embedded, p99 × a tenth's", "full-embedded", ["full"], "p99_ms", 2, over="a tenth"),
    *(Target(f"Full {s}, throughput × a tenth's", _FULL[s], ["full"], "kept", 0.7, at_least=True) for s in STORES),
    *(Target(f"Full {s}, `records list --state unknown`, ms", _FULL[s], ["full"], "list_ms", 1000) for s in STORES),
    *(
        Target(f"`find` by {what}, ms", "history", _EVERY_STORE, f"find_{what}_ms", 100)
        for what in ("order", "value", "key")
    ),
    Target("A bulk action, ms", "history", _EVERY_STORE, "bulk_ms", 10_000),
]

TARGETS = [*_DELAY, *_CPU, *_SIZE, *_FULL_STORES]
