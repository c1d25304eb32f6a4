"""A fictional site with something in every table, and a database to move it to."""

import copy
import random
from contextlib import ExitStack, closing

from backscroll.index.audit import Call
from backscroll.index.copying import DEPARTMENT_TABLES, LEDGER_TABLES
from backscroll.index.opening import open_store, storage_of
from backscroll.sync.forgetting import forget, lift
from backscroll.sync.transferring import transfer
from tests.support.deployment import POSTGRES_LINE
from tests.support.drive import DriveServer
from tests.support.drive_sharing import GeneratedSharing
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.postgres import shared_cluster

TOKEN = "fake-dev-token-0123456789"
AWKWARD = "tab\there \\N back\\slash \\. 'quoted' 견적서 😀\nsecond line"


def without_postgres(site):
    """The same folder, under a second configuration that has no [postgres]."""
    files = copy.copy(site)
    files.cluster, files.config = None, site.root / "files.toml"
    files.configure(site.config.read_text().replace(POSTGRES_LINE, ""))
    return files


class Move:
    """`files` and `database` are one site, configured without [postgres] and with it."""

    def __init__(self, deploy, cluster=None):
        self.servers = ExitStack()
        self.chat, self.drive, self.embedder = map(
            self.servers.enter_context, (MattermostServer(), DriveServer(), EmbeddingServer())
        )
        self.chat.add_channel("acme/dev")
        self.chat.add_channel("acme/old")
        self.chat.add_channel("acme/gone")
        emails = [f"person{number}@example.com" for number in range(6)]
        sharing = GeneratedSharing(
            self.drive, emails, random.Random(1), files=8, text="budget {}".format
        )
        place = {"cluster": shared_cluster()}
        if cluster:
            place = {"cluster": cluster, "database": cluster.new_database()}
        site = self.database = deploy("", self.chat.env | {"DEV_TOKEN": TOKEN}, **place)
        key = self.drive.write_key(site.root / "key.json")
        self.toml = (
            f"{self.embedder.toml}{self.chat.connection(retries=0)}"
            f"{self.drive.connection(key, groups_subject=GeneratedSharing.ADMIN)}"
            '[departments.dev]\ntoken_env = "DEV_TOKEN"\n'
            'sources = ["mattermost:acme/dev", "mattermost:acme/gone"]\n'
            f'[departments."자료"]\naccess = "person"\nsources = ["drive:{sharing.root}"]\n'
        )
        self.configure(self.toml)

    def configure(self, toml):
        self.database.configure(toml)
        self.files = without_postgres(self.database)

    def say(self, text, channel="acme/dev", **options):
        self.chat.advance(minutes=180)
        return self.chat.post(channel, text, **options)

    def fill(self, site):
        """`site` is `files` or `database`. It ends with a department that is not configured."""
        root = self.say("배포는 목요일에 합니다")
        self.chat.reply(root, AWKWARD)
        self.chat.react(root)
        self.chat.edit(root, pinned=True)
        self.say("The plan", files=[self.chat.upload("plan.txt", b"walrus migration plan")])
        self.say("heron", "acme/old")
        deleted, forgotten, lifted = map(self.say, ("ibex", "quokka", "lemur"))
        self.configure(self.toml + '[departments.old]\nsources = ["mattermost:acme/old"]\n')
        assert site.sync().ok
        self.configure(self.toml)
        self.chat.delete(deleted)
        self.chat.leave("acme/gone")
        self.chat.make_private("acme/gone")
        self.chat.advance(minutes=180)
        site.sync()
        self.forget(site, forgotten)
        lift(site.settings, self.forget(site, lifted))  # its id must not be given out again
        site.sync()
        for number in range(3):
            log_call(site, number)
        with (record := storage_of(site.settings).key_values("erp")).lock("ecount.lock", 1):
            record.put("ecount.json", '{"failures": 2}')

    def forget(self, site, item):
        return forget(site.settings, "item", item, department=None, confirmed=True).rule_id

    def transfer(self, **options):
        return transfer(self.database.settings, **options)

    def close(self):
        self.servers.close()


def log_call(site, number):
    call = Call(1_780_000_000_000 + number, "dev", "mina", None, "rag_search", "ok", {}, ["m:1"])
    with closing(storage_of(site.settings).audit_for_logging(None)) as log:
        log.add(call._replace(arguments={"query": f"{AWKWARD} {number}"}, unlisted=number == 1))


def everything(site):
    """Each table's rows with their keys, and the vectors, terms, tokens and calls."""
    held = {"erp": storage_of(site.settings).key_values("erp").all()}
    with open_store(site.settings, "read") as store, closing(store.audit()) as log:
        ledger = store.ledger
        held["calls"] = log.recent(None, 10**6)
        held["ledger"] = ledger.last_sync_ms, ledger.last_notice, ledger.first_ids()
        held |= {table: _rows(ledger.database, table) for table in LEDGER_TABLES}
        for name in store.departments():
            index = store.index(name)
            with index.snapshot():
                held |= {(name, table): _rows(index.database, table) for table in DEPARTMENT_TABLES}
                keys = index.database.column("SELECT id FROM embeddings ORDER BY id")
                held[name, "vectors"] = keys and index.vectors.get(keys).tobytes()
                held[name, "space"] = index.vectors.space
                held[name, "terms"] = {
                    term: sorted(ids.tolist()) for term, ids in index.terms.scan()
                }
            held[name, "tokens"] = ledger.tokens_by_month(name)
    return {key: value for key, value in held.items() if value}


def _rows(database, table):
    """By its own route, and not as a transfer reads them."""
    if hasattr(database, "schema"):
        sql = f"SELECT to_jsonb(t) - 'rowid' - 'signs' FROM {table} t"
        rows = database.column(sql + (" ORDER BY rowid" if table in _IN_ORDER else ""))
    else:
        names = database.column("SELECT name FROM pragma_table_info(?)", (table,))
        rows = [
            dict(zip(names, row, strict=True)) for row in database.rows(f"SELECT * FROM {table}")
        ]
    dropped = "vector" if table == "embeddings" else None
    plain = [
        sorted((k, int(v) if isinstance(v, bool) else v) for k, v in row.items() if k != dropped)
        for row in rows
    ]
    return plain if table in _IN_ORDER else sorted(plain, key=repr)


_IN_ORDER = ("failures", "sections")
