"""Writes results into docs/performance.md, between its pairs of `<!-- NAME -->` and `<!-- /NAME -->`."""

import re
from collections import defaultdict
from pathlib import Path

from . import chart, sizing, tables
from .machine import require
from .results import Results
from .scenarios import BASELINE, SCENARIOS

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")


def render(results: Results) -> None:
    blocks = {"conditions": _conditions(results), "targets": tables.targets(results), "scenarios": _scenarios(results)}
    if "core" in results:
        CHART.write_text(chart.draw(results["core"].rows))
        blocks["chart"] = f"![{chart.TITLE}. The table of `core` below has the figures.]({CHART.name})"
    if sizing.NEEDS <= results.keys():
        blocks["sizing"] = sizing.table(results)

    def fill(block: re.Match[str]) -> str:
        return f"<!-- {block[1]} -->\n\n{blocks.pop(block[1], '') or 'Not measured.'}\n\n<!-- /{block[1]} -->"

    text = re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", fill, PAGE.read_text(), flags=re.DOTALL)
    require(not blocks, f"{PAGE} has lost the marks for: {', '.join(blocks)}")
    PAGE.write_text(text)


def _conditions(results: Results) -> str:
    names: dict[str, list[str]] = defaultdict(list)
    for name, result in results.items():
        if name not in SCENARIOS:
            continue
        names[f"{result.date} on {result.hardware}, with {result.software} and `{result.options}`"].append(f"`{name}`")
    if len(names) == 1:
        return f"Measured {next(iter(names))}."
    return "\n".join(f"- {', '.join(group)}: measured {conditions}." for conditions, group in names.items())


def _scenarios(results: Results) -> str:
    return "\n\n".join(
        f"### `{name}`\n\n{scenario.about}.\n\n"
        + (tables.figures(results[name].rows) if name in results else "Not measured.")
        for name, scenario in SCENARIOS.items()
        if name != BASELINE or name in results
    )
