"""The command line of scripts/chaos."""

import argparse
import asyncio
import gc
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from . import report
from .backlog import BacklogDrill
from .faults import FaultDrill, Plan
from .machine import DrillError, prepare_network
from .stage import Stage
from .stores import SETUPS

T = TypeVar("T")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def setup_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(SETUPS):
        raise argparse.ArgumentTypeError(f"choose among {','.join(SETUPS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description="Exits with 1 if onceward broke a promise.")
    parser.add_argument("--target", type=Path, required=True, help=argparse.SUPPRESS)
    drills = parser.add_subparsers(dest="drill", required=True)
    faults = drills.add_parser("faults", help="kill, pause and partition proxies and stores under a retrying load")
    backlog = drills.add_parser("backlog", help="queue events while the backend is down, and kill the proxy")
    for drill, setups in ((faults, ",".join(SETUPS)), (backlog, "embedded,single")):
        drill.add_argument("--short", action="store_true", help="a small run for CI, which does not judge timing")
        drill.add_argument("--binary", type=Path, help="default: the release build, or with --short the debug build")
        drill.add_argument("--setups", type=setup_names, default=setups, help="default: %(default)s")
        drill.add_argument("--seed", type=int, default=1, help="fixes the choices, though not their timing")
        drill.add_argument("--time-limit", type=positive, default=900, help="seconds per set-up; default: %(default)s")
    faults.add_argument("--requests", type=positive, help="at least so many in all; default: 1,000,000")
    faults.add_argument("--faults", type=positive, help="at least so many in all; default: 200")
    faults.add_argument("--forget", action="store_true", help="flush Redis before the audit, which must then fail")
    backlog.add_argument("--events", type=positive, help="for each set-up; default: 100,000")
    options = parser.parse_args()

    profile, flag = ("debug", "") if options.short else ("release", " --release")
    options.binary = (options.binary or options.target / profile / "onceward").resolve()
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}. Run `cargo build{flag}`, or give --binary")
    return options


def plan_faults(options: argparse.Namespace) -> Plan:
    count = len(options.setups)
    requests, faults = (3000 * count, 6 * count) if options.short else (1_000_000, 200)
    return Plan(
        requests=-(-(options.requests or requests) // count),
        proxy_faults=-(-(options.faults or faults) // count),
        requests_per_second=500 if options.short else None,
        short=options.short,
        forget=options.forget,
    )


def run_setups(
    options: argparse.Namespace, folder: Path, drill: Callable[[Stage], Awaitable[T]], proxy_count: int | None = None
) -> tuple[list[tuple[Stage, T]], list[str]]:
    """Gives the results of the set-ups that ran to their end, and the failures of all."""
    results = []
    failures = []
    for setup in options.setups:
        stage = Stage(setup, folder / setup, options.binary, options.seed, proxy_count)
        try:
            results.append((stage, asyncio.run(asyncio.wait_for(drill(stage), options.time_limit))))
        except DrillError as error:
            failures.append(f"{setup}: {error}")
        except TimeoutError:
            failures.append(f"{setup}: not finished within --time-limit, after {stage.requests:,} requests")
        failures += report.violations(stage)
        stage.announce("ended")
    return results, failures


def main() -> int:
    options = parse_arguments()
    prepare_network()
    # The ledger only grows, and walking it again and again would stall the load.
    gc.set_threshold(50_000, 50, 1000)
    folder = Path(tempfile.mkdtemp(prefix="onceward-drill-"))
    print(f"{options.drill} drill, seed {options.seed}, in {folder}", flush=True)

    if options.drill == "faults":
        plan = plan_faults(options)
        tallies, failures = run_setups(options, folder, lambda stage: FaultDrill(stage, plan).run())
        failures += report.faults(tallies, judge_timing=not options.short) if tallies else []
    else:
        events = options.events or (2000 if options.short else 100_000)
        backlogs, failures = run_setups(options, folder, lambda stage: BacklogDrill(stage, events).run(), proxy_count=1)
        failures += report.backlog(backlogs)

    if failures:
        print("", *failures, f"FAILED. Logs and data are kept in {folder}", sep="\n")
        return 1
    shutil.rmtree(folder)
    print("\nEvery check held.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except DrillError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
