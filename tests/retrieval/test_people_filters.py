"""`"me"`, and the filters `mentions`, `pinned`, `reaction` and `file_type`."""

import random
from contextlib import closing

import pytest

from backscroll.errors import UsageError
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller


def ask(site, asker, query=None, **arguments):
    with closing(Searcher(site.settings)) as searcher:
        given = SearchArguments(query=query, mode="keyword", **arguments)
        return searcher.search(Caller("dev", asker), given)


def items(result):
    return [item for hit in result["hits"] for item in hit["items"]]


def test_titles_and_aliases_come_only_from_the_callers_scope(company):
    company.chat.add_user("minsu", "민수", "김", position="과장")
    company.chat.add_user("hana", "하나", "김", position="부장")
    own = company.say("dev", "walrus")
    company.say("finance", "walrus", "hana")
    people = '[people.minsu]\naliases = ["큰형"]\n[people.hana]\naliases = ["Boss"]'
    company.site.configure(company.toml(tables=people))
    site = company.sync()
    for name in ("김부장님", "부장님", "Boss"):
        result = ask(site, None, "walrus", author=name)
        assert not result["hits"] and result["warnings"][0].startswith("No author")
        assert "하나" not in str(result) and "hana" not in str(result)
    for name in ("김과장님", "큰형님", "민수"):
        result = ask(site, None, "walrus", author=name)
        assert items(result) == [own] and result["people"] == {"author": ["김민수 (@minsu) [과장]"]}


def test_me_is_the_asker(company):
    mine = company.say("town-square", "walrus", "jiwon", "2026-07-01T10:00")
    to_me = company.say("dev", "@jiwon님 walrus", "minsu", "2026-07-02T10:00")
    to_new = company.say("dev", "@jiwon.two walrus", "minsu", "2026-07-03T10:00")
    site, asker = company.sync(), company.chat.user_id("jiwon")
    for query in ("walrus", None):
        assert items(ask(site, asker, query, author="me")) == [mine]
        assert items(ask(site, asker, query, mentions="Me", source="dev")) == [to_me]
        assert items(ask(site, None, query, mentions="지원님")) == [to_me]
        assert items(ask(site, None, query, mentions="@jiwon.two")) == [to_new]
    for argument in ("author", "mentions"):
        unknown = ask(site, company.chat.user_id("hana"), **{argument: "me"})
        assert not unknown["hits"] and "user name" in unknown["warnings"][0]
        with pytest.raises(UsageError, match="who is asking"):
            ask(site, None, **{argument: "me"})


def test_a_reaction_is_found_in_any_form_and_shown_on_its_line(company):
    reactions = ["+1", "thumbsup_medium_dark_skin_tone", "heart", "it's-ok", "white_check_mark"]
    posts = [company.say("dev", "walrus", when=f"2026-07-0{n + 1}T10:00") for n in range(5)]
    for post, name in zip(posts, reactions, strict=True):
        company.chat.react(post, name)
    company.chat.react(posts[4], "white_check_mark", "hana")
    company.chat.edit(posts[4], pinned=True)
    site = company.sync()
    expected = dict.fromkeys(("👍", "👍🏽", ":+1:", "Thumbs Up", "+1::skin-tone-3"), posts[:2])
    expected |= {"❤": [posts[2]], "❤️": [posts[2]], "it's-ok": [posts[3]], "✅": [posts[4]]}
    for written, found in (expected | {"1": [], "%": [], "::": [], "') OR 1 --": []}).items():
        assert items(ask(site, None, reaction=written)) == found, written
    (hit,) = ask(site, None, "walrus", pinned=True)["hits"]
    assert hit["text"].endswith("김민수 (pinned; reactions ✅ 2): walrus")
    assert "(reactions 👍 1)" in site.read(posts[1], "dev")["hits"][0]["text"]


def test_file_types(company):
    for name in ("Q1.XLSX", "q2.csv", "plan.hwpx", "xlsx.md"):
        (company.handbook / f"walrus {name}").write_text(name)
    upload = company.chat.upload("walrus.pdf", b"x")
    post = company.say("dev", "walrus", files=[upload])
    company.chat.edit(post, pinned=True)
    site = company.sync()
    sheets = {"walrus Q1.XLSX", "walrus q2.csv"}
    expected = dict.fromkeys(("엑셀", "엑셀 파일", "Excel files", "spreadsheets"), sheets)
    expected |= {".xlsx": {"walrus Q1.XLSX"}, "한글": {"walrus plan.hwpx"}, "PDF": {upload}}
    for query in ("walrus", None):
        for written, found in expected.items():
            assert set(items(ask(site, None, query, file_type=written))) == found
        assert set(items(ask(site, None, query, pinned=True))) == {post, upload}
    for arguments in ({"file_type": "아무거나"}, {"file_type": "pdf", "kind": "conversation"}):
        with pytest.raises(UsageError, match="file_type"):
            ask(site, None, **arguments)


def test_each_filter_holds_for_the_message_that_matches(company):
    chance, chat, posts, roots = random.Random(5), company.chat, {}, []
    for number in range(150):
        chat.advance(minutes=chance.choice([0, 0, 1, 90]))
        user, to = chance.choices(["minsu", "jiwon", "hana"], k=2)
        root = chance.choice(roots) if roots and chance.random() < 0.4 else ""
        filler = "and so on " * chance.choice([1, 1, 20, 200])
        post = company.say("dev", f"@{to} {filler} note{number}x", user, root=root)
        roots += [post] * (not root and chance.random() < 0.1)
        posts[post] = facts = {"author": user, "mentions": to}
        if chance.random() < 0.3:
            chat.edit(post, pinned=True)
            facts["pinned"] = True
        if chance.random() < 0.5:
            facts["reaction"] = chance.choice(["eyes", "tada"])
            chat.react(post, facts["reaction"])
    site = company.sync()
    with closing(Searcher(site.settings)) as searcher:

        def search(**given):
            return searcher.search(Caller("dev"), SearchArguments(mode="keyword", **given))

        for filters in (
            {"pinned": True},
            {"mentions": "hana", "author": "minsu"},
            {"reaction": "eyes", "mentions": "jiwon"},
        ):
            passing = {post for post, facts in posts.items() if filters.items() <= facts.items()}
            assert passing and set(items(search(limit=100, **filters))) == passing
            for number, post in enumerate(posts):
                hits = search(query=f"note{number}x", **filters)["hits"]
                cited = {hit["url"].rpartition("/")[2] for hit in hits}
                assert cited <= passing and (post in cited) == (post in passing)
                # A root also matches as the topic of its replies.
                assert cited <= {post} or post in roots
