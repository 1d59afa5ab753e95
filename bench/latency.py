"""The delay that a proxy adds to a payment where it is deployed: at a modest rate, with a durable store far away."""

import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from .arrivals import random_moments, send_at
from .load import Traffic
from .machine import cpu_seconds, require
from .protocols import RECORD, WRITES_TABLE, Http, PostgresWrites, RedisWrites
from .redis import RedisSetup
from .results import Figures, Rows, medians
from .rig import EMBEDDED, GATEWAY, ON_REDIS, Plan, Rig, started

RATES = (50, 500, 1000)
DISTANCES_MS = (2, 5)
STORE_RATES = (50, 500)
STORE_DISTANCE_MS = 2
STORE_SETUPS = {
    "PostgreSQL": replace(EMBEDDED, postgres="max_connections = 200", distance_ms=STORE_DISTANCE_MS),
    "Redis with two replicas": replace(
        ON_REDIS, redis=RedisSetup(synced=True, replicas_each=2), distance_ms=STORE_DISTANCE_MS
    ),
    "embedded": EMBEDDED,
}
# A store's target is so many times one durable write, plus an allowance for the hop through the proxy.
WRITE_FACTOR = 1.25
HOP_MS = 0.3
# A p99 needs some hundreds of requests, so a run at a low rate goes on until it has this many for each of `--seconds`.
P99_REQUESTS = 150
WARM_UP = random_moments(1000, 300, seed=0)

# Sends requests at these moments, and gives their figures.
Contender = Callable[[list[float]], Figures]


def label(distance_ms: int, rate: int, contender: str) -> str:
    return f"{distance_ms} ms, {rate:,}/s: {contender}"


def store_label(store: str, rate: int) -> str:
    return f"{store}, {rate}/s"


def beside_gateway(plan: Plan) -> Rows:
    rows: Rows = {}
    for distance_ms in DISTANCES_MS:
        setups = (replace(s, redis=RedisSetup(synced=True), distance_ms=distance_ms) for s in (GATEWAY, ON_REDIS))
        with ExitStack() as stack:
            gateway, onceward = (stack.enter_context(started(plan, setup)) for setup in setups)
            for rate in RATES:
                count = plan.seconds * max(rate, P99_REQUESTS)
                contenders = {
                    "backend": (partial(_backend_alone, onceward), rate // 2),
                    "gateway": (partial(_payments, gateway), count),
                    "onceward": (partial(_payments, onceward), count),
                    "write": (partial(_writes, onceward), rate),
                }
                timed = _in_turns(contenders, rate, plan.runs)
                theirs = _added(timed["gateway"], timed["backend"])
                ours = _added(timed["onceward"], timed["backend"])
                ours["p50_ratio"] = ours["added_p50_ms"] / theirs["added_p50_ms"]
                ours["p99_ratio"] = ours["added_p99_ms"] / theirs["added_p99_ms"]
                ours["write_ms"] = timed["write"]["p50_ms"]
                rows[label(distance_ms, rate, "gateway")] = theirs
                rows[label(distance_ms, rate, "onceward")] = ours
    return rows


def beside_one_write(plan: Plan) -> Rows:
    rows: Rows = {}
    for store, setup in STORE_SETUPS.items():
        with started(plan, setup) as rig:
            if rig.postgres:
                rig.postgres.sql(WRITES_TABLE)
            for rate in STORE_RATES:
                contenders = {
                    "backend": (partial(_backend_alone, rig), rate // 2),
                    "onceward": (partial(_payments, rig), plan.seconds * rate),
                    "write": (partial(_writes, rig), plan.seconds * rate),
                }
                timed = _in_turns(contenders, rate, plan.runs)
                row = _added(timed["onceward"], timed["backend"])
                row["write_ms"] = timed["write"]["p50_ms"]
                row["allowed_ms"] = WRITE_FACTOR * row["write_ms"] + HOP_MS
                row["of_allowed"] = row["added_p50_ms"] / row["allowed_ms"]
                rows[store_label(store, rate)] = row
    return rows


def _in_turns(contenders: Mapping[str, tuple[Contender, int]], rate: int, runs: int) -> Rows:
    """Gives each contender its number of requests in every run, at the same moments as the others get theirs."""
    figures: dict[str, list[Figures]] = defaultdict(list)
    for contender, _ in contenders.values():
        contender(WARM_UP)
    for run in range(runs):
        for name, (contender, count) in contenders.items():
            figures[name].append(contender(random_moments(rate, count, seed=run)))
    return {name: medians(each_run) for name, each_run in figures.items()}


def _added(proxied: Figures, alone: Figures) -> Figures:
    """Takes the backend's median from both percentiles, so that its own slow answers flatter nobody."""
    return {
        "added_p50_ms": proxied["p50_ms"] - alone["p50_ms"],
        "added_p99_ms": proxied["p99_ms"] - alone["p50_ms"],
        "cpu_us": proxied["cpu_us"],
        "harness_percent": proxied["harness_percent"],
    }


def _backend_alone(rig: Rig, moments: list[float]) -> Figures:
    return _percentiles(send_at(moments, rig.upstream.port, Http(Traffic())))


def _payments(rig: Rig, moments: list[float]) -> Figures:
    executed_before = rig.backend.executions()
    cpu_before_us = sum(rig.cpu_us().values())
    harness_before = _harness_seconds(rig)
    times_ms = send_at(moments, rig.proxy.port, Http(Traffic()))
    harness_seconds = _harness_seconds(rig) - harness_before
    cpu_us = sum(rig.cpu_us().values()) - cpu_before_us
    executed = rig.backend.executions() - executed_before
    require(executed == len(moments), f"{executed} executions for {len(moments)} payments")
    return _percentiles(times_ms) | {
        "cpu_us": cpu_us / executed,
        "harness_percent": 100 * harness_seconds / moments[-1],
    }


def _harness_seconds(rig: Rig) -> float:
    """The CPU time of the client, which is this process, and of the relay."""
    return time.process_time() + (cpu_seconds(rig.relay) if rig.relay else 0)


def _writes(rig: Rig, moments: list[float]) -> Figures:
    """One durable write at each moment, straight to the rig's store and from as far away as the proxy is."""
    if not rig.relay:
        return _percentiles(_write_to_disk(rig, moments))
    protocol = RedisWrites(rig.setup.redis.replicas_each) if rig.setup.redis else PostgresWrites()
    return _percentiles(send_at(moments, rig.relay.port, protocol))


def _write_to_disk(rig: Rig, moments: list[float]) -> list[float]:
    """Writes over blocks that the file has already, since that is the cheapest sync that a disk offers."""
    record = RECORD.encode()
    times_ms = []
    with (rig.folder / "writes").open("wb", buffering=0) as file:
        file.write(bytes(len(record) * len(moments)))
        os.fsync(file.fileno())
        file.seek(0)
        start = time.monotonic()
        for moment in moments:
            time.sleep(max(0.0, start + moment - time.monotonic()))
            began = time.monotonic()
            file.write(record)
            os.fdatasync(file.fileno())
            times_ms.append((time.monotonic() - began) * 1000)
    return times_ms


def _percentiles(times_ms: list[float]) -> Figures:
    cuts = statistics.quantiles(times_ms, n=100, method="inclusive")
    return {"p50_ms": cuts[49], "p99_ms": cuts[98]}
