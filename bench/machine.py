"""Processes, and what they and the machine cost."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

MIB = 1 << 20
# Long enough for a loaded machine: reaching it means that something is stuck.
PATIENCE_SECONDS = 120

_ports_given: set[int] = set()


class Invalid(Exception):
    """A scenario did not measure what it claims to."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)


def until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        require(time.monotonic() < deadline, f"gave up after {PATIENCE_SECONDS} s of waiting until {what}")
        time.sleep(0.02)


def output(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], check=False, capture_output=True, text=True)
    require(done.returncode == 0, f"{command[0]} failed: {(done.stderr or done.stdout)[-600:]}")
    return done.stdout or done.stderr


def free_port() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port: int = server.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third, the state, on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Server:
    """A process group that listens on a loopback port."""

    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process = process
        self.port = port

    def cpu_seconds(self) -> float:
        """User and system time of the whole group, ended children included."""
        seconds = 0.0
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with suppress(OSError):
                if os.getpgid(pid) == self.process.pid:
                    # The id of another process's CPU clock, which is finer than the ticks in /proc.
                    seconds += time.clock_gettime(~pid << 3 | 2)
                    seconds += sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
        return seconds

    def peak_mib(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)


@contextmanager
def running(command: Sequence[object], port: int, folder: Path) -> Iterator[Server]:
    log = folder / f"{port}.log"
    with log.open("w") as out:
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdout=out, stderr=out, cwd=folder, start_new_session=True)

    def listens() -> bool:
        require(process.poll() is None, f"{command[0]} ended: {log.read_text()[-800:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(f"{command[0]} listens", listens)
        yield Server(process, port)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def hardware(folder: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    disk = output("df", "--output=fstype", folder).split()[-1]
    cores = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"
    return f"{cores}, {memory_gib:.0f} GiB, {disk}, Linux {os.uname().release.partition('-')[0]}"


def software(binary: Path) -> str:
    versions = (re.findall(r"\d+\.\d+\.\d+", output(tool, "-v"))[0] for tool in ("nginx", "redis-server"))
    return "{}, nginx {}, Redis {}".format(output(binary, "--version").strip(), *versions)
