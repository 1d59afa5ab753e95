"""One Redis, or a Cluster of them."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .machine import Server, free_port, output, running, until


@dataclass(frozen=True)
class Redis:
    synced: bool = False
    # More than one makes a Cluster.
    primaries: int = 1
    replicas_each: int = 0

    def start(self, stack: ExitStack, folder: Path) -> tuple[list[Server], list[Server]]:
        """The primaries and the replicas, once they are ready."""
        nodes = [self._node(stack, folder) for _ in range(self.primaries * (1 + self.replicas_each))]
        if self.primaries > 1:
            addresses = [f"127.0.0.1:{node.port}" for node in nodes]
            create = ["--cluster", "create", *addresses, "--cluster-replicas", self.replicas_each, "--cluster-yes"]
            output("redis-cli", *create)
            until("the Cluster is up", lambda: all("cluster_state:ok" in _ask(n, "cluster", "info") for n in nodes))
        primaries = [node for node in nodes if "role:master" in _ask(node, "info", "replication")]
        until(
            "the replicas are in step",
            lambda: all(_ask(n, "info", "replication").count("state=online") == self.replicas_each for n in primaries),
        )
        return primaries, [node for node in nodes if node not in primaries]

    def _node(self, stack: ExitStack, parent: Path) -> Server:
        port = free_port()
        folder = parent / f"redis-{port}"
        folder.mkdir()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        if self.synced:
            command += ["--appendonly", "yes", "--appendfsync", "always"]
        if self.primaries > 1:
            command += ["--cluster-enabled", "yes", "--cluster-port", free_port(), "--repl-diskless-sync-delay", 0]
        return stack.enter_context(running(command, port, folder))

    def settings(self, primaries: list[Server]) -> str:
        """The lines of onceward's `[store]`."""
        urls = ", ".join(f'"redis://127.0.0.1:{node.port}"' for node in primaries)
        place = (
            f"url = {urls}" if self.primaries == 1 else f"cluster = [{urls}]\nreplicas = {min(self.replicas_each, 1)}"
        )
        return place if self.synced else f'{place}\ndurability = "relaxed"'


def _ask(node: Server, *command: str) -> str:
    return output("redis-cli", "-p", node.port, *command)


def used_bytes(node: Server) -> int:
    return int(_ask(node, "info", "memory").partition("used_memory:")[2].split()[0])
