"""A backend, a proxy and a store of their own, and timed runs against them that check themselves."""

import itertools
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from testkit.onceward import Onceward
from testkit.postgres import ROLE, Postgres
from testkit.process import Process, free_port
from testkit.waiting import until

from . import load, machine, nginx
from .load import RETRY_EVERY, Keys, Traffic
from .machine import require
from .redis import Nodes, RedisSetup
from .relay import relay
from .results import Figures


@dataclass(frozen=True)
class Plan:
    binary: Path
    folder: Path
    seconds: int
    runs: int
    keys: int
    payments: int
    events: int
    # Another binary, to compare `binary` with.
    baseline: Path | None


@dataclass(frozen=True)
class Setup:
    proxy: Literal["onceward", "nginx"] = "onceward"
    # Without one, onceward uses its embedded store, and nginx is a plain proxy.
    redis: RedisSetup | None = field(default_factory=RedisSetup)
    # With these lines of postgresql.conf, onceward uses PostgreSQL.
    postgres: str | None = None
    # Added to each round trip between the proxy and PostgreSQL or a single Redis.
    distance_ms: int = 0
    # Runs the plan's `baseline` in place of its `binary`.
    baseline: bool = False
    backend: nginx.Script | None = None
    tls: bool = False
    admin: bool = False
    # Turns the console on.
    admin_token: str = ""
    # Samples every request, and exports to a receiver of its own.
    traces: bool = False
    # Parts of onceward's config.
    upstream: str = ""
    client: str = ""
    store: str = ""
    rules: str = ""


ON_REDIS = Setup()
EMBEDDED = Setup(redis=None)
# A day sees many vacuums. A run of seconds does only if autovacuum looks more often than each minute.
ON_POSTGRES = Setup(redis=None, postgres="autovacuum_naptime = 1s")
GATEWAY = Setup("nginx")
NGINX = Setup("nginx", redis=None)
STORES = {"Redis": ON_REDIS, "embedded": EMBEDDED}


@contextmanager
def started(plan: Plan, setup: Setup) -> Iterator["Rig"]:
    with ExitStack() as stack:
        yield Rig(plan, setup, stack)


class Rig:
    def __init__(self, plan: Plan, setup: Setup, stack: ExitStack) -> None:
        self.setup = setup
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=plan.folder)))
        self.admin_port = free_port()
        # The keys that each fresh run is sure to have stored.
        self.stored: list[Keys] = []
        self._series = itertools.count(1)
        for name in ("key.pem", "cert.pem", "public.pem"):
            (self.folder / name).symlink_to(plan.folder / name)

        self.upstream = machine.start(stack, nginx.backend(self.folder, setup.backend))
        self.backend = nginx.Backend(self.upstream)
        self._redis = setup.redis.start(stack, self.folder) if setup.redis else Nodes()
        self.postgres = None
        if setup.postgres is not None:
            self.postgres = Postgres(self.folder, setup.postgres)
            self.postgres.create()
            machine.start(stack, self.postgres)
        # What the proxy connects to as its store.
        self._stores: Sequence[Process] = [self.postgres] if self.postgres else self._redis.primaries
        self.relay = None
        if setup.distance_ms:
            (store,) = self._stores
            self.relay = machine.start(stack, relay(store, setup.distance_ms))
            self._stores = [self.relay]
        if setup.proxy == "nginx":
            self.proxy = nginx.proxy(self.folder, self.upstream, next(iter(self._stores), None), setup.tls)
        else:
            binary = plan.baseline if setup.baseline else plan.binary
            assert binary, "only `--baseline` selects the scenario that needs one"
            self.proxy = Onceward(binary, self.folder, self._settings(), port=free_port())
        if setup.traces:
            # With a script, nginx reads each export to its end.
            receiver = machine.start(stack, nginx.backend(self.folder, setup.backend or nginx.Script()))
            self.receiver = nginx.Backend(receiver)
            self.proxy.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.port}"}
        machine.start(stack, self.proxy)
        self._empty_bytes = self._redis.used_bytes()

    def reconfigure(self, setup: Setup) -> None:
        """Gives the proxy another config for its next start. The servers stay as they are."""
        assert isinstance(self.proxy, Onceward)
        self.setup = setup
        self.proxy.configure(self.proxy.binary, self._settings())

    def _settings(self) -> str:
        setup = self.setup
        return f"""
            {'tls = { cert = "cert.pem", key = "key.pem" }' if setup.tls else ""}
            {f'admin.listen = "127.0.0.1:{self.admin_port}"' if setup.admin else ""}
            {f'admin.token = "{setup.admin_token}"' if setup.admin_token else ""}
            [upstream]
            url = "http://127.0.0.1:{self.upstream.port}"
            {setup.upstream}
            [client]
            {setup.client}
            [store]
            {self._store_settings()}
            {setup.store}
            {setup.rules}"""

    def _store_settings(self) -> str:
        if self.postgres:
            return f'url = "postgres://{ROLE}@127.0.0.1:{self._stores[0].port}/postgres"'
        return self.setup.redis.settings(self._stores) if self.setup.redis else 'path = "data"'

    def command(self, *words: str) -> Any:
        assert isinstance(self.proxy, Onceward)
        return self.proxy.run_json(*words)

    def fresh(self, traffic: Traffic, seconds: int) -> Figures:
        """A new key for each request, each of which must reach the backend once."""
        keys = Keys(next(self._series))
        figures = self._timed(traffic, keys, seconds, executes=True)
        # wrk drops its first request, and hangs up on its last ones.
        self.stored.append(Keys(keys.series, 1, int(figures["requests"]) - 2 * traffic.connections))
        return figures

    def again(self, traffic: Traffic, keys: Keys, seconds: int) -> Figures:
        """Stored keys, none of which may reach the backend."""
        require(keys.count > 0, "too few keys were stored to retry them")
        return self._timed(traffic, keys, seconds, executes=False)

    def mixed(self, traffic: Traffic, retried: Keys, seconds: int) -> Figures:
        """New keys, with a stored key as every `RETRY_EVERY`th request. Only the new ones may reach the backend."""
        require(retried.count > 0, "too few keys were stored to retry them")
        return self._timed(traffic, Keys(next(self._series)), seconds, executes=True, retried=retried)

    def fill(self, traffic: Traffic, count: int) -> Figures:
        """About `count` new keys, however long they take."""
        return self.fresh(replace(traffic, limit=count + traffic.connections), seconds=3600)

    def _timed(
        self, traffic: Traffic, keys: Keys, seconds: int, executes: bool, retried: Keys | None = None
    ) -> Figures:
        origin = f"{'https' if self.setup.tls else 'http'}://127.0.0.1:{self.proxy.port}"
        executed_before = self.backend.executions()
        cpu_before = self.cpu_us()
        if traffic.http2:
            sent = load.h2load(origin, self.folder, traffic, keys)
        else:
            sent = load.wrk(origin, self.folder, traffic, keys, seconds, retried)
        require(sent.requests > 0 and sent.errors == 0, f"{sent.errors} errors, with {sent.requests} answers")

        # wrk hangs up on a last request for each connection, which may or may not have run.
        least = sent.requests if executes else 0
        most = sent.requests + traffic.connections if executes else 0
        retries = 0
        if retried:
            retries = sent.requests // RETRY_EVERY
            least -= (most + 1) // RETRY_EVERY
            most -= retries
        executed = self._settled(executed_before + least) - executed_before
        require(least <= executed <= most, f"{executed} executions for {sent.requests} answers")

        served = executed + retries if executes else sent.requests
        costs = {name: (us - cpu_before[name]) / served for name, us in self.cpu_us().items()}
        return costs | {
            "cpu_us": sum(costs.values()),
            "requests": sent.requests,
            "per_second": sent.requests / sent.seconds,
            "p50_ms": sent.p50_ms,
            "p99_ms": sent.p99_ms,
        }

    def _settled(self, least: int) -> int:
        """The backend's count, once queued events and abandoned requests have run their course."""
        until("every answered request has reached the backend", lambda: self.backend.executions() >= least)
        until("the backend has answered", lambda: self.backend.unanswered() == 0)
        while True:
            count = self.backend.executions()
            time.sleep(0.05)
            if self.backend.executions() == count:
                return count

    def cpu_us(self) -> Figures:
        parts: dict[str, Sequence[Process]] = {
            "proxy_us": [self.proxy],
            "redis_us": self._redis.primaries,
            "postgres_us": [self.postgres] if self.postgres else [],
            "replicas_us": self._redis.replicas,
        }
        return {name: sum(map(machine.cpu_seconds, servers)) * 1e6 for name, servers in parts.items() if servers}

    def file_bytes(self) -> int:
        if self.postgres:
            return self.postgres.store_bytes()
        return sum(file.stat().st_size for file in (self.folder / "data").iterdir())

    def finish(self) -> Figures:
        """Stops the proxy, which folds the embedded store's journal into its file, and gives the bytes per key."""
        self.proxy.terminate()
        if self._redis.primaries:
            size = self._redis.used_bytes() - self._empty_bytes
        elif self.setup.proxy == "onceward":
            size = self.file_bytes()
        else:
            return {}
        return {"key_bytes": size / self.backend.executions()}
