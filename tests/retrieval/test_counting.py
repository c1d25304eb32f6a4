"""Counts, against counting by brute force."""

import random
import re
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from backscroll.index.items import SPANS_AT_ONCE
from backscroll.retrieval.arguments import CountArguments
from backscroll.retrieval.counting import HELD_ITEMS
from backscroll.retrieval.searcher import Searcher
from backscroll.retrieval.words import holds_all, query_words
from backscroll.scope.access import Caller
from backscroll.sync.forgetting import forget
from benchmarks.chat import chat_log
from tests.support.company import SEOUL, at
from tests.support.shared import needs_shared_data
from tests.support.slack_exports import jsonl, said, slack_files, write_zip


def count(site, query=None, department="dev", channel=None, **arguments):
    with closing(Searcher(site.settings)) as searcher:
        caller = Caller(department, channel=channel)
        return searcher.count(caller, CountArguments(query=query, **arguments))


def groups(result):
    return {group["key"]: group["count"] for group in result["groups"]}


def keys_of(time_ms, author, zone):
    day = datetime.fromtimestamp(time_ms // 1000, zone).date()
    monday = day - timedelta(days=day.isoweekday() - 1)
    return {"author": author, "day": str(day), "week": str(monday), "month": f"{day:%Y-%m}"}


def imported(deploy, rows, timezone):
    """A site with one channel of these times, authors and texts."""
    site = deploy(f'timezone = "{timezone}"\n[departments.dev]\nsources = ["mattermost:acme/dev"]')
    place = {"team": "acme", "channel": "dev"}
    posts = [place | {"create_at": ms, "user": by, "message": text} for ms, by, text in rows]
    entries = [{"type": "version", "version": 1}, *({"type": "post", "post": one} for one in posts)]
    (export := site.root / "export.jsonl").write_text(jsonl(entries), encoding="utf-8")
    assert site.import_(export).ok
    return site


# Each word, with forms that hold it. A channel, a month and an author are named so too.
FORMS = {
    "deploy": ["deploy", "Deployed", "re-deploying,", "ｄｅｐｌｏｙ", "déploy", "autoDeploy"],
    "policy": ["policy", "Policies", "policy's"],
    "배포": ["배포를", "배포", "운영배포가"],
    "주차등록": ["주차 등록", "주차등록은"],
    "120만원": ["120만원", "1,200,000원"],
    "oreilly": ["O'Reilly", "oreilly", "o’reilly's"],
    "someone": ["someone", "SOMEONE", "some-one", "x.some_one", "'someone'", "ſomeone"],
    "dev": ["dev"],
    "july": ["July"],
    "hana": ["hana"],
}
OTHERS = [
    "deployx",
    "handsomeone",
    "some one",
    "som'one",
    "police",
    "device",
    "1,200원",
    "주차",
    "lunch",
    "and so on; " * 150,
]


def test_counts_equal_brute_force_on_a_seeded_history(company):
    chance, chat, posts, roots = random.Random(14), company.chat, [], {"dev": [], "town-square": []}
    time_ms = at("2026-06-20T23:00")
    for _ in range(400):
        time_ms += chance.choice([0, 1, 60_000, 7_200_000, 40_000_000])
        held = set(chance.sample(sorted(FORMS), chance.randrange(4)))
        pieces = [chance.choice(FORMS[word]) for word in sorted(held)] * chance.randint(1, 2)
        pieces += chance.sample(OTHERS, 2)
        chance.shuffle(pieces)
        channel, user = chance.choice(sorted(roots)), chance.choice(["minsu", "hana", "backscroll"])
        root = chance.choice(roots[channel]) if roots[channel] and chance.random() < 0.4 else ""
        post = chat.post(company.channels[channel], "; ".join(pieces), user, at=time_ms, root=root)
        roots[channel] += [post] * (not root and chance.random() < 0.15)
        if pinned := chance.random() < 0.2:
            chat.edit(post, pinned=True)
        keys = keys_of(time_ms, user, SEOUL) | {"source": f"mattermost:acme/{channel}"}
        posts.append((post, held, keys | {"pinned": pinned}))
    company.say("finance", "deploy 배포")
    selections = [
        ({}, lambda keys: keys["author"] != "backscroll"),
        ({"author": "backscroll"}, lambda keys: keys["author"] == "backscroll"),
        ({"pinned": True}, lambda keys: keys["pinned"]),
        (
            {"author": "하나", "after": "2026-07-01", "before": "2026-07-20"},
            lambda keys: keys["author"] == "hana" and "2026-07-01" <= keys["day"] < "2026-07-20",
        ),
    ]
    with closing(Searcher(company.sync().settings)) as searcher:
        for query in ["", *FORMS, "배포 policy", "deploy 120만원 hana"]:
            for filters, passes in selections:
                found = [one for one in posts if set(query.split()) <= one[1] and passes(one[2])]
                for by in ("author", "source", "day", "week", "month"):
                    given = CountArguments(query=query, by=by, kind="conversation", **filters)
                    result = searcher.count(Caller("dev"), given)
                    assert result["total"] == len(found), (query, filters)
                    assert groups(result) == Counter(keys[by] for _, _, keys in found)
                    cited = {
                        (ref.rpartition("-")[2], group["key"])
                        for group in result["groups"]
                        for ref in group["refs"]
                    }
                    assert cited <= {(post, keys[by]) for post, _, keys in found}


@needs_shared_data
@pytest.mark.sqlite_only  # for time
def test_counts_equal_brute_force_on_real_logs(deploy):
    log = [*chat_log("duraspace")[:3000], *chat_log("ubuntu")[-3000:]]
    site, zone = imported(deploy, log, "America/St_Johns"), ZoneInfo("America/St_Johns")
    # For these two, the expected count owes nothing to the analyser.
    tests = {
        word: re.compile(rf"(?i)(?<![a-z0-9]){word}s?(?![a-z0-9])").search
        for word in ("sudo", "jira")
    }
    for query in ("install", "dspace release", "ubuntu", "user0002", "1.6", "apt-get", "tried"):
        tests[query] = lambda text, words=query_words(query): holds_all(text, words)  # noqa: B008
    for query, holds in tests.items():
        found = [keys_of(one.time_ms, one.author, zone) for one in log if holds(one.text)]
        for by in ("author", "day"):
            result = count(site, query, by=by)
            assert result["total"] == len(found) > 0, query
            assert groups(result) == Counter(keys[by] for keys in found)


def test_many_groups_and_spans(deploy):
    days = 2 * SPANS_AT_ONCE + 100
    rows = [(at("2020-01-01T00:00") + n * 86_400_000, "mina", "walrus") for n in range(days)]
    site = imported(deploy, rows, "Asia/Seoul")
    result = count(site, "walrus", by="day")
    assert (result["total"], len(result["groups"]), len(result["refs"])) == (days, 1000, 20)
    assert "latest 1,000 of 1,100" in result["warnings"][0]
    assert result["first"]["time"] == "2020-01-01T00:00:00+09:00"
    assert result["last"]["time"][:10] == result["groups"][-1]["key"] == "2023-01-04"
    assert "2020-01-01" in site.read(result["refs"][0], "dev")["hits"][0]["text"]


@pytest.mark.sqlite_only  # the tally is in no store
def test_more_items_than_a_tally_holds(deploy):
    total, names = HELD_ITEMS + 2500, ("mina", "hana", "sora")
    rows = [(10**12 + n * 1000, names[n % 3], "walrus") for n in range(total)]
    rows[-1] = (rows[-1][0], "yuna", "walrus")
    site = imported(deploy, rows, "UTC")
    for query in ("walrus", None):
        result = count(site, query, by="author")
        assert result["total"] == total and groups(result) == Counter(row[1] for row in rows)
        (mina,) = (group["refs"] for group in result["groups"] if group["key"] == "mina")
        own = [row[0] for row in rows if row[1] == "mina"]
        assert [time_of(site, ref) for ref in mina] == [own[0], *own[-2:]]
        ends = [rows[0], *rows[-19:]]
        assert [time_of(site, ref) for ref in result["refs"]] == [row[0] for row in ends]


def time_of(site, ref):
    with site.index("dev") as index:
        return index.messages.get(index.sources.all()[0].key, ref.rpartition("-")[2]).time_ms


def test_many_long_threads(deploy):
    site = deploy('[departments.dev]\nsources = ["slack:dev"]')
    threads, posts = SPANS_AT_ONCE + 20, []
    for root in (f"{1_700_000_000 + n}.000100" for n in range(threads)):
        reply = f"{float(root) + 86_400:.6f}"
        posts += [said(root, "walrus?", thread_ts=root), said(reply, "a walrus", thread_ts=root)]
    site.import_(write_zip(site.root / "export.zip", slack_files({"dev": posts})))
    assert count(site, "walrus")["total"] == 2 * threads
    assert count(site, "walrus", after="2023-11-15T12:00Z")["total"] == threads


def test_a_document_counts_once_wherever_its_words_are(company):
    filler = "\n\n".join(f"Paragraph {n} says little. " * 20 for n in range(12))
    (company.handbook / "long.md").write_text(f"walrus\n\n{filler}\n\nwalrus heron")
    (company.handbook / "apart.txt").write_text(f"heron\n\n{filler}\n\nwalrus")
    (company.handbook / "walrus.csv").write_text("a,b\n1,2")
    post = company.say("dev", "walrus and heron", files=[company.chat.upload("a.txt", b"heron")])
    site = company.sync()
    both = count(site, "heron walrus", by="author")
    assert (both["total"], both["documents"], groups(both)) == (3, 2, {"unknown": 2, "minsu": 1})
    assert count(site, "walrus", kind="document")["total"] == 3
    assert (
        count(site, "walrus", file_type="엑셀")["total"]
        == count(site, file_type="csv")["total"]
        == 1
    )
    upload = count(site, "heron", kind="document", author="minsu")
    assert upload["total"] == 1 and upload["first"]["url"].endswith(post)


def test_only_what_the_caller_may_read_counts(company, monkeypatch):
    for channel in ("finance", "board", "sales"):
        company.say(channel, "walrus", "minsu", "2026-03-03T10:00")
    company.say("finance", "walrus", "hana", "2026-03-03T10:01")
    site = company.sync()
    outside = count(site, "walrus", "finance")
    inside = count(site, "walrus", "finance", company.channels["board"])
    assert (outside["total"], inside["total"]) == (2, 3)
    assert inside["restricted"] and "restricted" not in outside
    monkeypatch.setattr("backscroll.sync.forgetting.settle", lambda *_, **__: None)
    forget(site.settings, "author", "hana", department=None, confirmed=True)
    for query in ("walrus", None):  # though the chunk that both are in is hidden
        assert groups(count(site, query, "finance", by="author")) == {"minsu": 1}


def test_a_person_is_one_group_under_their_latest_name(deploy):
    site = deploy('[departments.dev]\nsources = ["slack:dev"]')
    for number, name in enumerate(("mina", "mina.kim")):
        users = [{"id": "UMINA", "name": name, "profile": {"real_name": "김민아"}}]
        files = slack_files({"dev": [said(f"170000000{number}.000100", "walrus")]}, users=users)
        site.import_(write_zip(site.root / f"{name}.zip", files))
    (group,) = count(site, "walrus", by="author")["groups"]
    assert (group["key"], group["name"], group["count"]) == ("mina.kim", "김민아", 2)


@pytest.mark.parametrize(
    ("query", "total", "warning"),
    [
        ("network", 1, None),
        ("elastic", 1, "counted as `elasticsearch`"),
        ("레디스", 1, "counted as `Redis`"),
        ("heron", 0, None),
        ("?!", 0, "no word"),
    ],
)
def test_only_a_word_that_occurs_nowhere_is_read_as_another(deploy, query, total, warning):
    texts = ["network", "networkmanager", "elasticsearch and Redis", "허리디스크"]
    site = imported(deploy, [(10**12 + n, "mina", text) for n, text in enumerate(texts)], "UTC")
    result = count(site, query)
    assert result["total"] == total and (result["first"] is None) == (not total)
    assert warning in result["warnings"][0] if warning else not result["warnings"]
