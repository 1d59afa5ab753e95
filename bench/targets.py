"""What the figures are held against."""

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
    row: str
    figure: str
    bound: float
    # A row by whose same figure this one is divided.
    over: str | None = None
    at_least: bool = False

    def is_measured(self, results: Results) -> bool:
        """Saved results may be older than a target, and lack its row."""
        return self.scenario in results and self.row in results[self.scenario].rows

    def value(self, results: Results) -> float:
        rows = results[self.scenario].rows
        return rows[self.row][self.figure] / (rows[self.over][self.figure] if self.over else 1)

    def holds(self, results: Results) -> bool:
        return self.value(results) >= self.bound if self.at_least else self.value(results) <= self.bound


_FULL = {store: f"full-{store.lower()}" for store in STORES}

TARGETS = [
    *(
        Target(
            f"Added {percentile} at {distance_ms} ms and {rate:,}/s, × the gateway's",
            "latency",
            latency.label(distance_ms, rate, "onceward"),
            f"{percentile}_ratio",
            bound,
        )
        for percentile, bound in {"p50": 0.6, "p99": 0.8}.items()
        for distance_ms in latency.DISTANCES_MS
        for rate in latency.RATES
    ),
    # The gateway gives the relay the most to do. If that slowed it, the ratios above would flatter onceward.
    *(
        Target(
            f"The gateway's added p50 at {distance_ms} ms, highest rate × lowest",
            "latency",
            latency.label(distance_ms, max(latency.RATES), "gateway"),
            "added_p50_ms",
            1.1,
            over=latency.label(distance_ms, min(latency.RATES), "gateway"),
        )
        for distance_ms in latency.DISTANCES_MS
    ),
    *(
        Target(
            f"Added p50 on {s} at {rate}/s, × what is allowed",
            "latency-stores",
            latency.store_label(s, rate),
            "of_allowed",
            1,
        )
        for s in latency.STORE_SETUPS
        for rate in latency.STORE_RATES
    ),
    Target(f"Draining {drain.EVENTS:,} events, s", "drain", drain.DEFAULT, "full_drain_seconds", 10),
    *(
        Target(
            f"Draining with {more} at once, time × that with {fewer}",
            "drain",
            drain.label(more),
            "drain_seconds",
            1,
            over=drain.label(fewer),
        )
        for fewer, more in pairwise(drain.CONCURRENCIES)
    ),
    Target('Fresh on Redis under `"static"`, CPU × the gateway\'s', "static", "Redis", "ratio", 0.45),
    Target('Fresh on embedded under `"static"`, CPU × the gateway\'s', "static", "embedded", "ratio", 0.65),
    Target("Fresh on Redis, CPU × the gateway's", "core", "Redis", "ratio", 0.55),
    Target("Fresh on synced Redis, CPU × the gateway's", "durable", "Redis, synced", "ratio", 0.55),
    Target("Fresh on PostgreSQL, CPU × the gateway's on synced Redis", "postgres", "PostgreSQL", "ratio", 1.25),
    *(Target(f"Retry on {s}, CPU × the gateway's", "core", f"{s}: retry", "ratio", 0.45) for s in STORES),
    *(Target(f"Storm on {s}, CPU × the gateway's", "core", f"{s}: storm", "ratio", 0.45) for s in STORES),
    Target("Fresh on Redis, p99 × the gateway's", "core", "Redis", "p99_ms", 1, over="gateway"),
    Target("Redis bytes per key × the gateway's", "core", "Redis", "key_bytes", 0.80, over="gateway"),
    Target('The same under `"static"`', "static", "Redis", "key_bytes", 0.65, over="gateway"),
    Target("PostgreSQL bytes per key", "postgres", "PostgreSQL", "key_bytes", 1000),
    Target("Passing through, CPU × plain nginx's", "pass", "onceward", "ratio", 1.15),
    Target("Fresh on Redis with every request traced, CPU × that with none", "traces", "traced", "ratio", 1.1),
    *(
        Target(f"A direct webhook on {s}, CPU × an API request's", "webhooks", f"{s}, direct", "ratio", 2)
        for s in STORES
    ),
    *(
        Target(f"A queued event on {s}, CPU × an API request's", "webhooks", f"{s}, queued", "ratio", 2.5)
        for s in STORES
    ),
    # Ten times, with room for sorting and for a body that has outgrown the processor's caches.
    *(Target(f"10 MiB of {shape}, CPU × that of 1 MiB", "fingerprints", shape, "growth", 15) for shape in SHAPES),
    *(Target(f"Idle on {s}, MiB", "memory", s, "idle_mib", 25) for s in STORES),
    *(Target(f"Payments in flight on {s}, MiB", "memory", s, "peak_mib", 500) for s in STORES),
    *(Target(f"Full {s}, throughput × a tenth's", _FULL[s], "full", "kept", 0.7, at_least=True) for s in STORES),
    Target("Full embedded, p99 × a tenth's", "full-embedded", "full", "p99_ms", 2, over="a tenth"),
    *(Target(f"Full {s}, `records list --state unknown`, ms", _FULL[s], "full", "list_ms", 1000) for s in STORES),
    *(
        Target(f"Full {s}, `find` by {what}, ms", "history", s, f"find_{what}_ms", 100)
        for s in (*STORES, "PostgreSQL")
        for what in ("order", "value", "key")
    ),
    *(Target(f"Full {s}, a bulk action, ms", "history", s, "bulk_ms", 10_000) for s in (*STORES, "PostgreSQL")),
    Target("Under expiry, the files' final size × that at halfway", "expiry", "embedded", "growth", 1.05),
    Target("Under expiry, PostgreSQL's bytes per live key", "expiry-postgres", "PostgreSQL", "key_bytes", 1000),
    Target("Under expiry, PostgreSQL's growth in five lifetimes", "expiry-postgres", "PostgreSQL", "growth", 1.05),
]
