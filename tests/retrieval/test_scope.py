import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from backscroll.errors import NotFound
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.sync.forgetting import forget
from tests.support.company import DEPARTMENTS


@pytest.fixture
def posts(company):
    posts = {name: company.say(name, f"walrus in {name}") for name in company.channels}
    company.sync()
    return posts


@pytest.mark.parametrize(
    ("department", "channels"),
    [
        ("dev", {"dev", "town-square"}),
        ("sales", {"sales", "dev"}),  # `reads` is not transitive
        ("finance", {"finance"}),
        ("company", {"town-square"}),
    ],
)
def test_a_department_finds_its_own_and_what_it_reads(company, posts, department, channels):
    expected = {posts[name] for name in channels}
    assert set(company.site.found("walrus", department)) == expected
    assert (
        set(company.site.found(None, department, after="2001-01-01", kind="conversation"))
        == expected
    )


def test_no_argument_widens_the_scope(company, posts):
    for source in ("mattermost:acme/finance", "acme/*e", "finance", company.channels["finance"]):
        assert posts["finance"] not in company.site.found("walrus", "dev", source=source)


def test_a_forbidden_ref_looks_like_a_removed_one(company, posts):
    site = company.site
    (hit,) = site.search("walrus", "finance")["hits"]
    messages = set()
    for ref in (hit["ref"], hit["url"], posts["finance"]):
        assert site.read(ref, "finance")["hits"][0]["items"] == [posts["finance"]]
        with pytest.raises(NotFound) as forbidden:
            site.read(ref, "sales")
        messages.add(str(forbidden.value))
    company.chat.delete(posts["finance"])
    with pytest.raises(NotFound) as removed:
        company.sync().read(hit["ref"], "finance")
    assert messages == {str(removed.value)}


def test_a_restricted_source_is_open_only_inside_its_channel(company, posts):
    site, board = company.site, company.channels["board"]
    inside = site.search("walrus board", "finance", channel=board)["hits"][0]
    assert inside["items"] == [posts["board"]]
    assert site.read(inside["ref"], "finance", channel=board)["hits"]
    for channel in (None, "", company.channels["finance"]):
        assert site.found("walrus", "finance", channel=channel) == [posts["finance"]]
        with pytest.raises(NotFound):
            site.read(inside["ref"], "finance", channel=channel)
    assert posts["board"] not in site.found("walrus", "dev", channel=board)


def test_a_restricted_source_shows_in_no_warning(company, posts):
    company.say("board", "secret", "chairperson")
    site = company.sync()
    site.configure(company.toml("stale_after_hours = 1e-9"))
    results = [
        site.search("walrus", "finance"),
        site.search("walrus", "finance", source="nowhere"),
        site.search("walrus", "finance", author="chairpersen"),
    ]
    assert "Stale" in str(results[0]) and "acme/finance" in str(results[1]["warnings"])
    assert "board" not in json.dumps(results) and "chairperson" not in json.dumps(results)


def test_a_source_taken_out_or_restricted_is_unsearchable_before_any_sync(company, posts):
    site = company.site
    site.configure(company.toml(departments=DEPARTMENTS.replace('["mattermost:acme/dev"]', "[]")))
    assert site.found("walrus", "dev") == [posts["town-square"]]
    restricted = DEPARTMENTS.replace(
        'sources = ["mattermost:acme/dev"]', 'restricted = ["mattermost:acme/d*"]'
    )
    site.configure(company.toml(departments=restricted))
    assert site.found("walrus", "dev") == [posts["town-square"]]
    assert posts["dev"] in site.found("walrus", "dev", channel=company.channels["dev"])


def test_a_named_source_wins_over_a_pattern_at_once(company):
    secret = company.say("finance", "walrus")
    everything = '[departments.all]\nsources = ["mattermost:acme/*"]\n'
    company.site.configure(company.toml(departments=everything))
    assert company.sync().found("walrus", "all") == [secret]
    named = '[departments.money]\nsources = ["mattermost:acme/finance"]\n'
    company.site.configure(company.toml(departments=everything + named))
    assert company.site.found("walrus", "all") == []
    assert company.sync().found("walrus", "money") == [secret]


def test_a_search_before_any_sync_says_so_and_writes_nothing(company):
    result = company.site.search("walrus", "dev")
    assert (result["hits"], result["synced_at"]) == ([], None)
    assert any("Not yet read in full: mattermost:acme/dev" in line for line in result["warnings"])
    assert not company.site.data.exists()


def test_a_file_that_a_writer_is_still_making_is_neither_waited_for_nor_missed(company):
    site = company.site
    site.data.mkdir()
    (site.data / "dev.db").touch()
    post, arguments = company.say("dev", "walrus"), SearchArguments(query="walrus")
    with closing(Searcher(site.settings)) as searcher:
        assert searcher.search(Caller("dev"), arguments)["hits"] == []
        assert (site.data / "dev.db").stat().st_size == 0
        company.sync()
        assert searcher.search(Caller("dev"), arguments)["hits"][0]["items"] == [post]


def second_connection(company):
    table = company.chat.connection(url=f"{company.chat.url}/", type="mattermost")
    return table.replace(".mattermost]", ".second]")


@pytest.mark.parametrize(
    ("sources", "restricted"),
    [
        ("mattermost:acme/hr-pay", "mattermost:acme/hr-*"),  # private, so no pattern reads it
        ("mattermost:acme/hr-pay", "mattermost:인사"),  # a display name that fits two channels
        ("mattermost:acme/hr-pay", "second:acme/hr-pay"),
        ("mattermost:acme/hr-pay", "mattermost:Acme/~HR-pay"),
    ],
)
def test_whatever_a_restricted_entry_may_mean_is_closed(company, sources, restricted):
    channel = company.chat.add_channel("acme/hr-pay", "인사", private=True)
    company.chat.add_channel("acme/hr-news", "인사")
    post, site = company.chat.post(channel, "walrus"), company.site
    second = second_connection(company)
    owned = f'[departments.hr]\nsources = ["{sources}", "mattermost:acme/hr-news"]\n'
    site.configure(company.toml(tables=second, departments=owned))
    assert company.sync().found("walrus", "hr") == [post]
    site.configure(company.toml("", second, f'{owned}restricted = ["{restricted}"]'))
    for _ in ("before a sync", "and after one"):
        assert "pay" not in json.dumps(site.search("walrus", "hr", source="nowhere"))
        assert site.found("walrus", "hr") == []
        assert site.found("walrus", "hr", channel=channel) == [post]
        site.sync()


def test_a_new_channel_with_a_restricted_name_is_not_opened_by_a_pattern(company):
    everything = '[departments.all]\nsources = ["mattermost:acme/*"]\n'
    company.site.configure(company.toml(departments=DEPARTMENTS + everything))
    company.sync()
    company.chat.rename("acme/board", "board-2025")
    company.chat.post(company.chat.add_channel("acme/board"), "walrus")
    assert company.sync().found("walrus", "all") == []


def test_a_name_wins_at_once_over_a_pattern_on_another_connection_to_the_server(company):
    secret, site = company.say("finance", "walrus"), company.site
    second = second_connection(company)
    everything = '[departments.all]\nsources = ["mattermost:acme/*"]\n'
    site.configure(company.toml("", second, everything))
    assert company.sync().found("walrus", "all") == [secret]
    named = '[departments.money]\nsources = ["second:acme/finance"]\n'
    site.configure(company.toml("", second, everything + named))
    assert site.found("walrus", "all") == []
    assert company.sync().found("walrus", "money") == [secret]


def test_an_unread_source_is_not_named_if_it_is_restricted_in_any_spelling(company):
    table = """
        [departments.hr]
        sources = ["mattermost:acme/board", "mattermost:acme/dev"]
        restricted = ["mattermost:acme/b*", "slack:#pay", "slack:https://a.example/archives/C1"]"""
    company.site.configure(company.toml(departments=table))
    warnings = company.site.search("walrus", "hr", mode="keyword")["warnings"]
    assert warnings == ["Not yet read in full: mattermost:acme/dev."]


def test_a_forgotten_source_that_is_still_configured_causes_no_warning(company, posts):
    site = company.site
    for source in ("mattermost:acme/dev", "folder:handbook"):
        forget(site.settings, "source", source, department=None, confirmed=True)
    for _ in ("before a sync", "and after one"):
        result = site.search("walrus", "dev", mode="keyword")
        assert (len(result["hits"]), result["warnings"]) == (1, [])
        site.sync()


def test_what_a_rule_forgets_is_hidden_before_a_writer_erases_it(company, monkeypatch):
    root = company.say("dev", "walrus merger", "hana", "2026-03-01T10:00")
    for number in range(3):  # long enough for chunks that only quote the root
        company.say("dev", "reply " * 200, "minsu", f"2026-03-01T10:0{number + 1}", root=root)
    beside = company.say("dev", "lunch", "minsu", "2026-03-03T10:00")
    said = company.say("dev", "walrus again", "hana", "2026-03-03T10:01")
    kept = company.say("dev", "walrus elsewhere", "minsu", "2026-03-05T10:00")
    site = company.sync()
    with closing(Searcher(site.settings)) as searcher:

        def search(**arguments):
            return searcher.search(Caller("dev"), SearchArguments(**arguments))

        assert "merger" in json.dumps(search(query="reply"))
        monkeypatch.setattr("backscroll.sync.forgetting.settle", lambda *_, **__: None)
        forget(site.settings, "author", "hana", department=None, confirmed=True)
        assert said in site.messages("dev")
        assert [hit["items"] for hit in search(query="walrus")["hits"]] == [[kept]]
        assert "하나" not in json.dumps(search(author="hanna"), ensure_ascii=False)
        results = [search(query="reply"), search(after="2026-01-01"), site.read(beside, "dev")]
        for secret in ("merger", "again", said):
            assert secret not in json.dumps(results)
        with pytest.raises(NotFound):
            site.read(said, "dev")


def test_a_call_in_progress_holds_up_no_other_department(company, posts):
    with (
        closing(Searcher(company.site.settings)) as searcher,
        ThreadPoolExecutor(1) as other,
        searcher.view(Caller("dev")) as view,
    ):
        view.scoped_index()
        arguments = SearchArguments(query="walrus")
        for department in ("sales", "company"):  # which share files with `dev`
            assert other.submit(searcher.search, Caller(department), arguments).result(30)["hits"]


@pytest.mark.parametrize(
    ("query", "hidden", "shown"),
    [("레디스", "레디스", "Redis"), ("docker", "docker", "도커"),
     ("ㄴㄹㅁㅅ", "나라무쇠", "누리물산"),
     ("kuber", " ".join(f"kuber{n}" for n in range(20)), "kubernetes")],
)  # fmt: skip
def test_what_is_outside_the_scope_changes_no_spelling(company, query, hidden, shown):
    company.say("finance", shown)
    before = company.sync().search(query, "finance")
    company.say("board", hidden)
    after = company.sync().search(query, "finance")
    assert before["hits"] == after["hits"] != [] and before["warnings"] == after["warnings"]
