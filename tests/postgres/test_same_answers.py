"""One chat kept in both stores, whose answers must be the same to the character."""

import random
from contextlib import ExitStack, closing

import pytest

from backscroll.errors import BackscrollError, StorageError
from backscroll.index.opening import open_store
from backscroll.index.postgres.dialect import translate
from backscroll.index.postgres.term_index import BLOCK_CHUNKS
from backscroll.retrieval.arguments import CountArguments, ReadArguments, SearchArguments
from backscroll.retrieval.paging import make_cursor
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.contents import contents, differences, problems
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.postgres import shared_cluster

WORDS = [
    "견적을",
    "배포",
    "서버가",
    "장애",
    "할인율",
    "계약서",
    "redis",
    "timeout",
    "deploy",
    "KX-4410",
    "120만원",
    "it's",
    "50%",
    "a\\b",
]
PEOPLE = ("mina", "joon", "hana")
DEPARTMENTS = """
[departments.dev]
sources = ["mattermost:acme/dev"]
reads = ["영업"]
[departments."영업"]
sources = ["mattermost:acme/sales"]
"""
DEV = Caller("dev")


class Twins:
    def __init__(self, deploy, stack):
        chat = self.chat = stack.enter_context(MattermostServer())
        self.channels = [chat.add_channel("acme/dev"), chat.add_channel("acme/sales")]
        toml = stack.enter_context(EmbeddingServer()).toml + chat.connection() + DEPARTMENTS
        self.sites = [deploy(toml, chat.env), deploy(toml, chat.env, cluster=shared_cluster())]
        self.searchers = [stack.enter_context(closing(Searcher(s.settings))) for s in self.sites]

    def sync(self):
        self.chat.advance(days=1)
        for site in self.sites:
            assert site.sync().ok and not problems(site)
        for department in ("dev", "영업"):
            assert not differences(*(contents(site, department) for site in self.sites))

    def ask(self, method, arguments):
        answers = [getattr(one, method)(DEV, arguments) for one in self.searchers]
        first, second = ({**one, "now": 0, "synced_at": 0, "warnings": 0} for one in answers)
        assert first == second, arguments
        return first


@pytest.fixture
def twins(deploy):
    with ExitStack() as stack:
        yield Twins(deploy, stack)


def test_searches_reads_and_counts_agree_through_changes(twins):
    rng, chat, posts = random.Random(0), twins.chat, []

    def text():
        return " ".join([*rng.choices(WORDS, k=rng.randint(1, 6)), f"n{rng.randrange(400)}"])

    for count in (BLOCK_CHUNKS + 300, 20):
        for _ in range(count):
            chat.advance(minutes=rng.choice([1, 120, 120, 120]))
            files = [chat.upload("계획.txt", text())] if rng.random() < 0.005 else []
            channel = twins.channels[rng.random() < 0.1]
            posts.append(chat.post(channel, text(), rng.choice(PEOPLE), files=files))
        for post in rng.sample(posts, 10):
            chat.advance(minutes=1)
            chat.reply(post, f"@hana {text()}", rng.choice(PEOPLE))
            chat.react(post, "tada")
            chat.edit(post, text(), pinned=True)
        for _ in range(20):
            chat.delete(posts.pop(rng.randrange(len(posts))))
        twins.sync()
        filters = [{}, {"author": "joon"}, {"pinned": True}, {"reaction": "tada"}]
        for only in [*filters, {"mentions": "hana"}, {"kind": "document"}]:
            query = " ".join(rng.sample(WORDS, 2))
            for options in ({"mode": "keyword"}, {"mode": "keyword", "sort": "newest"}):
                twins.ask("search", SearchArguments(query=query, **only, **options))
            hits = twins.ask("search", SearchArguments(sort="newest", **only))["hits"]
            assert twins.ask("read", ReadArguments(ref=hits[0]["ref"]))["hits"]
            twins.ask("count", CountArguments(query=query.split()[0], by="author", **only))
        # Few enough chunks pass for both stores to compare every vector.
        assert twins.ask("search", SearchArguments(query=text(), source="sales"))["hits"]


def test_text_that_postgresql_cannot_hold_or_might_misread(twins):
    odd = "nul\0 '; --  $1 ?1 %s \\ {a,b} \ud7ff"
    chat = twins.chat
    chat.add_user("odd", odd, odd)
    post = chat.post(twins.channels[0], f"alpaca {odd}", "odd", files=[chat.upload(odd, odd)])
    chat.react(post, odd)
    twins.sync()
    assert twins.ask("search", SearchArguments(query=f"alpaca {odd}", mode="keyword"))["hits"]
    calls = [("search", {name: odd}) for name in ("author", "mentions", "reaction", "file_type")]
    calls += [("search", {"sort": "newest", "cursor": make_cursor(1, odd, odd)})]
    calls += [("search", {"sort": "newest", "cursor": make_cursor(1, odd)}), ("read", {"ref": odd})]
    for method, arguments in calls:
        try:
            twins.ask(
                method, {"search": SearchArguments, "read": ReadArguments}[method](**arguments)
            )
        except BackscrollError as error:
            assert not isinstance(error, StorageError), arguments
    chat.rename(twins.channels[0], "dev", odd)
    site = twins.sites[1]
    assert site.sync().ok and not problems(site) and post in site.found("alpaca", "dev")
    assert site.sync().embedded == 0


def test_a_statement_without_a_where_stays_in_its_department(twins):
    for channel, word in zip(twins.channels, ("alpaca", "badger"), strict=True):
        twins.chat.post(channel, word)
    twins.sync()
    with open_store(twins.sites[1].settings, "read") as store:
        for _ in range(3):  # they take turns on the pool's connections
            for department, word in (("dev", "alpaca"), ("영업", "badger")):
                assert store.index(department).database.column("SELECT text FROM messages") == [
                    word
                ]


def test_translating_leaves_quoted_text_alone():
    quoted = "'it''s ? offset CROSS JOIN +x LIKE'"
    sql = f"SELECT offset FROM t INDEXED BY i WHERE +a = ?2 AND b = ? AND c = {quoted} AND d = ?1"
    assert translate(sql) == (
        f'SELECT "offset" FROM t WHERE a = $2 AND b = $3 AND c = {quoted} AND d = $1'
    )
