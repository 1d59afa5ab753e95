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
# This scenario opens the page, and is left out of the list of the others.
HEADLINE = "latency"


def render(saved: Results) -> None:
    # A comparison with another binary is for whoever changes the code, and says nothing to a user.
    results = {name: saved[name] for name in SCENARIOS if name in saved and name != BASELINE}
    blocks = {"conditions": _conditions(results), "targets": tables.targets(results), "scenarios": _scenarios(results)}
    if HEADLINE in results:
        rows = results[HEADLINE].rows
        CHART.write_text(chart.draw(rows))
        picture = f"![{chart.TITLE}. The table below has the figures.]({CHART.name})"
        blocks["headline"] = f"{picture}\n\n{tables.figures(rows)}"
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
        names[f"{result.date} on {result.hardware}, with {result.software} and `{result.options}`"].append(f"`{name}`")
    if len(names) == 1:
        return f"Measured {next(iter(names))}."
    return "\n".join(f"- {', '.join(group)}: measured {conditions}." for conditions, group in names.items())


def _scenarios(results: Results) -> str:
    sections = []
    for name, scenario in SCENARIOS.items():
        if name in (HEADLINE, BASELINE):
            continue
        figures = tables.figures(results[name].rows, scenario.details) if name in results else "Not measured."
        sections.append(f"### `{name}`\n\n{scenario.about}.\n\n{figures}")
    return "\n\n".join(sections)
