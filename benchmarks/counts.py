"""Count on the whole of both real logs, beside counting by brute force.

scripts/bench counts [--words 100] [--seed 0]

For words, the rules of matching are written again here, with the same stemming library, and applied
to every message. No expected count comes from chunks, postings or the product's SQL.
"""

import argparse
import random
import re
import sys
import tempfile
import unicodedata
from collections import Counter, defaultdict
from contextlib import closing
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import Stemmer

from backscroll.retrieval.arguments import CountArguments
from backscroll.retrieval.language import stop_words
from backscroll.retrieval.searcher import Searcher
from backscroll.retrieval.words import holds_all, query_words
from backscroll.scope.access import Caller
from benchmarks.chat import LOGS, chat_log
from benchmarks.measuring import note, print_table
from tests.support.deployment import Deployment
from tests.support.mattermost import MattermostServer

ZONE = ZoneInfo("America/St_Johns")  # half an hour off, with summer time
GROUPINGS = ("author", "source", "day", "week", "month")
MOST_GROUPS = 10_000
# Figures, codes and symbols, whose forms only the product's own test of a text knows.
NOTATIONS = ("1.6", "apt-get", "x86_64", "c++")
_WORD = re.compile(r"[^\W_]+(?:[-._'’][^\W_]+)*")
_JOINED = re.compile("(?<![0-9a-z])[0-9a-z]{1,20}(?:[-_][0-9a-z]{1,20}(?![0-9a-z]))+")
_HUMP = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
stem = cache(Stemmer.Stemmer("english").stemWord)


class Message(NamedTuple):
    time_ms: int
    id: str
    author: str
    source: str
    text: str
    day: date

    def key(self, by):
        return getattr(self, by) if by in ("author", "source") else period_of(self.day, by)


@cache
def period_of(day, by):
    return {"day": str(day), "week": str(day - timedelta(day.weekday())), "month": f"{day:%Y-%m}"}[
        by
    ]


@cache
def stems_of(piece):
    """Return the stems of the words in a run without spaces, and of their parts."""
    words = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", piece).casefold()):
        letters = unicodedata.normalize("NFD", word.replace("’", "'"))
        bare = "".join(c for c in letters if not unicodedata.combining(c))
        words += re.split("[-._]", bare.removesuffix("'s").replace("'", ""))
    return {stem(word) for word in words if word.isalpha()}


@cache
def joined_stems_of(piece):
    """Return those of hyphenated words run together, and of one to three parts of camel case."""
    piece = unicodedata.normalize("NFKC", piece)
    words = [re.sub("[-_]", "", joined) for joined in _JOINED.findall(piece.lower())]
    for word in re.findall("[0-9A-Za-z]+", piece):
        parts = _HUMP.findall(word) if re.search("[a-z0-9][A-Z]|[A-Z]{3}[a-z]{2}", word) else ()
        if word[0].isalpha() and len(word) <= 64 and 1 < len(parts) <= min(8, len(word) / 2.5):
            for size in range(1, min(4, len(parts))):
                runs = ("".join(parts[at : at + size]) for at in range(len(parts) - size + 1))
                words += [run.lower() for run in runs if len(run) >= 3]
    return {stem(word) for word in words if word.isalpha()}


def backfill(folder):
    """Return the site, and each post as it was sent, less what was redacted."""
    with MattermostServer() as server:
        department = '[departments.all]\nsources = ["mattermost:acme/*"]\n'
        toml = f'timezone = "{ZONE.key}"\n{server.connection()}{department}'
        site, posts = Deployment(folder, toml, server.env), []
        for name in LOGS:
            log = chat_log(name)
            ids = server.load(server.add_channel(f"acme/{name}"), log)
            posts += [(name, *pair) for pair in zip(ids, log, strict=True)]
        note("Backfilling")
        site.backfill("mattermost:acme/*")
    texts = site.messages("all")

    def day(said):
        return datetime.fromtimestamp(said.time_ms // 1000, ZONE).date()

    return site, sorted(
        Message(said.time_ms, post, said.author, f"mattermost:acme/{name}", texts[post], day(said))
        for name, post, said in posts
        if said.text.strip()
    )


def queries(messages, count, chance):
    """Yield each kind and query with the messages that hold it, oldest first."""
    plain, joined = defaultdict(list), defaultdict(list)
    for message in messages:
        for found, stems in ((plain, stems_of), (joined, joined_stems_of)):
            for one in set().union(*map(stems, message.text.split())):
                found[one].append(message)

    def holding(word):
        (one,) = stems_of(word)
        return {
            *plain[one],
            *(joined[one] if word.isalpha() else ()),
        }  # `don't` is not in `DontZap`

    def draw(size):
        """Neighbouring words of a random message, so that common and rare ones both come."""
        while True:
            words = re.findall(r"(?<!\S)[a-z]+(?:'[a-z]+)?(?!\S)", chance.choice(messages).text)
            words = [word for word in words if size == 1 or word not in stop_words(word)]
            if len(words) >= size:
                at = chance.randrange(len(words) - size + 1)
                return " ".join(words[at : at + size])

    for kind, size, wanted in (("One word", 1, count), ("Two or three words", 0, count // 2)):
        drawn = set()
        while len(drawn) < wanted:
            drawn.add(draw(size or chance.randint(2, 3)))
        for query in sorted(drawn):
            yield kind, query, sorted(set.intersection(*map(holding, query.split())))
    for query in NOTATIONS:
        words = query_words(query)
        yield "Figures and codes", query, [one for one in messages if holds_all(one.text, words)]
    yield "No query", None, messages


def selections(found, chance):
    """Yield filters, drawn from what was found, with the messages that pass them."""
    yield {}, found
    if not found:
        return
    one, other = chance.choice(found), chance.choice(found)
    yield {"author": one.author}, [m for m in found if m.author == one.author]
    first, last = sorted((one.day, other.day))
    period = {"after": str(first), "before": str(last + timedelta(1))}
    within = [m for m in found if first <= m.day <= last]
    yield period, within
    yield period | {"source": one.source}, [m for m in within if m.source == one.source]


def differences(result, found, by):
    """Yield what is wrong with the total, the groups or anything that they cite."""

    def ids(refs):
        return [ref.rpartition("-")[2] for ref in refs]

    def cited(own, most):
        return [one.id for one in own[:1] + own[1:][1 - most :]]

    if result["total"] != len(found):
        yield f"the total is {result['total']}, not {len(found)}"
    if ids(result["refs"]) != cited(found, 20):
        yield "the refs differ"
    groups = defaultdict(list)
    for one in found:
        groups[one.key(by)].append(one)
    keys = sorted(groups)[-MOST_GROUPS:]
    if by in ("author", "source"):
        keys = sorted(groups, key=lambda key: (-len(groups[key]), key))[:MOST_GROUPS]
    expected = [(key, len(groups[key]), cited(groups[key], 3)) for key in keys]
    if [(one["key"], one["count"], ids(one["refs"])) for one in result["groups"]] != expected:
        yield "the groups differ"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--words", type=int, default=100, help="how many single words")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, tallies = random.Random(options.seed), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        site, messages = backfill(Path(folder))
        with closing(Searcher(site.settings)) as searcher:
            for kind, query, everywhere in queries(messages, options.words, chance):
                tallies[kind]["Queries"] += 1
                for filters, found in selections(everywhere, chance):
                    for by in chance.sample(GROUPINGS, 2):
                        given = CountArguments(query=query, by=by, limit=MOST_GROUPS, **filters)
                        faults = list(differences(searcher.count(Caller("all"), given), found, by))
                        if faults:
                            note(f"{query!r} by {by} with {filters}: {'; '.join(faults)}")
                        tallies[kind].update(Counts=1, Matches=len(found), Wrong=bool(faults))
    columns = ("Queries", "Counts", "Matches", "Wrong")
    rows = [(kind, *(f"{own[name]:,}" for name in columns)) for kind, own in tallies.items()]
    print_table((f"On {len(messages):,} messages", *columns), rows)
    sys.exit(any(own["Wrong"] for own in tallies.values()))


if __name__ == "__main__":
    main()
