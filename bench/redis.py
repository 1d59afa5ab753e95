"""One Redis, or a Cluster of them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from testkit.process import Process, free_port
from testkit.redis import SYNCED, Redis, form_cluster
from testkit.waiting import until

from . import machine


@dataclass(frozen=True)
class Nodes:
    primaries: list[Redis] = field(default_factory=list)
    replicas: list[Redis] = field(default_factory=list)

    def used_bytes(self) -> int:
        """The memory that one copy of the data takes."""
        reports = (primary.call("INFO memory") for primary in self.primaries)
        return sum(int(report.partition("used_memory:")[2].split()[0]) for report in reports)


@dataclass(frozen=True)
class RedisSetup:
    synced: bool = False
    # More than one makes a Cluster.
    primaries: int = 1
    replicas_each: int = 0

    @property
    def is_cluster(self) -> bool:
        return self.primaries > 1

    def start(self, stack: ExitStack, folder: Path) -> Nodes:
        """Starts every node, and waits until they serve."""
        group_size = 1 + self.replicas_each
        groups = [[self._start_node(stack, folder) for _ in range(group_size)] for _ in range(self.primaries)]
        if self.is_cluster:
            form_cluster(groups)
        else:
            _replicate(groups[0][0], groups[0][1:])
        return Nodes([group[0] for group in groups], [replica for group in groups for replica in group[1:]])

    def _start_node(self, stack: ExitStack, folder: Path) -> Redis:
        settings = SYNCED if self.synced else ""
        bus_port = free_port() if self.is_cluster else None
        return machine.start(stack, Redis(folder, settings, bus_port=bus_port))

    def settings(self, primaries: Sequence[Process]) -> str:
        """The lines of onceward's `[store]`, given the primaries or the relay that leads to one."""
        urls = ", ".join(f'"redis://{primary.host}:{primary.port}"' for primary in primaries)
        if self.is_cluster:
            lines = [f"cluster = [{urls}]", f"replicas = {min(self.replicas_each, 1)}"]
        else:
            lines = [f"url = {urls}", f"replicas = {self.replicas_each}"]
        if not self.synced:
            lines.append('durability = "relaxed"')
        return "\n".join(lines)


def _replicate(primary: Redis, replicas: list[Redis]) -> None:
    for replica in replicas:
        replica.call(f"REPLICAOF {primary.host} {primary.port}")
    until("the replicas are in step", lambda: primary.replica_count() == len(replicas))
