"""One Redis process, and the few questions that the drills ask it."""

import asyncio
from pathlib import Path

from .machine import OBSERVER, Process

PORT = 6379

DURABLE = """
appendonly yes
appendfsync always
maxmemory-policy noeviction
save ""
repl-diskless-sync-delay 0
repl-ping-replica-period 1
repl-timeout 10
"""


class Redis(Process):
    def __init__(self, host: str, parent: Path, settings: str, *options: str) -> None:
        folder = parent / f"redis-{host}"
        super().__init__(host, PORT, folder, ["redis-server", folder / "redis.conf", *options])
        self.url = f"redis://{host}:{PORT}"
        # Sending from its own address is what lets a partition single it out.
        common = f"bind {host}\nbind-source-addr {host}\nport {PORT}\nprotected-mode no\n"
        (folder / "redis.conf").write_text(common + settings)

    async def call(self, command: str) -> str:
        """The reply to a command that gives one value. Empty if the node is down, silent or refuses."""
        try:
            return await asyncio.wait_for(self._call(command), 2)
        except (OSError, EOFError):
            return ""

    async def _call(self, command: str) -> str:
        reader, writer = await asyncio.open_connection(self.host, self.port, local_addr=(OBSERVER, 0))
        try:
            writer.write(f"{command}\r\n".encode())
            line = (await reader.readuntil(b"\r\n")).decode().rstrip()
            if line.startswith("$"):
                return (await reader.readexactly(max(int(line[1:]), 0))).decode()
            return "" if line.startswith("-") else line[1:]
        finally:
            writer.close()

    async def accepts(self, command: str) -> bool:
        return bool(await self.call(command))

    async def replica_count(self) -> int | None:
        """How many replicas are in step with this node, or None if it is not a primary."""
        info = await self.call("INFO replication")
        return info.count("state=online") if "role:master" in info else None
