"""Scenarios about size rather than speed: large bodies, memory, and full stores."""

import resource
import socket
import statistics
import time
from contextlib import ExitStack
from dataclasses import replace

from testkit.waiting import PATIENCE_SECONDS, until

from .load import Keys, Traffic, send
from .machine import MIB, cpu_seconds, require
from .nginx import BROKEN_PATH, Script
from .payloads import SHAPES
from .results import Figures, Rows, medians
from .rig import EMBEDDED, ON_POSTGRES, ON_REDIS, STORES, Plan, Rig, Setup, started

UNKNOWN_RECORDS = 100
# The proxy keeps about this many files in reserve, and takes a payment for every three of the rest.
SPARE_FILES = 500
# Well within a listener's backlog.
BURST = 500
# A table and its indexes have their lasting size once every row has been replaced a few times.
SETTLING_LIFETIMES = 3
MEASURED_LIFETIMES = 5


def fingerprints(plan: Plan) -> Rows:
    rows: Rows = {}
    with started(plan, replace(ON_REDIS, backend=Script())) as rig:
        for shape in SHAPES:
            small, large = (_cpu_ms_per_body(rig, shape, mib, 2 * plan.runs) for mib in (1, 10))
            rows[shape] = {"small_body_ms": small, "large_body_ms": large, "growth": large / small}
    return rows


def _cpu_ms_per_body(rig: Rig, shape: str, mib: int, count: int) -> float:
    first, respelled = (Traffic(body, kind) for kind, body in (SHAPES[shape](mib * MIB, n) for n in (1, 2)))
    executed = rig.backend.executions()
    costs_ms = []
    for number in range(count):
        key = f"{shape}-{mib}-{number}".replace(" ", "-")
        before = cpu_seconds(rig.proxy)
        answer = send(rig.proxy.port, first, key)
        costs_ms.append((cpu_seconds(rig.proxy) - before) * 1000)
        require(answer == (201, False), f"{mib} MiB of {shape} got status {answer[0]}")
    # Hashing the bytes alone would be cheaper, and would not pass this.
    require(send(rig.proxy.port, respelled, key) == (201, True), f"{mib} MiB of {shape}, respelled, was not replayed")
    require(rig.backend.executions() == executed + count, f"{shape} did not run once for each key")
    return statistics.median(costs_ms)


def memory(plan: Plan) -> Rows:
    return {store: _memory(plan, replace(setup, backend=Script())) for store, setup in STORES.items()}


def _memory(plan: Plan, setup: Setup) -> Figures:
    traffic = Traffic()
    keys = Keys(0)
    payments = min(plan.payments, (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - SPARE_FILES) // 3)
    with started(plan, setup) as rig, ExitStack() as stack:
        require(send(rig.proxy.port, traffic, "first") == (201, False), "the proxy does not serve")
        time.sleep(1)
        idle_mib = rig.proxy.peak_mib()

        def pay(numbers: range) -> list[socket.socket]:
            clients = []
            for number in numbers:
                client = socket.create_connection(("127.0.0.1", rig.proxy.port), PATIENCE_SECONDS)
                clients.append(stack.enter_context(client))
                client.sendall(f"{traffic.head(keys.name(number))}\r\n{traffic.body}".encode())
                if (number + 1) % BURST == 0 or number == numbers[-1]:
                    _until_held(rig, number + 1)
            return clients

        rig.backend.ask("/hold")
        clients = pay(range(payments))
        rig.backend.ask("/resume")
        answered = sum(client.recv(4096).startswith(b"HTTP/1.1 201") for client in clients)
        require(answered == payments, f"{payments - answered} payments in flight failed")
        executed = rig.backend.executions() - rig.backend.probes()
        require(executed == payments + 1, "payments in flight did not run once each")
        return {
            "idle_mib": idle_mib,
            "in_flight": payments,
            "peak_mib": rig.proxy.peak_mib(),
        }


def _until_held(rig: Rig, count: int) -> None:
    until(f"the backend holds {count} payments at once", lambda: rig.backend.unanswered() == count)


def full_store(plan: Plan, setup: Setup) -> Rows:
    """A full store, timed in turns with one that holds a tenth as much."""
    step = plan.keys // 50
    with started(plan, setup) as tenth, started(plan, setup) as full:
        rigs = {"a tenth": (tenth, plan.keys // 10), "full": (full, plan.keys)}
        for rig, keys in rigs.values():
            _leave_unknown_records(rig)
            # The timed runs add keys too, and the middle one is at the stated size.
            rig.fill(Traffic(connections=512), max(step, keys - step * plan.runs // 2))
        runs = [[rig.fill(Traffic(), step) for rig, _ in rigs.values()] for _ in range(plan.runs)]
        rows: Rows = {}
        for index, (label, (rig, keys)) in enumerate(rigs.items()):
            rows[label] = {"keys": keys, **medians([run[index] for run in runs]), **_commands(rig), **rig.finish()}
    rows["full"]["kept"] = rows["full"]["per_second"] / rows["a tenth"]["per_second"]
    return rows


def _leave_unknown_records(rig: Rig) -> None:
    for number in range(UNKNOWN_RECORDS):
        send(rig.proxy.port, Traffic(path=BROKEN_PATH), f"unknown-{number}")
        # After two failures in a row on one route, the breaker would turn the rest away.
        send(rig.proxy.port, Traffic(path=f"{BROKEN_PATH}?mended=1"), f"mended-{number}")


def _commands(rig: Rig) -> Figures:
    def milliseconds(expected: int, *words: str) -> float:
        start = time.monotonic()
        found = len(rig.command("records", *words))
        require(found == expected, f"`records {words[0]}` gave {found} records, not {expected}")
        return (time.monotonic() - start) * 1000

    return {
        "list_ms": milliseconds(UNKNOWN_RECORDS, "list", "--state", "unknown"),
        "find_ms": milliseconds(1, "find", "--key", rig.stored[0].name(0)),
    }


def _short_lived(setup: Setup, ttl: int) -> Setup:
    # A guard outlives its key by minutes, which is nothing beside a day, but longer than a whole run.
    return replace(setup, client='auth = "static"', rules=f'[defaults]\nttl = "{ttl}s"')


def expiry(plan: Plan) -> Rows:
    """The same number of new keys every second, for six times their lifetime."""
    ttl = 2 * plan.seconds
    per_second = max(plan.keys // 1000, 200)
    sizes_mib = []
    with started(plan, _short_lived(EMBEDDED, ttl)) as rig:
        for _ in range(6 * ttl):
            next_second = time.monotonic() + 1
            rig.fill(Traffic(), per_second)
            sizes_mib.append(rig.file_bytes() / MIB)
            time.sleep(max(0, next_second - time.monotonic()))
        halfway = sizes_mib[3 * ttl - 1]
        end = sizes_mib[-1]
        figures = {"keys": rig.backend.executions(), "halfway_mib": halfway, "end_mib": end, "growth": end / halfway}
        return {"embedded": {"ttl_seconds": ttl, **figures}}


def expiry_on_postgres(plan: Plan) -> Rows:
    """The same number of new keys every second, for five lifetimes after the table has settled."""
    # One late vacuum costs a second's keys in room, so a lifetime must be many seconds.
    ttl = 20 * plan.seconds
    per_second = max(plan.keys // 2500, 100)
    with started(plan, _short_lived(ON_POSTGRES, ttl)) as rig:
        began = time.monotonic()
        sizes = []
        for second in range(1, (SETTLING_LIFETIMES + MEASURED_LIFETIMES) * ttl + 1):
            # A slow second is not made up for, since more keys alive at once would look like growth.
            next_second = time.monotonic() + 1
            rig.fill(Traffic(), per_second)
            time.sleep(max(0, next_second - time.monotonic()))
            if second % ttl == 0:
                sizes.append(rig.file_bytes())
        keys = rig.backend.executions()
        live_keys = keys / (time.monotonic() - began) * ttl
    settled = sizes[SETTLING_LIFETIMES - 1]
    end = sizes[-1]
    figures = {
        "key_bytes": end / live_keys,
        "settled_mib": settled / MIB,
        "end_mib": end / MIB,
        "growth": end / settled,
    }
    return {"PostgreSQL": {"ttl_seconds": ttl, "keys": keys, **figures}}
