"""What both drills stand on: a store, its proxies, the backend, clients that retry, and an operator."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from .backend import Backend
from .ledger import CREATED, Job, Ledger, Violation
from .machine import PATIENCE_SECONDS, until
from .proxy import Proxy
from .stores import SETUPS
from .wire import Reply

T = TypeVar("T")

CLIENTS = 96
# Below upstream.timeout, so that clients hang up on requests that are still running.
CLIENT_TIMEOUT_SECONDS = 1.5
# These last until a deadline or an operator ends them, so a client does not wait for that.
HELD = ("outcome_unknown", "order_busy")


async def for_each(items: Iterable[T], action: Callable[[T], Awaitable[object]], at_once: int = CLIENTS) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    await asyncio.gather(*(work() for _ in range(at_once)))


class Stage:
    def __init__(self, setup: str, folder: Path, binary: Path, seed: int, proxy_count: int | None = None) -> None:
        self.setup = setup
        self.folder = folder
        self._seed = seed
        self._began = time.monotonic()
        folder.mkdir()
        self.ledger = Ledger()
        self.store = SETUPS[setup](folder, self.dice("store"))
        self.backend = Backend(self.ledger, self.dice("backend"))
        count = proxy_count or self.store.proxy_count
        self.proxies = [Proxy(n + 1, folder, binary, self.store.settings()) for n in range(count)]
        self._clients_dice = self.dice("clients")
        self._shunned_until = dict.fromkeys(self.proxies, 0.0)
        self.settled: set[str] = set()

    def announce(self, step: str) -> None:
        print(f"{self.setup} {time.monotonic() - self._began:4.0f} s: {step}", flush=True)

    def dice(self, purpose: str) -> random.Random:
        """One stream for each purpose, so that timing in one part does not change the choices of another."""
        return random.Random(f"{self._seed} {self.setup} {purpose}")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        processes = [*self.proxies, *self.store.nodes]
        try:
            await self.store.start()
            await until("the store is whole", self.store.is_whole, interval=0.2)
            for proxy in self.proxies:
                await proxy.start()
            yield
            for process in processes:
                process.check_alive()
        finally:
            self.backend.stop()
            for process in processes:
                process.kill()

    async def start_backend(self) -> None:
        await self.backend.start(proxy.backend_host for proxy in self.proxies)

    @property
    def requests(self) -> int:
        return sum(proxy.pool.sent for proxy in self.proxies)

    async def send(self, job: Job, proxy: Proxy | None = None, timeout: float = CLIENT_TIMEOUT_SECONDS) -> Reply | None:
        """One attempt. Like a load balancer, it prefers the least busy proxy among those that answer."""
        now = time.monotonic()
        proxy = proxy or min(self.proxies, key=lambda each: (self._shunned_until[each] > now, each.pool.in_flight))
        reply = await proxy.pool.exchange(job.request(), timeout)
        if reply:
            self.ledger.replied(job, reply)
        else:
            self._shunned_until[proxy] = time.monotonic() + 0.1
        return reply

    async def retry(self, job: Job, seconds: float = PATIENCE_SECONDS) -> None:
        """Sends a job until it is answered or held, or the time is up."""
        deadline = time.monotonic() + seconds
        pause = 0.05
        while True:
            reply = await self.send(job)
            if (reply and (job.closed or reply.error in HELD)) or time.monotonic() > deadline:
                return
            await asyncio.sleep(pause * self._clients_dice.uniform(0.5, 1.5))
            pause = min(pause * 2, 0.4)

    async def settle(self) -> None:
        """Does what an operator would: looks each unknown outcome up at the backend, and tells onceward."""
        operator = self.proxies[0]
        records = await operator.listed("records", "unknown")
        events = await operator.listed("events", "parked")
        self.settled.update(records, events)

        def verdict(key: str) -> dict[str, object]:
            job = self.ledger.jobs[key]
            if job.executions:
                return {"id": records[key], "action": "resolve", "status": CREATED, "body": json.loads(job.result(1))}
            return {"id": records[key], "action": "release"}

        async def settle_event(key: str) -> None:
            job = self.ledger.jobs[key]
            if job.executions:
                await operator.command("events", "discard", events[key], *(["--order", "moved"] if job.fulfils else []))
            else:
                await operator.command("events", "redeliver", events[key])

        if records:
            verdicts = self.folder / "verdicts.json"
            verdicts.write_text(json.dumps([verdict(key) for key in records], separators=(",", ":")))
            await operator.command("records", "resolve", "--from", verdicts)
        await for_each(events, settle_event, at_once=4)

    async def finish(self, jobs: Iterable[Job]) -> None:
        """Settles and retries until each job has run and been answered. Flags those that never get there."""
        remaining = list(jobs)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while remaining and time.monotonic() < deadline:
            await self.settle()
            await for_each([job for job in remaining if not job.closed], lambda job: self.retry(job, seconds=1))
            await asyncio.sleep(0.5)
            before = len(remaining)
            remaining = [job for job in remaining if not (job.closed and job.is_handled)]
            if len(remaining) < before:
                deadline = time.monotonic() + PATIENCE_SECONDS
        for job in remaining:
            lost = job.acknowledged and not job.is_handled
            self.ledger.flag(Violation.LOST if lost else Violation.UNFINISHED, job, repr(job))
