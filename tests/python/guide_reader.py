"""Follows a page of docs/guides as a reader would, in one Bash shell.

What is done with a code block depends on its language:

- `sh` is run, and must succeed. If its last line starts a server, the reader waits for each port that the block names.
- `output` must be what the block before it printed. Runs of spaces count as one. `…` stands for part of a line, or
  by itself for any lines.
- `toml` is an excerpt: each of its lines must be in the guide's `onceward.toml`.
- `text` is a picture.

Only the ports are replaced, in the commands and in `onceward.toml`. `mktemp` makes its folders in the test's own.
"""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from testkit.process import LOOPBACK, free_port
from testkit.waiting import until

DOCS = Path(__file__).resolve().parents[2] / "docs"
PORTS = [6380, 8080, 8091, 8092, 9000]
PORT = re.compile(rf"\b({'|'.join(map(str, PORTS))})\b")
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class GuideError(AssertionError):
    """The page says something that did not happen."""


@dataclass
class Guide:
    """A page, cut where its servers are stopped, so that a test can look at them first."""

    steps: str
    clean_up: str

    @classmethod
    def read(cls, name):
        steps, clean_up = (DOCS / "guides" / name).read_text().split("\n## Clean up\n")
        return cls(steps, clean_up)


class Reader:
    def __init__(self, binary, folder):
        self._folder = folder
        self._ports = {port: free_port() for port in PORTS}
        self._printed = ""
        self._blocks_run = 0

        # The shell starts in what looks like the top of the repository, and cannot litter the real one.
        (folder / "docs").symlink_to(DOCS)
        (folder / "bin").mkdir()
        (folder / "bin/onceward").symlink_to(binary)
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("ONCEWARD_", "OTEL_"))}
        variables["PATH"] = f"{folder / 'bin'}:{os.environ['PATH']}:/usr/sbin"
        variables["TMPDIR"] = str(folder)
        self._shell = subprocess.Popen(
            ["bash", "-eu", "-o", "pipefail"],
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def close(self):
        """Ends the shell and all that it started, and prints the servers' logs for a test that failed."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        for log in self._folder.glob("tmp.*/*.log"):
            print(f"== {log.name}\n{log.read_text()}")

    def url(self, port, path):
        """The URL that the page writes with `port`."""
        return f"http://{LOOPBACK}:{self._ports[port]}{path}"

    def open_ports(self):
        """Those of the page's ports on which a server listens."""
        return {port for port in PORTS if _is_listening(self._ports[port])}

    def follow(self, markdown):
        for language, block in CODE_BLOCK.findall(markdown):
            match language:
                case "sh":
                    self._run(block)
                    self._wait_for_servers(block)
                case "output":
                    self._check_output(block)
                case "toml":
                    self._check_excerpt(block)
                case "text":
                    pass
                case _:
                    raise GuideError(f"nothing checks a block of the language `{language}`:\n{block}")

    def _run(self, commands):
        self._blocks_run += 1
        script = self._folder / f"block-{self._blocks_run}.sh"
        output = script.with_suffix(".out")
        done = script.with_suffix(".done")
        script.write_text(self._replace_ports(commands))

        self._shell.stdin.write(f"source {_quote(script)} </dev/null &>{_quote(output)}; touch {_quote(done)}\n")
        self._shell.stdin.flush()
        until(f"these commands end:\n{commands}", lambda: done.exists() or self._shell.poll() is not None)
        self._printed = output.read_text()
        if not done.exists():
            raise GuideError(f"these commands failed:\n{commands}\nThey printed:\n{self._printed}")

        # `onceward init` prints ports of its own.
        for config in self._configs():
            text = config.read_text()
            if PORT.search(text):
                config.write_text(self._replace_ports(text))

    def _wait_for_servers(self, commands):
        if not commands.endswith("&\n"):
            return
        ports = {int(port) for port in PORT.findall(commands)}
        until(f"these servers listen:\n{commands}", lambda: ports <= self.open_ports())

    def _check_output(self, shown):
        pattern = "\n".join(_line_pattern(line) for line in _squeeze(shown).splitlines())
        if not re.fullmatch(pattern, _squeeze(self._printed)):
            raise GuideError(f"the page shows:\n{shown}\nBut the commands printed:\n{self._printed}")

    def _check_excerpt(self, excerpt):
        [config] = self._configs()
        missing = _settings(self._replace_ports(excerpt)) - _settings(config.read_text())
        if missing:
            raise GuideError(f"onceward.toml lacks these lines of the page: {sorted(missing)}")

    def _configs(self):
        return list(self._folder.glob("tmp.*/onceward.toml"))

    def _replace_ports(self, text):
        return PORT.sub(lambda port: str(self._ports[int(port[0])]), text)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _quote(path):
    return shlex.quote(str(path))


def _squeeze(text):
    return "\n".join(" ".join(line.split()) for line in text.strip().splitlines())


def _line_pattern(line):
    if line == "…":
        return "(?s:.*)"
    return re.escape(line).replace("…", ".*")


def _settings(toml):
    """The lines of a config, without their comments."""
    return {line.partition("#")[0].strip() for line in toml.splitlines()} - {""}
