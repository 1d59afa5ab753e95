"""Figures, and the file that keeps them."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

# By name, which ends in the unit.
Figures = dict[str, float]
# By label.
Rows = dict[str, Figures]


@dataclass(frozen=True)
class Result:
    date: str
    hardware: str
    software: str
    options: str
    rows: Rows


# By scenario.
Results = dict[str, Result]


def medians(runs: list[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def read(file: Path) -> Results:
    return {name: Result(**result) for name, result in json.loads(file.read_text()).items()}


def add(file: Path, results: Results) -> None:
    """Replaces these scenarios in the file, and keeps its others."""
    merged = (read(file) if file.exists() else {}) | results
    exact = json.dumps({name: asdict(result) for name, result in merged.items()})
    rounded = json.loads(exact, parse_float=lambda number: round(float(number), 3))
    file.write_text(json.dumps(rounded, indent=1) + "\n")
