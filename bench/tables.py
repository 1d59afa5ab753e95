"""Results as Markdown tables, which also read well on a terminal."""

from collections.abc import Collection

from .results import Results, Rows
from .targets import TARGETS

# The figures that are shown, in order.
HEADINGS = {
    "ttl_seconds": "`ttl`, s",
    "keys": "Keys",
    "events": "Events",
    "drain_seconds": "Drained in, s",
    "added_p50_ms": "Added p50, ms",
    "added_p99_ms": "Added p99, ms",
    "p50_ratio": "p50 ratio",
    "p99_ratio": "p99 ratio",
    "write_ms": "One write, ms",
    "allowed_ms": "Allowed, ms",
    "per_second": "Per second",
    "kept": "× a tenth's",
    "p50_ms": "p50, ms",
    "p99_ms": "p99, ms",
    "proxy_us": "Proxy, µs",
    "redis_us": "Redis, µs",
    "postgres_us": "PostgreSQL, µs",
    "replicas_us": "Replicas, µs",
    "cpu_us": "CPU, µs",
    "ratio": "Ratio",
    "harness_percent": "Harness, % of a core",
    "key_bytes": "Bytes per key",
    "list_ms": "`list`, ms",
    "find_ms": "`find`, ms",
    "find_order_ms": "`find` an order, ms",
    "find_value_ms": "a value, ms",
    "find_key_ms": "a key, ms",
    "find_nothing_ms": "nothing, ms",
    "overview_ms": "Overview, ms",
    "search_ms": "A search, ms",
    "record_ms": "A record, ms",
    "page_ms": "A page of errors, ms",
    "bulk_rows": "Bulk",
    "bulk_ms": "Bulk, ms",
    "small_body_ms": "1 MiB, ms",
    "large_body_ms": "10 MiB, ms",
    "idle_mib": "Idle, MiB",
    "in_flight": "In flight",
    "peak_mib": "Peak, MiB",
    "settled_mib": "Once settled, MiB",
    "halfway_mib": "Halfway, MiB",
    "end_mib": "At the end, MiB",
    "growth": "Growth",
}


def number(value: float) -> str:
    decimals = 0 if value >= 100 or isinstance(value, int) else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"


def table(*lines: list[str]) -> str:
    """The first line is the heading, and every column but the first is set to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = (
        [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])] for cells in (lines[0], rule, *lines[1:])
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def figures(rows: Rows, hidden: Collection[str] = ()) -> str:
    shown = [name for name in HEADINGS if name not in hidden and any(name in row for row in rows.values())]
    lines = ([label, *(number(row[name]) if name in row else "" for name in shown)] for label, row in rows.items())
    return table(["", *(HEADINGS[name] for name in shown)], *lines)


def targets(results: Results) -> str:
    lines = [
        [
            target.about,
            number(target.value(results)),
            f"{'≥' if target.at_least else '≤'} {target.bound:g}",
            "yes" if target.holds(results) else "**no**",
        ]
        for target in TARGETS
        if target.is_measured(results)
    ]
    return table(["Target", "Measured", "Bound", "Holds"], *lines) if lines else ""
