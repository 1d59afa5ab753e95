"""One onceward process, its config, and its commands."""

import asyncio
import json
from pathlib import Path

from . import backend
from .ledger import ACKNOWLEDGED, WEBHOOK_SECRET, Kind
from .machine import DrillError, Process
from .wire import Pool

# Short, so that faults outlast it.
GIVE_UP_SECONDS = 4
QUEUE_CONCURRENCY = 16

CONFIG = """
listen = "{host}:{port}"
workers = 1

[upstream]
url = "http://{upstream}"
timeout = "3s"
give_up = "{give_up}s"

[store]
{store}
secret = "the-drill-seals-its-rows-with-this"

[client]
auth = "static"

[log]
audit = false

[defaults]
wait = "500ms"

[orders]
states = ["paid"]

[queue]
concurrency = {concurrency}
backoff = "500ms"
max_backoff = "10s"

[[route]]
path = "{checkout}"
order = {{ id = "json:/order", to = "paid" }}
"""

WEBHOOK = """
[[webhook]]
path = "{path}"
provider = "custom"
secret = "{secret}"
signature = {{ header = "X-Signature" }}
id = "json:/id"
deliver = "{deliver}"
wait = "500ms"
ack = {{ status = {ack}, body = "acknowledged" }}
order = {{ id = "json:/order", by = "json:/type", to = {{ paid = "paid" }} }}
"""


class Proxy(Process):
    def __init__(self, number: int, parent: Path, binary: Path, store_settings: str) -> None:
        folder = parent / f"proxy-{number}"
        self._binary = binary
        self._config = folder / "onceward.toml"
        super().__init__(f"127.0.1.{number}", 8080, folder, [binary, "serve", "--config", self._config])
        # Each proxy knows the backend by an address of its own, so that its link alone can be cut.
        self.backend_host = f"127.0.2.{number}"
        self.pool = Pool(self.host, self.port)
        config = CONFIG.format(
            host=self.host,
            port=self.port,
            upstream=f"{self.backend_host}:{backend.PORT}",
            give_up=GIVE_UP_SECONDS,
            store=store_settings,
            concurrency=QUEUE_CONCURRENCY,
            checkout=Kind.CHECKOUT.value,
        )
        for kind, deliver in ((Kind.DIRECT_EVENT, "direct"), (Kind.QUEUED_EVENT, "queue")):
            config += WEBHOOK.format(path=kind.value, secret=WEBHOOK_SECRET, deliver=deliver, ack=ACKNOWLEDGED)
        self._config.write_text(config)

    async def restart(self, after_seconds: float = 0) -> None:
        self.check_alive()
        self.kill()
        await asyncio.sleep(after_seconds)
        await self.start()

    async def command(self, *words: str | Path) -> bytes:
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            self._binary, *words, "--config", self._config, stdout=pipe, stderr=pipe
        )
        output, errors = await child.communicate()
        if child.returncode != 0:
            raise DrillError(f"onceward {' '.join(map(str, words))} failed: {(errors + output).decode()[-1500:]}")
        return output

    async def listed(self, noun: str, state: str) -> dict[str, str]:
        """The ids of the records or events in a state, by their key."""
        rows = json.loads(await self.command(noun, "list", "--state", state, "--limit", "0", "--json"))
        return {row["key"]: row["id"] for row in rows}
