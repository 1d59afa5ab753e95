"""Waits for sockets or for a moment, whichever comes first, more finely than asyncio does."""

import select
import socket
import time
from pathlib import Path


class Poller:
    """Watches sockets. epoll alone would round each wait up to a millisecond, which is half of what is measured."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._sockets: dict[int, socket.socket] = {}
        # Linux would otherwise end each of this process's waits up to 50 µs late.
        Path("/proc/self/timerslack_ns").write_text("1")

    def watch(self, connection: socket.socket) -> None:
        self._epoll.register(connection, select.EPOLLIN)
        self._sockets[connection.fileno()] = connection

    def forget(self, connection: socket.socket) -> None:
        self._epoll.unregister(connection)
        del self._sockets[connection.fileno()]

    def readable(self, deadline: float) -> list[socket.socket]:
        """The sockets that have something to read. It is empty if `time.monotonic()` reaches `deadline` first."""
        timeout_seconds = max(0.0, deadline - time.monotonic())
        ready, _, _ = select.select([self._epoll], [], [], timeout_seconds)
        if not ready:
            return []
        return [self._sockets[descriptor] for descriptor, _ in self._epoll.poll(0)]

    def close(self) -> None:
        self._epoll.close()
