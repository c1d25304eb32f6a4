"""`max_result_chars`: every page within it, and the pages together the whole result."""

import json
import random
import re
from contextlib import closing

import pytest

from backscroll.errors import UsageError
from backscroll.retrieval.arguments import ReadArguments, SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.company import Company, at
from tests.support.deployment import Deployment

MARKS = [chr(0x4E00 + number) for number in range(4000)]  # each occurs once, and cannot be split


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    chance, marks = random.Random(0), iter(MARKS)

    def text(words):
        return "budget " + "".join(
            next(marks) + chance.choice([" ", '" ', "\\ ", " a\n"]) for _ in range(words)
        )

    company = Company(lambda toml, env: Deployment(tmp_path_factory.mktemp("site"), toml, env))
    with company.chat:
        time_ms, thread = at("2026-07-13T09:00"), []
        for number in range(90):
            time_ms += chance.choice([1, 60_000, 7_200_000])
            root = thread[0] if thread and number % 2 == 0 else ""
            words = 600 if number in (10, 11) else chance.choice([1, 1, 3, 30])
            post = company.chat.post(company.channels["dev"], text(words), root=root, at=time_ms)
            thread += [post] * (number % 2 == 0)
        (company.handbook / "plan.txt").write_text(text(900))
        site = company.sync()
    with closing(Searcher(site.settings)) as searcher:
        yield searcher, thread


def marks_of(searcher, bound, **arguments):
    tool, model = (
        (searcher.read, ReadArguments) if "ref" in arguments else (searcher.search, SearchArguments)
    )
    cursor, found = None, []
    for _ in range(500):
        result = tool(Caller("dev"), model(cursor=cursor, max_result_chars=bound, **arguments))
        assert bound is None or len(json.dumps(result, ensure_ascii=False)) <= bound
        found += re.findall("[\u4e00-\u9fff]", "".join(hit["text"] for hit in result["hits"]))
        if not (cursor := result["next_cursor"]):
            return found
    pytest.fail("the pages never ended")


@pytest.mark.parametrize("bound", [1500, 6000])
@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "budget", "limit": 100},
        {"query": "budget", "sort": "newest"},
        {"kind": "conversation", "limit": 100},
        {"kind": "conversation", "sort": "newest"},
        {"ref": "plan.txt"},
        {"ref": 0},
        {"ref": 30},
    ],
    ids=str,
)
def test_nothing_is_lost_or_repeated(stocked, arguments, bound):
    searcher, thread = stocked
    if isinstance(arguments.get("ref"), int):
        arguments = {"ref": thread[arguments["ref"]]}
    whole = marks_of(searcher, None, **arguments)
    assert len(whole) > 800
    assert sorted(marks_of(searcher, bound, **arguments)) == sorted(whole)


def test_a_bound_too_small_for_anything_says_what_would_do(stocked):
    def search(bound):
        return stocked[0].search(
            Caller("dev"), SearchArguments(kind="conversation", max_result_chars=bound)
        )

    with pytest.raises(UsageError, match="too small") as refusal:
        search(200)
    assert search(int(re.findall(r"\d+", str(refusal.value))[0]))["hits"]
