"""Times several set-ups in turns, so that a machine whose speed drifts treats them alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from .load import Traffic
from .machine import Invalid
from .results import Figures, Rows, medians
from .rig import Plan, Rig, Setup, started

STORM_KEYS = 1000
WARM_UP_REQUESTS = 2000


@dataclass(frozen=True)
class Case:
    label: str
    setup: Setup
    traffic: Traffic = field(default_factory=Traffic)
    # The label of the case by whose CPU this one's is divided.
    against: str | None = None
    replays: bool = False
    # Runs after each fresh run, to see that the feature under test was at work.
    check: Callable[[Rig], None] = lambda _: None


@contextmanager
def _blaming(case: Case) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{case.label}: {error}") from error


def compare(plan: Plan, cases: list[Case], seconds: int, sizes: bool) -> Rows:
    runs: dict[str, list[Figures]] = defaultdict(list)
    with ExitStack() as stack:
        rigs = [(case, stack.enter_context(started(plan, case.setup))) for case in cases]
        for case, rig in rigs:
            with _blaming(case):
                tokens = min(case.traffic.tokens, WARM_UP_REQUESTS)
                rig.fresh(replace(case.traffic, limit=WARM_UP_REQUESTS, tokens=tokens), 1)
        for _ in range(plan.runs):
            for case, rig in rigs:
                with _blaming(case):
                    runs[case.label].append(rig.fresh(case.traffic, seconds))
                    case.check(rig)
        for mode in ("retry", "storm"):
            for run in range(plan.runs):
                for case, rig in rigs:
                    if case.replays:
                        with _blaming(case):
                            runs[f"{case.label}: {mode}"].append(_replay(rig, case.traffic, mode, run))
        rows = {label: medians(figures) for label, figures in runs.items()}
        if sizes:
            for case, rig in rigs:
                rows[case.label] |= rig.finish()

    for case in cases:
        for mode in ("", ": retry", ": storm"):
            if case.against and case.label + mode in rows:
                row = rows[case.label + mode]
                row["ratio"] = row["cpu_us"] / rows[case.against + mode]["cpu_us"]
    return rows


def _replay(rig: Rig, traffic: Traffic, mode: str, run: int) -> Figures:
    keys = rig.stored[1 + run]
    if mode == "storm":
        return rig.again(traffic, replace(keys, count=min(keys.count, STORM_KEYS)), 1)
    # No key comes twice, so that every retry has to reach the store.
    return rig.again(replace(traffic, limit=keys.count), keys, 1)
