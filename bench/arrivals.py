"""An open-loop client: it sends each request at its moment, whether or not the earlier ones have been answered."""

import itertools
import random
import socket
import time
from collections import deque
from contextlib import ExitStack, closing
from dataclasses import dataclass

from testkit.process import LOOPBACK
from testkit.waiting import PATIENCE_SECONDS

from .machine import require
from .polling import Poller
from .protocols import Protocol

# Enough for 1,000 requests a second that take 60 ms each.
CONNECTIONS = 64
READ_BYTES = 1 << 16


def random_moments(per_second: int, count: int, seed: int) -> list[float]:
    """Seconds from the start at which independent clients would send."""
    dice = random.Random(seed)
    return list(itertools.accumulate(dice.expovariate(per_second) for _ in range(count)))


@dataclass(slots=True)
class _Call:
    began: float
    answer: bytes = b""


def send_at(moments: list[float], port: int, protocol: Protocol) -> list[float]:
    """Sends one request at each moment, and gives the milliseconds that each took.

    A request that finds every connection busy waits for one, and that wait counts.
    """
    with ExitStack() as stack:
        poller = stack.enter_context(closing(Poller()))
        idle = [stack.enter_context(_connect(port)) for _ in range(CONNECTIONS)]
        for connection in idle:
            protocol.log_in(connection)
            poller.watch(connection)

        start = time.monotonic()
        upcoming = deque(start + moment for moment in moments)
        unsent: deque[_Call] = deque()
        calls: dict[socket.socket, _Call] = {}
        times_ms = []
        while upcoming or calls:
            readable = poller.readable(upcoming[0] if upcoming else time.monotonic() + PATIENCE_SECONDS)
            require(bool(readable or upcoming), f"{len(calls)} requests got no answer")
            for connection in readable:
                data = connection.recv(READ_BYTES)
                now = time.monotonic()
                require(bool(data) and connection in calls, "the server hung up, or answered unasked")
                call = calls[connection]
                call.answer += data
                if protocol.is_whole(call.answer):
                    times_ms.append((now - call.began) * 1000)
                    del calls[connection]
                    idle.append(connection)
            while upcoming and upcoming[0] <= time.monotonic():
                upcoming.popleft()
                unsent.append(_Call(time.monotonic()))
            while unsent and idle:
                connection = idle.pop()
                calls[connection] = unsent.popleft()
                connection.sendall(protocol.request())
        return times_ms


def _connect(port: int) -> socket.socket:
    connection = socket.create_connection((LOOPBACK, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
