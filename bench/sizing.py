"""What a given rate of payments needs, calculated from measured costs."""

import math

from . import tables
from .results import Results

NEEDS = {"core", "durable", "cluster", "answers"}
# The other half is for peaks, retries and the loss of an instance.
UTILISATION = 0.5
TTL_SECONDS = 24 * 3600

# For each store: the scenario and row that give its CPU, the row that gives its bytes, and its fewest primaries.
_STORES = {
    "Embedded": ("core", "embedded", "embedded", 0),
    "One Redis, synced": ("durable", "Redis, synced", "Redis", 1),
    "Cluster, replicated": ("cluster", "Cluster, replicated", "Redis", 3),
}
_SIZES = [
    (10, "Embedded"),
    (100, "Embedded"),
    (100, "One Redis, synced"),
    (1000, "One Redis, synced"),
    (10_000, "Cluster, replicated"),
    (100_000, "Cluster, replicated"),
]


def table(results: Results) -> str:
    heading = ["Store", "Payments a second", "Proxy cores", "Primaries, for CPU"]
    heading += ["GiB, 550 B answers", "GiB, 3 KB answers"]
    return tables.table(heading, *(_line(results, rate, store) for rate, store in _SIZES))


def _line(results: Results, rate: int, store: str) -> list[str]:
    scenario, cpu_row, bytes_row, fewest = _STORES[store]
    costs = results[scenario].rows[cpu_row]
    cores, primaries = (math.ceil(rate * costs.get(part, 0) / 1e6 / UTILISATION) for part in ("proxy_us", "redis_us"))
    gib = (rate * TTL_SECONDS * results[name].rows[bytes_row]["key_bytes"] / (1 << 30) for name in ("core", "answers"))
    return [store, f"{rate:,}", str(cores), str(max(primaries, fewest) or ""), *map(tables.number, gib)]
