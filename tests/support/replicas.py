"""Real `serve` replicas of one site in PostgreSQL."""

import signal
import urllib.request
from contextlib import ExitStack

from backscroll.clock import DAY_MS, now_ms
from backscroll.index.opening import open_store
from backscroll.index.postgres.locks import lock_key
from tests.support.deployment import Deployment, wait_for


class Replica(Deployment):
    """It has the site's configuration and secrets, and a data folder of its own."""

    def __init__(self, site, name):
        toml = site.config.read_text("utf-8")
        root = site.root.with_name(f"{site.root.name}-{name}")
        super().__init__(root, toml, cluster=site.cluster, database=site.database)
        (root / ".env").write_bytes((site.root / ".env").read_bytes())
        for folder in site.root.iterdir():
            if folder.is_dir() and folder != site.data:  # a source, which each must be able to read
                (root / folder.name).symlink_to(folder)
        self.url = None
        self._running = ExitStack()

    def start(self, *arguments, **options):
        """In a session of its own, as a service is. Linux shares the processors out by session."""
        return super().start(*arguments, start_new_session=True, **options)

    def launch(self, **options):
        self.url = self._running.enter_context(self.serve(**{"schedule": True} | options))
        return self

    def kill(self):
        self.url = None
        self.server.kill()
        self.close()

    def freeze(self):
        self.server.send_signal(signal.SIGSTOP)
        self._running.callback(self.thaw)

    def thaw(self):
        self.server.send_signal(signal.SIGCONT)

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    @property
    def said(self):
        return self.log.read_text("utf-8")

    @property
    def leads(self):
        """By its own log, so a frozen one still thinks so."""
        lines = [line for line in self.said.splitlines() if "This replica" in line]
        return self.server.poll() is None and bool(lines) and lines[-1].endswith("replica leads.")

    def metrics(self, token):
        asked = urllib.request.Request(f"{self.url}/metrics")
        asked.add_header("Authorization", f"Bearer {token}")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as answer:
            return answer.read().decode()

    def close(self):
        self._running.close()


def leader_of(replicas):
    def only_leader():
        leaders = [one for one in replicas if one.leads]
        return len(leaders) == 1 and leaders[0]

    return wait_for(only_leader, "one leader")


def miss_a_sync(site):
    """Have the next leader find that a scheduled sync is overdue."""
    with open_store(site.settings, "write") as store:
        store.ledger.note_clean_sync(now_ms() - 800 * DAY_MS)


def lock_holders(site, name):
    """Return the backends that hold one of the site's advisory locks."""
    rows = site.cluster.run(
        "SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database"
        " WHERE datname = current_database() AND locktype = 'advisory' AND granted"
        f" AND CAST(classid AS bigint) << 32 | CAST(objid AS bigint) = {lock_key(name)}",
        site.database,
    )
    return [pid for (pid,) in rows]


def end_lock(site, name):
    (backend,) = lock_holders(site, name)
    site.cluster.run(f"SELECT pg_terminate_backend({backend}, 30000)")
