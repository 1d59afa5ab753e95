"""Tries nearly all mutants with one build, so that cargo-mutants need build only the rest.

`scripts/mutants` runs this in its crate, with the output of `cargo mutants --list --json` as input.
Each function starts with a copy of its body for each of its mutants, and the variable MUTANT picks
one when the tests run. Mutants that fail a test or do not compile are written to the files that
`cargo mutants --iterate` reads.
"""

import json
import os
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SWITCH = """
fn mutant() -> usize {
    static NUMBER: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::env::var("MUTANT").unwrap().parse().unwrap());
    *NUMBER
}
"""
NO_MUTANT = 0
# Some mutants loop for ever. The tests as they are need less than a fifth of these limits.
CPU_SECONDS = 2
MEMORY_BYTES = 2 << 30
# It takes longer than all other tests together, so only the mutants of its own module meet it here.
SLOW_TEST = "a_full_backlog"


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    file: Path
    # Where the body of its function starts, in characters.
    offset: int
    # That body, with the fault planted.
    body: str


def offsets(source: str, span: Any) -> tuple[int, int]:
    """Turns a span's lines and columns into the bounds of a slice."""
    lines = source.splitlines(keepends=True)

    def offset(place: Any) -> int:
        return len("".join(lines[: place["line"] - 1])) + int(place["column"]) - 1

    return offset(span["start"]), offset(span["end"])


def switchable_mutants(listed: list[Any]) -> list[Mutant]:
    """Leaves out the mutants of constants, and of functions whose bodies must have one hidden type."""
    bodies = {}
    for entry in listed:
        if entry["genre"] == "FnValue":
            bodies[entry["file"], str(entry["function"])] = entry["span"]

    mutants = []
    for number, entry in enumerate(listed, start=NO_MUTANT + 1):
        body_span = bodies.get((entry["file"], str(entry["function"])))
        if body_span is None:
            continue
        file = Path(entry["file"])
        source = file.read_text()
        function_start, _ = offsets(source, entry["function"]["span"])
        body_start, body_end = offsets(source, body_span)
        if "const fn " in source[function_start:body_start] or "impl " in entry["function"]["return_type"]:
            continue
        start, end = offsets(source, entry["span"])
        body = source[body_start:start] + entry["replacement"] + " " + source[end:body_end]
        mutants.append(Mutant(number, entry["name"], file, body_start, body))
    return mutants


def plant(sources: dict[Path, str], mutants: list[Mutant]) -> dict[tuple[Path, int], Mutant]:
    """Writes the sources with the mutants in them. Returns the mutant that each added line belongs to."""
    owners = {}
    for file, source in sources.items():
        text = ""
        copied = 0
        own_mutants = [mutant for mutant in mutants if mutant.file == file]
        for mutant in sorted(own_mutants, key=lambda mutant: mutant.offset):
            text += source[copied : mutant.offset]
            copied = mutant.offset
            branch = f"if crate::mutant() == {mutant.number} {{ return {{ {mutant.body} }}; }}\n"
            first_line = text.count("\n") + 1
            for line in range(first_line, first_line + branch.count("\n")):
                owners[file, line] = mutant
            text += branch
        file.write_text(text + source[copied:])
    return owners


def build(sources: dict[Path, str], mutants: list[Mutant]) -> tuple[str, list[Mutant]]:
    """Drops the mutants that the compiler refuses. Returns the tests' executable and the mutants in it."""
    while True:
        owners = plant(sources, mutants)
        command = ["cargo", "test", "--lib", "--no-run", "--message-format", "json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        refused = set()
        errors = ""
        for line in result.stdout.splitlines():
            message = json.loads(line)
            if message.get("executable"):
                return message["executable"], mutants
            if message["reason"] != "compiler-message" or message["message"]["level"] != "error":
                continue
            errors += message["message"]["rendered"]
            for span in message["message"]["spans"]:
                owner = owners.get((Path(span["file_name"]), span["line_start"]))
                if span["is_primary"] and owner:
                    refused.add(owner)
        if not refused:
            sys.exit(f"{errors}{result.stderr}error: the build failed, and no mutant is to blame")
        mutants = [mutant for mutant in mutants if mutant not in refused]


def limit_resources() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def tests_pass(executable: str, number: int, *filters: str) -> bool:
    result = subprocess.run(
        [executable, "--test-threads", "1", *filters],
        env=os.environ | {"MUTANT": str(number), "RUST_BACKTRACE": "0"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=limit_resources,
        check=False,
    )
    return result.returncode == 0


def is_caught(executable: str, mutant: Mutant) -> bool:
    """Tries the table of the mutant's own module first, which takes milliseconds and catches most."""
    module = mutant.file.relative_to("src/rules").parts[0].removesuffix(".rs")
    if not tests_pass(executable, mutant.number, f"tests::{module}"):
        return True
    return not tests_pass(executable, mutant.number, "--skip", SLOW_TEST)


def write_names(file: str, mutants: list[Mutant]) -> None:
    folder = Path("mutants.out")
    folder.mkdir(exist_ok=True)
    (folder / file).write_text("".join(f"{mutant.name}\n" for mutant in mutants))


def main() -> None:
    listed = json.load(sys.stdin)
    mutants = switchable_mutants(listed)
    root = Path("src/lib.rs")
    originals = {file: file.read_text() for file in {root} | {mutant.file for mutant in mutants}}
    sources = originals | {root: "#![allow(warnings)]\n" + originals[root] + SWITCH}
    try:
        executable, viable = build(sources, mutants)
    finally:
        for file, source in originals.items():
            file.write_text(source)
    # Otherwise every mutant would look caught.
    if not tests_pass(executable, NO_MUTANT):
        sys.exit("error: the tests fail with no mutant switched on")

    caught = [mutant for mutant in viable if is_caught(executable, mutant)]
    unviable = [mutant for mutant in mutants if mutant not in viable]
    write_names("caught.txt", caught)
    write_names("unviable.txt", unviable)
    left = len(listed) - len(caught) - len(unviable)
    print(f"{len(listed)} mutants: {len(caught)} caught, {len(unviable)} do not compile, {left} left")


if __name__ == "__main__":
    main()
