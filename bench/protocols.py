"""What the open-loop client can send: payments and events to a proxy, and single durable writes to a store."""

import hmac
import re
import socket
import time
import uuid
from abc import ABC, abstractmethod

from testkit import HarnessError
from testkit.postgres import ROLE

from .load import WEBHOOK_SECRET, Traffic

# About the size of a stored payment.
RECORD = "x" * 600
# For `PostgresWrites`, which a superuser creates beforehand.
WRITES_TABLE = f"CREATE TABLE writes (key uuid PRIMARY KEY, value text); GRANT INSERT ON writes TO {ROLE}"

_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_POSTGRES_VERSION = 3 << 16
_POSTGRES_READY = b"Z\0\0\0\x05I"


class Protocol(ABC):
    def log_in(self, connection: socket.socket) -> None:
        """Makes a new connection ready for requests. Most servers need nothing."""
        return

    @abstractmethod
    def request(self) -> bytes:
        """A request with a new key."""

    @abstractmethod
    def is_whole(self, answer: bytes) -> bool:
        """Whether the answer has ended. Raises if it is not a success."""


class Http(Protocol):
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._head = traffic.head("@KEY@")

    def request(self) -> bytes:
        key = str(uuid.uuid4())
        head = self._head.replace("@KEY@", key)
        body = self._traffic.body.replace("@KEY@", key)
        if self._traffic.webhook:
            now = int(time.time())
            signature = hmac.digest(WEBHOOK_SECRET.encode(), f"{now}.{body}".encode(), "sha256")
            head += f"Stripe-Signature: t={now},v1={signature.hex()}\r\n"
        return f"{head}\r\n{body}".encode()

    def is_whole(self, answer: bytes) -> bool:
        head, empty_line, body = answer.partition(b"\r\n\r\n")
        if not empty_line:
            return False
        length = _CONTENT_LENGTH.search(head)
        if not head.startswith(b"HTTP/1.1 2") or not length:
            raise _failure(answer)
        return len(body) >= int(length[1])


class RedisWrites(Protocol):
    """`SET`, and in the same round trip `WAIT` if there are replicas."""

    def __init__(self, replicas: int) -> None:
        self._wait = f"WAIT {replicas} 0\r\n" if replicas else ""
        self._success = (f"+OK\r\n:{replicas}\r\n" if replicas else "+OK\r\n").encode()

    def request(self) -> bytes:
        return f"SET write:{uuid.uuid4()} {RECORD}\r\n{self._wait}".encode()

    def is_whole(self, answer: bytes) -> bool:
        if not self._success.startswith(answer):
            raise _failure(answer)
        return answer == self._success


class PostgresWrites(Protocol):
    """One `INSERT` that commits by itself."""

    def log_in(self, connection: socket.socket) -> None:
        parameters = f"user\0{ROLE}\0database\0postgres\0\0".encode()
        connection.sendall(_with_length(_POSTGRES_VERSION.to_bytes(4) + parameters))
        answer = b""
        while not answer.endswith(_POSTGRES_READY):
            data = connection.recv(4096)
            if not data:
                raise _failure(answer)
            answer += data

    def request(self) -> bytes:
        return b"Q" + _with_length(f"INSERT INTO writes VALUES ('{uuid.uuid4()}', '{RECORD}')\0".encode())

    def is_whole(self, answer: bytes) -> bool:
        # "C" starts the message that says that a command is complete.
        if not answer.startswith(b"C"):
            raise _failure(answer)
        return answer.endswith(_POSTGRES_READY)


def _with_length(message: bytes) -> bytes:
    """PostgreSQL's framing, in which the length counts itself."""
    return (len(message) + 4).to_bytes(4) + message


def _failure(answer: bytes) -> HarnessError:
    return HarnessError(f"a request failed: {answer[:600]!r}")
