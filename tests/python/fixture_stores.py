"""Each kind of store, and how its contents are saved as a fixture and restored from one.

A fixture is named for its store, with "-encrypted" added if it has a secret. It holds no expiry once it is restored.
"""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from testkit.postgres import ROLE, Postgres, program
from testkit.process import free_port, run
from testkit.redis import SYNCED, Redis, form_cluster

# The fixtures depend on this, so it cannot be changed.
SECRET = "the-secret-of-the-sealed-fixture-only"


@contextmanager
def running_servers():
    """Runs a server for each kind of store that needs one."""
    # PostgreSQL may run as another user, who could not enter pytest's folders.
    with TemporaryDirectory() as name:
        folder = Path(name)
        postgres = Postgres(folder, "")
        postgres.create()
        with postgres, Redis(folder, SYNCED) as single, Redis(folder, SYNCED, bus_port=free_port()) as cluster:
            form_cluster([[cluster]])
            yield {"redis": single, "cluster": cluster, "postgres": postgres}


def empty_store(name, folder, servers):
    """An empty store for the fixture of that name. Its `settings` are for the proxy's config."""
    kind = name.removesuffix("-encrypted")
    if kind == "embedded":
        store = EmbeddedStore(folder / "store")
    elif kind == "postgres":
        store = PostgresStore(servers[kind])
    else:
        store = RedisStore(servers[kind])
    if name != kind:
        store.settings += f'store.secret = "{SECRET}"\n'
    return store


class EmbeddedStore:
    """Its fixture is a folder with the database."""

    def __init__(self, folder):
        self.folder = folder
        self.settings = f"store.path = {json.dumps(str(folder))}\n"

    def save(self, fixture):
        [file] = self.folder.glob("*.db")
        with closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        fixture.mkdir()
        shutil.copy(file, fixture)

    def restore(self, fixture):
        [copy] = shutil.copytree(fixture, self.folder).iterdir()
        with closing(sqlite3.connect(copy)) as database, database:
            database.execute("UPDATE rows SET expires = NULL")


class RedisStore:
    """Its fixture is the redis-cli commands that set every key."""

    def __init__(self, redis):
        self.redis = redis
        if redis.bus_port:
            self.settings = f'store.cluster = ["{redis.url}"]\nstore.replicas = 0\n'
        else:
            self.settings = f'store.url = "{redis.url}"\n'
        self.settings += 'store.timeout = "20s"\n'
        redis.call("FLUSHALL")

    def save(self, fixture):
        commands = []
        for key in sorted(self._items("KEYS", "*")):
            if self.redis.call(f"TYPE {key}") == "zset":
                entries = self._items("--quoted-input", "ZRANGE", key, 0, -1, "WITHSCORES")
                for member, score in zip(entries[::2], entries[1::2], strict=True):
                    commands.append(f"ZADD {key} {score} {member}\n")
            else:
                commands.append(f"SET {key} {self._quoted('--quoted-input', 'GET', key)}")
        fixture.with_suffix(".txt").write_text("".join(commands))

    def restore(self, fixture):
        for command in fixture.with_suffix(".txt").read_text().splitlines():
            self.redis.call(command)

    def _quoted(self, *command):
        return run("redis-cli", "-p", self.redis.port, "--no-raw", *command).stdout

    def _items(self, *command):
        return [line.split(") ", 1)[1] for line in self._quoted(*command).splitlines()]


class PostgresStore:
    """Its fixture is a dump of the table. The proxy creates its function anew, since that holds no data."""

    def __init__(self, postgres):
        self.postgres = postgres
        self.settings = f'store.url = "{postgres.url}?sslmode=disable"\nstore.timeout = "20s"\n'
        postgres.sql("DROP SCHEMA IF EXISTS onceward CASCADE")

    def save(self, fixture):
        options = ["--table=onceward.rows", "--inserts", "--no-owner"]
        dump = run(program("pg_dump"), *options, self.postgres.url).stdout
        # Comments, commands for psql and session settings differ between versions of PostgreSQL.
        lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET ", "SELECT "))]
        fixture.with_suffix(".sql").write_text("\n".join(lines) + "\n")

    def restore(self, fixture):
        dump = fixture.with_suffix(".sql").read_text()
        self.postgres.sql(f"SET ROLE {ROLE}; CREATE SCHEMA onceward; {dump} UPDATE onceward.rows SET expires = NULL")
