"""How long a backlog of queued events takes to reach the backend after an outage."""

import time
from collections import defaultdict
from dataclasses import replace

from testkit.waiting import PATIENCE_SECONDS, POLL_SECONDS, until

from . import payloads
from .arrivals import send_at
from .load import WEBHOOK_SECRET, Traffic
from .machine import require
from .nginx import COUNTED_PATH, Script
from .protocols import Http
from .redis import RedisSetup
from .results import Figures, Rows, medians
from .rig import Plan, Rig, Setup, started

DISTANCE_MS = 2
# The number of events for which the target is set.
EVENTS = 20_000
CONCURRENCIES = (8, 32, 128)
DEFAULT = "default `concurrency`"
BACKOFF_SECONDS = 1
QUEUED = f"""[[webhook]]
    path = "{COUNTED_PATH}"
    provider = "stripe"
    secret = "{WEBHOOK_SECRET}"
    deliver = "queue"
    [queue]
"""
# While the backend is down, few deliveries are tried, and none of them is put off for long.
DURING_OUTAGE = f"""concurrency = 1
    backoff = "{BACKOFF_SECONDS}s"
    max_backoff = "{BACKOFF_SECONDS}s"
"""
SETUP = Setup(redis=RedisSetup(synced=True), distance_ms=DISTANCE_MS, backend=Script(), rules=QUEUED + DURING_OUTAGE)


def label(concurrency: int) -> str:
    return f"`concurrency = {concurrency}`"


def drain(plan: Plan) -> Rows:
    settings = {DEFAULT: ""} | {label(number): f"concurrency = {number}" for number in CONCURRENCIES}
    runs: dict[str, list[Figures]] = defaultdict(list)
    for _ in range(plan.runs):
        for name, setting in settings.items():
            with started(plan, SETUP) as rig:
                _queue_during_outage(rig, plan.events)
                rig.reconfigure(replace(SETUP, rules=QUEUED + setting))
                runs[name].append(_deliver(rig, plan.events))
    return {name: {"events": plan.events, **medians(figures)} for name, figures in runs.items()}


def _queue_during_outage(rig: Rig, events: int) -> None:
    """Leaves the backend running, the proxy stopped, and every event due."""
    rig.upstream.kill()
    event = Traffic(payloads.stripe_event(), path=COUNTED_PATH, webhook=True)
    send_at([0.0] * events, rig.proxy.port, Http(event))
    rig.proxy.terminate()
    rig.upstream.start()
    time.sleep(BACKOFF_SECONDS)


def _deliver(rig: Rig, events: int) -> Figures:
    rig.proxy.start()
    start = time.monotonic()
    cpu_before_us = sum(rig.cpu_us().values())
    _until_delivered(rig, events)
    seconds = time.monotonic() - start
    cpu_us = sum(rig.cpu_us().values()) - cpu_before_us

    until("the queue is empty", lambda: rig.command("events", "list", "--limit", "1") == [])
    rig.proxy.terminate()
    counts = rig.backend.event_counts()
    require(counts.deliveries == counts.events == events, f"{events} events were queued, but the backend has {counts}")
    return {
        "drain_seconds": seconds,
        # Scaled, so that a shorter run does not meet the target by being short.
        "full_drain_seconds": seconds * EVENTS / events,
        "per_second": events / seconds,
        "cpu_us": cpu_us / events,
    }


def _until_delivered(rig: Rig, events: int) -> None:
    """Gives up only without progress, so that a slow queue gets its figure and a stuck one fails."""
    delivered = 0
    progress_at = time.monotonic()
    while delivered < events:
        time.sleep(POLL_SECONDS)
        count = rig.backend.event_counts().events
        if count > delivered:
            delivered = count
            progress_at = time.monotonic()
        require(time.monotonic() - progress_at < PATIENCE_SECONDS, f"deliveries stopped at {delivered} of {events}")
