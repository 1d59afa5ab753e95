"""Times onceward beside plain nginx and an nginx + Lua + Redis gateway, on loopback, in one run.

The headline is `latency`, the delay that each adds to a payment. docs/performance.md has the method.
Exits with 1 if a scenario fails its own checks. A missed target is only reported.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from testkit import HarnessError
from testkit.options import positive
from testkit.process import run

from . import drain, machine, page, results, tables
from .results import Result, Results
from .rig import Plan
from .scenarios import BASELINE, SCENARIOS


def arguments() -> argparse.Namespace:
    names = "".join(f"\n  {name:<17}{s.about}{' (--scale)' * s.scale}" for name, s in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        "bench/run",
        description=__doc__,
        epilog=f"scenarios:{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="SCENARIO", help="what to run (all but those of --scale)")
    add("--scale", action="store_true", help="also run the scenarios with full stores")
    add("--binary", type=Path, metavar="FILE", help="time this binary, instead of building one")
    add("--baseline", type=Path, metavar="FILE", help="another binary, such as a release's: adds scenario `baseline`")
    add("--save", type=Path, metavar="FILE", help="put the figures in this JSON file, which keeps its other scenarios")
    add("--render", type=Path, nargs="+", metavar="FILE", help="only write saved figures into docs/performance.md")
    add("--seconds", type=positive, default=3, metavar="N", help="of a long run; a short one takes a third (3)")
    add("--runs", type=positive, default=5, metavar="N", help="of which the median counts (5)")
    add("--keys", type=positive, default=5_000_000, metavar="N", help="in a full store (5000000)")
    add("--payments", type=positive, default=10_000, metavar="N", help="in flight, for `memory` (10000)")
    add("--events", type=positive, default=drain.EVENTS, metavar="N", help="queued, for `drain` (%(default)s)")
    add("--folder", type=Path, metavar="DIR", help="on the disk that the stores should use (Cargo's target folder)")
    add("--target", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.names:
        if name not in SCENARIOS:
            parser.error(f"there is no scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    if BASELINE in options.names and not options.baseline:
        parser.error(f"the scenario {BASELINE!r} needs --baseline FILE")
    return options


def is_chosen(name: str, options: argparse.Namespace) -> bool:
    if name in options.names:
        return True
    if name == BASELINE:
        return options.baseline is not None
    if SCENARIOS[name].scale:
        return bool(options.scale)
    return not options.names


def build(target: Path) -> Path:
    machine.require(bool(shutil.which("cargo")), "there is no cargo. Install Rust, or give --binary")
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=page.ROOT, check=True)
    return target / "release" / "onceward"


def make_keys(folder: Path) -> None:
    """One RSA key serves for both TLS and tokens."""
    key = folder / "key.pem"
    cert = folder / "cert.pem"
    new_key = ["-newkey", "rsa:2048", "-nodes", "-keyout", key]
    run("openssl", "req", "-x509", *new_key, "-subj", "/CN=localhost", "-out", cert)
    run("openssl", "pkey", "-in", key, "-pubout", "-out", folder / "public.pem")


def measure(plan: Plan, names: list[str], save: Path | None) -> Results:
    measured: Results = {}
    today = time.strftime("%Y-%m-%d")
    hardware = machine.hardware(plan.folder)
    software = machine.software(plan.binary)
    options = f"--seconds {plan.seconds} --runs {plan.runs} --keys {plan.keys} --payments {plan.payments}"
    print(hardware, software, sep="; ")
    for name in names:
        print(f"\n== {name}: {SCENARIOS[name].about}", flush=True)
        start = time.monotonic()
        try:
            rows = SCENARIOS[name].measure(plan)
        except (HarnessError, OSError) as error:
            print(f"FAILED: {error}", flush=True)
            continue
        print(f"{tables.figures(rows)}\n({time.monotonic() - start:.0f} s)", flush=True)
        measured[name] = Result(today, hardware, software, options, rows)
        if save:
            results.add(save, {name: measured[name]})
    return measured


def main() -> None:
    options = arguments()
    if options.render:
        page.render({name: result for file in options.render for name, result in results.read(file).items()})
        return
    names = [name for name in SCENARIOS if is_chosen(name, options)]
    baseline = options.baseline and options.baseline.resolve(strict=True)
    binary = (options.binary or build(options.target)).resolve(strict=True)
    parent = (options.folder or options.target).resolve()
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as folder:
        plan = Plan(
            binary,
            Path(folder),
            options.seconds,
            options.runs,
            options.keys,
            options.payments,
            options.events,
            baseline,
        )
        make_keys(plan.folder)
        measured = measure(plan, names, options.save)
    print(f"\n{tables.targets(measured)}")
    failed = [name for name in names if name not in measured]
    machine.require(not failed, f"these scenarios failed: {', '.join(failed)}")


if __name__ == "__main__":
    # The servers are in sessions of their own, so only unwinding stops them.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        main()
    except (HarnessError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
