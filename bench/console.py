"""The calls that the console's pages make, on a small store and on a full one."""

import json
import statistics
import time
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote

from testkit.waiting import PATIENCE_SECONDS

from . import history
from .machine import require
from .results import Figures, Rows
from .rig import Plan, Rig, Setup, started

TOKEN = "the-benchmark's-own-token"
PAGE_ROWS = 200
# A small store has one record, and one stored error, for so many in the full one.
SMALL_EVERY = 100
REPEATS = 9


def calls(plan: Plan) -> Rows:
    rows = {}
    for store, setup in history.SETUPS.items():
        setup = replace(setup, admin=True, admin_token=TOKEN)
        records = history.records(plan)
        rows[f"{store}, small"] = _measure(plan, setup, records // SMALL_EVERY, plan.payments // SMALL_EVERY)
        rows[f"{store}, full"] = _measure(plan, setup, records, plan.payments)
    return rows


def _measure(plan: Plan, setup: Setup, records: int, errors: int) -> Figures:
    with started(plan, setup) as rig:
        history.store_errors(rig, errors)
        checkouts, _ = history.fill(rig, records)
        key = checkouts.name(checkouts.count // 2)

        overview, overview_ms = _get(rig, "overview")
        require(overview["store_up"], "the overview says that the store is down")
        found, search_ms = _get(rig, f"search?q={quote(f'order-{key}')}")
        require([record["key"] for record in found["records"]] == [key], "the search missed its order")
        record, record_ms = _get(rig, f"records/{found['records'][0]['id']}")
        require(record["key"] == key, "the record's page shows another record")
        page, page_ms = _get(rig, f"records/page?status=5xx&limit={PAGE_ROWS}")
        require(len(page["items"]) == min(errors, PAGE_ROWS), "the page of stored errors is short")
        return {
            "keys": records,
            "overview_ms": overview_ms,
            "search_ms": search_ms,
            "record_ms": record_ms,
            "page_ms": page_ms,
            **_bulk(rig, errors),
        }


def _bulk(rig: Rig, count: int) -> Figures:
    """Previews the release of every stored error, and then applies it."""
    verdict = {"action": "release", "force": True}
    preview, preview_ms = _call(rig, "records/preview", verdict | {"filter": {"status": "500"}})
    items = [{"id": item["id"], "version": item["version"]} for item in preview["items"]]
    applied, apply_ms = _call(rig, "records/apply", verdict | {"items": items})
    require(applied["changed"] == count, "not every record was released")
    return {"bulk_rows": count, "bulk_ms": preview_ms + apply_ms}


def _get(rig: Rig, path: str) -> tuple[Any, float]:
    """The answer, and the median time that it takes."""
    answers, times_ms = zip(*(_call(rig, path) for _ in range(REPEATS)), strict=True)
    return answers[-1], statistics.median(times_ms)


def _call(rig: Rig, path: str, posted: object = None) -> tuple[Any, float]:
    method, body = ("POST", json.dumps(posted)) if posted else ("GET", None)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    start = time.monotonic()
    with closing(HTTPConnection("127.0.0.1", rig.admin_port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, f"/api/{path}", body, headers)
        answer = connection.getresponse()
        text = answer.read()
    took_ms = (time.monotonic() - start) * 1000
    require(answer.status == 200, f"{method} /api/{path} got status {answer.status}")
    return json.loads(text), took_ms
