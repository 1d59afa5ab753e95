"""The `latency` scenario as a bar chart, in SVG."""

from itertools import product

from . import latency
from .results import Figures, Rows
from .tables import number

TITLE = "The delay added to a payment, in ms: shorter is better"
_LEGEND = "The solid bar is the median, and the pale one the 99th percentile. Redis syncs every write."
# For each contender: its name here, and its colour.
_BARS = {
    "gateway": ("nginx + Lua", "#6e7781"),
    "onceward": ("onceward", "#0969da"),
}
_WIDTH = 720
_LEFT = 110
_LONGEST = 430
_LINE = 22


def draw(rows: Rows) -> str:
    pixels_per_ms = _LONGEST / max(row["added_p99_ms"] for row in rows.values())
    shapes = [_text(16, 28, TITLE, 'font-size="15" font-weight="bold"'), _text(16, 48, _LEGEND)]
    y = 52
    for distance_ms, rate in product(latency.DISTANCES_MS, latency.RATES):
        y += _LINE + 6
        shapes.append(_text(16, y, f"{distance_ms} ms to Redis, {rate:,} payments a second", 'font-weight="bold"'))
        for contender, (name, colour) in _BARS.items():
            y += _LINE
            shapes.append(_text(_LEFT - 8, y, name, 'text-anchor="end"'))
            shapes += _bar(y, rows[latency.label(distance_ms, rate, contender)], colour, pixels_per_ms)
    size = f'width="{_WIDTH}" height="{y + _LINE}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([start, f"<title>{TITLE}</title>", f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def _bar(y: int, row: Figures, colour: str, pixels_per_ms: float) -> list[str]:
    p50_ms = row["added_p50_ms"]
    p99_ms = row["added_p99_ms"]
    place = f'x="{_LEFT}" y="{y - 14}" height="18" fill="{colour}"'
    return [
        f'<rect {place} width="{p99_ms * pixels_per_ms:.1f}" opacity="0.3"/>',
        f'<rect {place} width="{p50_ms * pixels_per_ms:.1f}"/>',
        _text(_LEFT + p99_ms * pixels_per_ms + 8, y, f"{number(p50_ms)} / {number(p99_ms)}"),
    ]


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'
