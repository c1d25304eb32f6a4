import unicodedata

import pytest

from backscroll.errors import UsageError
from tests.support.embeddings import EmbeddingServer


@pytest.fixture
def posts(company):
    posts = {
        user: company.say("dev", "walrus", user, f"2026-07-1{day}T10:00")
        for day, user in enumerate(("minsu", "jiwon", "hana"))
    }
    company.sync()
    return posts


@pytest.mark.parametrize(
    "name",
    [
        *("minsu", "@MinSu", "김민수", "김 민수", "max", "민수", "민수님", "민수 씨"),
        *("김민수 과장님", "김민수과장", unicodedata.normalize("NFD", "김민수")),
    ],
)
def test_an_author_is_found_by_any_name(company, posts, name):
    result = company.site.search("walrus", "dev", author=name, mode="keyword")
    assert [hit["items"] for hit in result["hits"]] == [[posts["minsu"]]]
    assert result["warnings"] == []


def test_an_ambiguous_or_unknown_author_gets_candidates(company, posts):
    several = company.site.search("walrus", "dev", author="김 과장님", mode="keyword")
    assert {hit["items"][0] for hit in several["hits"]} == {posts["minsu"], posts["hana"]}
    assert "김민수 (@minsu)" in several["warnings"][0] and "김하나" in several["warnings"][0]
    nobody = company.site.search("walrus", "dev", author="jiwan", mode="keyword")
    assert nobody["hits"] == [] and "이지원 (@jiwon)" in nobody["warnings"][0]


def test_after_is_inclusive_and_before_exclusive_at_local_midnight(company):
    times = (
        "2026-07-14T23:59:59.999",
        "2026-07-15T00:00",
        "2026-07-15T23:59:59.999",
        "2026-07-16T00:00",
    )
    posts = [company.say("dev", "walrus", when=when) for when in times]
    site = company.sync()
    for query in ("walrus", None):
        assert set(site.found(query, "dev", after="2026-07-15", before="2026-07-16")) == set(
            posts[1:3]
        )
        assert site.found(query, "dev", before="2026-07-14T15:00Z") == posts[:1]


def test_date_and_author_must_hold_for_the_same_message(company):
    root = company.say("dev", "walrus plan", "minsu", "2026-01-05T10:00")
    reply = company.say("dev", "walrus done", "jiwon", "2026-03-05T10:00", root=root)
    site = company.sync()
    assert site.found("walrus", "dev", author="minsu", after="2026-02-01") == []
    assert site.found("walrus", "dev", author="jiwon", after="2026-02-01") == [reply]
    assert site.found("walrus", "dev", after="2026-02-01", before="2026-03-01") == []


def test_filters_apply_before_the_top_hits_are_chosen(company):
    start_ms = company.chat.now_ms - 3000 * 7_200_000
    rows = ((start_ms + n * 7_200_000, "minsu", "walrus walrus") for n in range(1500))
    company.chat.load(company.channels["dev"], rows)
    faint = company.say(
        "town-square", "a walrus " + "and other words " * 20, "jiwon", "2020-02-02T10:00"
    )
    (company.handbook / "zoo.md").write_text("a walrus " + "and other words " * 20)
    site = company.sync()
    for narrow in ({"author": "jiwon"}, {"before": "2021-01-01"}, {"source": "town-square"}):
        assert site.found("walrus", "dev", limit=1, **narrow) == [faint]
    assert site.found("walrus", "dev", limit=1, kind="document") == ["zoo.md"]


def test_a_source_is_named_in_any_form(company, posts):
    company.say("town-square", "walrus")
    site = company.sync()
    url = f"{company.chat.url}/acme/channels/dev"
    for source in (
        "mattermost:acme/dev",
        "acme/dev",
        "#DEV",
        "acme/d*",
        company.channels["dev"],
        url,
    ):
        assert set(site.found("walrus", "dev", source=source)) == set(posts.values())


def test_newest_first(company, posts):
    assert company.site.found("walrus", "dev", sort="newest") == list(posts.values())[::-1]


def test_a_bots_answer_is_read_but_ranks_only_when_asked_for(company):
    question = company.say("dev", "what is the price?")
    answer = company.say("dev", "The walrus price is wrong", "backscroll", root=question)
    site = company.sync()
    assert site.found("walrus", "dev") == []
    assert site.found("walrus", "dev", author="backscroll") == [answer]
    assert "backscroll (bot answer): The walrus" in site.read(question, "dev")["hits"][0]["text"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"after": "last week"}, "`after` is not a date"),
        ({"before": "01/02/2026"}, "`before` is not a date"),
        ({"after": "2026-07-15", "before": "2026-07-15"}, "exclusive"),
        ({"cursor": "nonsense"}, "cursor"),
        ({"cursor": "Wy0xXQ"}, "cursor"),
    ],
)
def test_a_bad_filter_is_explained(company, posts, arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        company.site.search("walrus", "dev", **arguments)


def test_a_channel_may_have_the_name_of_its_connection(company, posts):
    toml = company.toml().replace('"mattermost:', '"dev:')
    company.site.configure(toml.replace(".mattermost]", '.dev]\ntype = "mattermost"'))
    assert set(company.sync().found("walrus", "dev", source="dev")) == set(posts.values())


def test_a_pattern_of_many_stars_is_matched_without_backtracking(company, posts):
    assert company.site.found("walrus", "dev", source="*" * 400 + "x") == []
    assert len(company.site.found("walrus", "dev", source="**e*e**v**")) == 3


def test_a_blank_filter_counts_as_left_out(company, posts):
    blanks = dict.fromkeys(("source", "author", "after", "before"), " ")
    result = company.site.search("walrus", "dev", mode="keyword", **blanks)
    assert (len(result["hits"]), result["warnings"]) == (3, [])


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_with_an_author_the_match_and_the_link_are_theirs(company, mode):
    own = []
    for day in range(1, 29):  # each day is one chunk, in which both speak
        first = f"2026-03-{day:02}T10:00"
        company.say("dev", "invoice rounding, invoice rounding is broken", "jiwon", first)
        text = (
            "I saw the invoice too" if day % 10 == 0 else "okay, thanks, and see you at lunch" * 3
        )
        post = company.say("dev", text, "minsu", f"{first}:30")
        own += [post] if day % 10 == 0 else []
    with EmbeddingServer() as embedder:
        company.site.configure(company.toml(tables=embedder.toml))
        hits = company.sync().search("invoice rounding", "dev", author="minsu", mode=mode)["hits"]
    assert sorted(hit["url"].rpartition("/")[2] for hit in hits) == sorted(own)
