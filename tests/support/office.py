"""Two fictional departments on a test Mattermost and embedder, for the tests of sync itself."""

import json

import pytest

from backscroll.sync.forgetting import forget
from tests.support.contents import problems
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.mattermost_state import DAY_MS
from tests.support.slack_exports import jsonl

DEV, SALES = "mattermost:acme/dev", "mattermost:acme/sales"


class Office:
    def __init__(self, deploy, chat, embedder):
        self.chat, self.embedder = chat, embedder
        self.dev, self.sales = chat.add_channel("acme/dev"), chat.add_channel("acme/sales")
        self.site = deploy("", env=chat.env | {"HOOK_URL": f"{chat.url}/hooks/fake"})
        self.configure()

    def configure(self, top="", *, embedding=None, **departments):
        """A department is its list of sources, or its whole table."""
        toml = f"{top}\n{self.embedder.table(**embedding or {})}{self.chat.connection(retries=0)}"
        for name, table in (departments or {"dev": [DEV], "sales": [SALES]}).items():
            toml += f"[departments.{name}]\n"
            for key, value in (table if isinstance(table, dict) else {"sources": table}).items():
                toml += f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        self.site.configure(toml)

    def say(self, text, user="mina", *, to=None, uploads=None, **options):
        """Post after a pause, so that it is a chunk by itself."""
        self.chat.advance(minutes=120)
        files = [self.chat.upload(*named) for named in (uploads or {}).items()]
        return self.chat.post(to or self.dev, text, user, files=files, **options)

    def load(self, texts, *, apart_ms=7_200_000, to=None):
        start_ms = self.chat.now_ms - 30 * DAY_MS - len(texts) * apart_ms
        rows = [(start_ms + n * apart_ms, "mina", text) for n, text in enumerate(texts)]
        return self.chat.load(to or self.dev, rows)

    def export(self, *old_texts):
        """The dev channel's top-level posts as an export, after some that only it has."""
        chat = self.chat
        rows = [(1000 + n, "joon", text) for n, text in enumerate(old_texts)]
        for post in chat.channel(self.dev).timeline:
            rows.append((post.create_at, chat.users[post.user_id]["username"], post.message))
        name = chat.channel(self.dev).name
        place = {"team": "acme", "channel": name}
        entries = [
            {"type": "version", "version": 1},
            {"type": "channel", "channel": {"team": "acme", "name": name, "type": "O"}},
            *(
                {"type": "post", "post": place | {"create_at": at, "user": by, "message": text}}
                for at, by, text in rows
            ),
        ]
        path = self.site.root / "export.jsonl"
        path.write_text(jsonl(entries), encoding="utf-8")
        return path

    def run(self, **options):
        """A night's sync. The servers' `requests` and `texts` are then that sync's alone."""
        self.chat.advance(days=1)
        self.chat.requests.clear()
        self.embedder.texts.clear()
        return self.site.sync(**options)

    def sync(self, **options):
        """The same, but it must succeed and leave a sound index."""
        report = self.run(**options)
        assert report.ok, report.failures
        assert not problems(self.site)
        return report

    def forget(self, name, kind=None, *, confirmed=True):
        outcome = forget(self.site.settings, kind, name, department=None, confirmed=confirmed)
        assert outcome.report.ok, outcome.report.failures
        return outcome

    def texts(self, department="dev"):
        return sorted(self.site.messages(department).values())

    def found(self, query, department="dev"):
        return self.site.found(query, department, mode="keyword")

    def status(self, department="dev"):
        return self.site.status()["departments"][department]

    def files_on_disk(self):
        """Each data file's bytes. A log's index is shared memory, which reading changes."""
        held = self.site.stored_bytes().items()
        return {name: content for name, content in held if content and not name.endswith("-shm")}


@pytest.fixture
def office(deploy):
    with MattermostServer() as chat, EmbeddingServer() as embedder:
        yield Office(deploy, chat, embedder)
