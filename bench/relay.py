"""Puts a server at a distance: a TCP relay that holds every byte back for half a round trip, in each direction.

Like a wire, it carries later bytes while earlier ones are under way. It runs as a process of its own, in one thread.
"""

import socket
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testkit.process import LOOPBACK, Process, free_port

from .polling import Poller

ROOT = Path(__file__).resolve().parent.parent
READ_BYTES = 1 << 16
# With this many reads under way the relay stops reading, and TCP makes the senders wait.
MAX_PACKETS = 4096
IDLE_SECONDS = 60


def relay(server: Process, round_trip_ms: float) -> Process:
    """A process whose port leads to `server`."""
    port = free_port()
    command = [sys.executable, "-B", "-m", __name__, port, server.port, round_trip_ms]
    process = Process(command, server.folder / "relay", LOOPBACK, port)
    process.variables = {"PYTHONPATH": str(ROOT)}
    return process


@dataclass(slots=True)
class _Packet:
    due: float
    receiver: socket.socket
    # Empty if the sender has hung up.
    data: bytes


class _Wire:
    def __init__(self, port: int, server_port: int, one_way_seconds: float) -> None:
        self._listener = socket.create_server((LOOPBACK, port), backlog=1024)
        self._server_port = server_port
        self._one_way_seconds = one_way_seconds
        self._poller = Poller()
        self._poller.watch(self._listener)
        # For each end that is still sending, the end that gets its bytes. A socket closes once nothing refers to it.
        self._receivers: dict[socket.socket, socket.socket] = {}
        # Every packet is delayed alike, so the oldest is due first.
        self._packets: deque[_Packet] = deque()

    def run(self) -> None:
        while True:
            deadline = self._packets[0].due if self._packets else time.monotonic() + IDLE_SECONDS
            if len(self._packets) < MAX_PACKETS:
                for end in self._poller.readable(deadline):
                    if end is self._listener:
                        self._accept()
                    else:
                        self._read(end)
            while self._packets and self._packets[0].due <= time.monotonic():
                _deliver(self._packets.popleft())

    def _accept(self) -> None:
        client, _ = self._listener.accept()
        server = socket.create_connection((LOOPBACK, self._server_port))
        self._receivers[client] = server
        self._receivers[server] = client
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._poller.watch(end)

    def _read(self, sender: socket.socket) -> None:
        try:
            data = sender.recv(READ_BYTES)
        except ConnectionError:
            data = b""
        self._packets.append(_Packet(time.monotonic() + self._one_way_seconds, self._receivers[sender], data))
        if not data:
            self._poller.forget(sender)
            del self._receivers[sender]


def _deliver(packet: _Packet) -> None:
    # The receiver may have gone while the packet was under way.
    with suppress(OSError):
        if packet.data:
            packet.receiver.sendall(packet.data)
        else:
            packet.receiver.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    _Wire(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]) / 2000).run()
