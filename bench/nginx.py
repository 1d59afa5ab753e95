"""nginx in its three roles: the backend, a plain proxy, and the Lua gateway."""

import os
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from testkit.process import LOOPBACK, Process, free_port
from testkit.waiting import PATIENCE_SECONDS

from . import payloads

LUA = Path(__file__).resolve().parent / "lua"
# The backend answers this path with 502, which leaves an unknown record, unless the query is `?mended=1`.
BROKEN_PATH = "/v1/broken"
# It answers this one with 500, which is stored.
FAILING_PATH = "/v1/failing"
# With a `Script`, it counts the events that come to this one by their ids.
COUNTED_PATH = "/hooks/counted"
_FORWARD = 'proxy_http_version 1.1; proxy_set_header Connection "";'


@dataclass(frozen=True)
class Script:
    """A backend that reads the whole request, waits, and fills in a template."""

    answer: str = payloads.SMALL_ANSWER
    delay_seconds: float = 0


@dataclass(frozen=True)
class EventCounts:
    deliveries: int
    # How many different events were among them.
    events: int


def _nginx(folder: Path, workers: int, http: str, server: str, tls: bool = False) -> Process:
    port = free_port()
    temporary = " ".join(
        f'{kind}_temp_path "{folder}/{port}-{kind}";' for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    if tls:
        server += f'ssl_certificate "{folder}/cert.pem"; ssl_certificate_key "{folder}/key.pem"; ssl_protocols TLSv1.3;'
    config = folder / f"{port}.conf"
    config.write_text(f"""
        include /etc/nginx/modules-enabled/*http-ndk.conf; include /etc/nginx/modules-enabled/*http-lua.conf;
        daemon off; worker_processes {workers}; pid "{folder}/{port}.pid"; error_log stderr;
        events {{ worker_connections 16384; }}
        http {{
            access_log off; keepalive_requests 100000000; client_max_body_size 11m; client_body_buffer_size 11m;
            {temporary} {http}
            server {{ listen 127.0.0.1:{port} {"ssl" if tls else ""} reuseport backlog=4096; {server} }}
        }}""")
    return Process(["nginx", "-e", "stderr", "-c", config], folder / f"nginx-{port}", LOOPBACK, port)


def backend(folder: Path, script: Script | None) -> Process:
    http = ""
    answer = f"return 201 '{payloads.CHARGE}';"
    if script:
        (folder / "answer").write_text(script.answer)
        http = f'init_by_lua_block {{ backend = dofile("{LUA}/backend.lua"); backend.load("{folder}/answer") }}'
        answer = f"content_by_lua_block {{ backend.answer({script.delay_seconds}) }}"
    server = f"""
        location = /status {{ stub_status; }}
        location = /hold {{ content_by_lua_block {{ backend.held = true }} }}
        location = /resume {{ content_by_lua_block {{ backend.held = false }} }}
        location = /probes {{ content_by_lua_block {{ ngx.say(backend.probes) }} }}
        location = /events {{ content_by_lua_block {{ ngx.say(backend.deliveries, " ", backend.events) }} }}
        location = {COUNTED_PATH} {{ content_by_lua_block {{ backend.count_event() }} }}
        location = {BROKEN_PATH} {{ if ($arg_mended) {{ return 201; }} return 502; }}
        location = {FAILING_PATH} {{ return 500; }}
        location / {{ default_type application/json; {answer} }}"""
    return _nginx(folder, 1, http, server)


def proxy(folder: Path, upstream: Process, redis: Process | None, tls: bool) -> Process:
    """The gateway if there is a Redis, else a plain proxy."""
    http = f"upstream backend {{ server 127.0.0.1:{upstream.port}; keepalive 1024; keepalive_requests 100000000; }}"
    server = f"location / {{ proxy_pass http://backend; {_FORWARD} }}"
    if redis:
        http += f'init_by_lua_block {{ gateway = dofile("{LUA}/gateway.lua") }}'
        server = f"""
            location /_backend/ {{ internal; proxy_pass http://backend/; {_FORWARD} }}
            location / {{ set $redis_port {redis.port}; content_by_lua_block {{ gateway() }} }}"""
    return _nginx(folder, len(os.sched_getaffinity(0)), http, server, tls)


class Backend:
    """Asks the backend what it has seen."""

    def __init__(self, server: Process) -> None:
        self._port = server.port
        self._own_requests = 0

    def ask(self, path: str) -> str:
        self._own_requests += 1
        connection = HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE_SECONDS)
        connection.request("GET", path, headers={"Connection": "close"})
        with connection.getresponse() as answer:
            return answer.read().decode()

    def executions(self) -> int:
        return int(self.ask("/status").splitlines()[2].split()[2]) - self._own_requests

    def probes(self) -> int:
        """The proxy's health checks, which `executions` includes. Only a backend with a script counts them."""
        return int(self.ask("/probes"))

    def event_counts(self) -> EventCounts:
        return EventCounts(*map(int, self.ask("/events").split()))

    def unanswered(self) -> int:
        return int(self.ask("/status").partition("Writing:")[2].split()[0]) - 1
