"""What a search does while it waits for its vector leg must not show in its result."""

import random
from contextlib import closing

from backscroll.index.matches import ArrayMatches
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.passages import Passages
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.company import at
from tests.support.embeddings import EmbeddingServer

WORDS = ["walrus", "penguin", "otter", "budget", "launch", "moved", "lunch", "printer"]
OPTIONS = [
    {},
    {"limit": 3},
    {"max_chars": 500},
    {"max_result_chars": 3000},
    {"author": "jiwon"},
    {"after": "2026-03-03", "before": "2026-03-09"},
]


def test_a_result_is_the_same_however_long_the_vector_leg_takes(company, monkeypatch):
    chance, time_ms = random.Random(0), at("2026-03-01T10:00")
    for _ in range(200):
        time_ms += chance.choice([1000, 1000, 1000, 1000, 20_000_000])
        text = " ".join(chance.choices(WORDS, k=chance.choice([2, 5, 60]))) + chance.choice(".?")
        user = chance.choice(["minsu", "jiwon"])
        company.chat.post(company.channels["dev"], text, user, at=time_ms)
    (company.handbook / "zoo.md").write_text("The walrus budget moved.")
    read, read_ahead = [], Passages.read_ahead
    monkeypatch.setattr(Passages, "read_ahead", lambda *given: read.append(read_ahead(*given)))

    def hits(searcher):
        return [
            searcher.search(Caller("dev"), SearchArguments(query=query, **options))["hits"]
            for query in ("walrus", "otter budget moved")
            for options in OPTIONS
        ]

    with EmbeddingServer() as embedder:
        company.site.configure(company.toml(tables=embedder.toml))
        with closing(Searcher(company.sync().settings)) as searcher:
            at_once = hits(searcher)
            assert all(at_once) and not read
            monkeypatch.setattr(ArrayMatches, "has_nearest", False)
            assert hits(searcher) == at_once
            assert read
