"""Searches and a bulk action, in a store that is full of payments."""

import statistics
import time
from dataclasses import replace
from typing import Any

from . import payloads
from .load import Keys, Traffic, send
from .machine import require
from .nginx import FAILING_PATH
from .results import Figures, Rows
from .rig import ON_POSTGRES, STORES, Plan, Rig, Setup, started

# Each payment to this route names an order of its own, and a customer of its own.
RULES = """[[route]]
    path = "/v1/checkouts"
    keep = ["json:/receipt_email"]
    order = { id = "json:/metadata/order_id", to = "paid" }
    [orders]
    states = ["paid"]"""
CHECKOUT = Traffic(
    payloads.PAYMENT_OF_ORDER.replace('"@KEY@"', '"order-@KEY@"').replace("buyer@", "@KEY@+buyer@"),
    path="/v1/checkouts",
)
# One record in so many has an order and a kept value. The rest are plain payments.
CHECKOUT_EVERY = 10
SEARCHES = 9
SETUPS = {store: replace(setup, rules=RULES) for store, setup in (STORES | {"PostgreSQL": ON_POSTGRES}).items()}


def search_and_bulk(plan: Plan) -> Rows:
    return {store: _measure(plan, setup) for store, setup in SETUPS.items()}


def records(plan: Plan) -> int:
    return plan.keys // 5


def fill(rig: Rig, count: int) -> tuple[Keys, Keys]:
    """Stores `count` payments. Gives the keys of the checkouts among them, and those of the rest."""
    rig.fill(CHECKOUT, count // CHECKOUT_EVERY)
    rig.fill(Traffic(connections=512), count - count // CHECKOUT_EVERY)
    # A search by key goes by the list of clients, which is written every few seconds.
    time.sleep(6)
    checkouts, plain = rig.stored
    require(checkouts.count > 0, "too few keys were stored to search among them")
    return checkouts, plain


def store_errors(rig: Rig, count: int) -> None:
    for number in range(count):
        answer = send(rig.proxy.port, Traffic(path=FAILING_PATH), f"failed-{number}")
        require(answer == (500, False), f"a payment that should fail got status {answer[0]}")


def _measure(plan: Plan, setup: Setup) -> Figures:
    with started(plan, setup) as rig:
        checkouts, plain = fill(rig, records(plan))
        return {
            "keys": records(plan),
            "find_order_ms": _find_ms(rig, checkouts, "order-{}"),
            "find_value_ms": _find_ms(rig, checkouts, "{}+buyer@example.test"),
            "find_key_ms": _find_ms(rig, plain, "{}"),
            "find_nothing_ms": _timed(rig, "find", "nothing")[1],
            **_bulk(rig, plan.payments),
        }


def _timed(rig: Rig, *words: str) -> tuple[Any, float]:
    start = time.monotonic()
    output = rig.command(*words)
    return output, (time.monotonic() - start) * 1000


def _find_ms(rig: Rig, keys: Keys, template: str) -> float:
    times_ms = []
    for search in range(SEARCHES):
        key = keys.name(keys.count * search // SEARCHES)
        found, took_ms = _timed(rig, "find", template.format(key))
        require([record["key"] for record in found["records"]] == [key], f"`find` missed {template.format(key)}")
        times_ms.append(took_ms)
    return statistics.median(times_ms)


def _bulk(rig: Rig, count: int) -> Figures:
    """Releases `count` stored errors with one command."""
    store_errors(rig, count)
    released, took_ms = _timed(rig, "records", "release", "--status", "500", "--force")
    require([record["state"] for record in released] == ["released"] * count, "not every record was released")
    require(rig.command("records", "list", "--status", "500") == [], "stored errors are left")
    return {"bulk_rows": count, "bulk_ms": took_ms}
