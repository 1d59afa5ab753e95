"""Processes to kill and pause, and links to cut. Every address is on the drill's own loopback."""

import asyncio
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

# The source address of whatever a proxy or a client sends.
PROXIES = "127.0.0.1"
# The drill asks Redis about its state from here, which no partition touches.
OBSERVER = "127.0.0.2"
# Long enough for a loaded machine: reaching it means that something is stuck.
PATIENCE_SECONDS = 120

FIREWALL = """
add table ip drill
add set ip drill cut { type ipv4_addr . ipv4_addr; }
add chain ip drill input { type filter hook input priority 0; }
add rule ip drill input ip saddr . ip daddr @cut drop
"""


class DrillError(Exception):
    """The drill could not go on."""


async def until(what: str, holds: Callable[[], Awaitable[bool]], interval: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not await holds():
        if time.monotonic() > deadline:
            raise DrillError(f"gave up after {PATIENCE_SECONDS} s of waiting until {what}")
        await asyncio.sleep(interval)


def prepare_network() -> None:
    if _loopback_is_up():
        raise DrillError("this is not a fresh network namespace. Run scripts/chaos, which makes one")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["nft", FIREWALL], check=True)


def _loopback_is_up() -> bool:
    return bool(subprocess.run(["ip", "link", "show", "lo", "up"], check=True, capture_output=True).stdout.strip())


@contextmanager
def partition(host: str, others: Iterable[str]) -> Iterator[None]:
    """Silently drops every packet between a host and the others."""
    pairs = ", ".join(f"{host} . {other}, {other} . {host}" for other in others if other != host)
    subprocess.run(["nft", f"add element ip drill cut {{ {pairs} }}"], check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", f"delete element ip drill cut {{ {pairs} }}"], check=True)


class Process:
    """A server with an address and a folder, which can be started again after a kill."""

    def __init__(self, host: str, port: int, folder: Path, command: Sequence[str | Path]) -> None:
        self.host = host
        self.port = port
        self.folder = folder
        self._command = command
        self._child: subprocess.Popen[bytes] | None = None
        folder.mkdir()

    async def start(self) -> None:
        self._child = self._spawn()
        await until(f"{self.folder.name} listens", self._listens, interval=0.02)

    def _spawn(self) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(self._command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    async def _listens(self) -> bool:
        self.check_alive()
        try:
            _, writer = await asyncio.open_connection(self.host, self.port, local_addr=(OBSERVER, 0))
        except OSError:
            return False
        writer.close()
        return True

    def check_alive(self) -> None:
        if self._child and self._child.poll() is not None:
            last_words = (self.folder / "log").read_text(errors="replace")[-1500:]
            raise DrillError(f"{self.folder.name} ended by itself with status {self._child.returncode}:\n{last_words}")

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
            self._child = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        assert self._child
        child = self._child
        child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            child.send_signal(signal.SIGCONT)

    def resident_mib(self) -> float:
        assert self._child
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1024
