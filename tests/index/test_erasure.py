"""Removed text, its terms and its vector leave every file of the data folder."""

import random
import re
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from backscroll.index import chunks, filesystem
from backscroll.index.sqlite import database, department, term_index
from backscroll.index.sqlite.database import SqliteDatabase
from backscroll.index.terms import analyse
from tests.support.company import request
from tests.support.contents import data_bytes, problems
from tests.support.office import DEV

FILLER = ("배포", "회의는", "내일입니다", "release", "build", "failed")
KILLED_BEFORE_SCRUB = """
import os, signal
from backscroll.cli import main
from backscroll.index.sqlite.department import SqliteIndex
SqliteIndex.scrub = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


class Marked:
    """Posts that each hold an English and a Korean word found nowhere else.

    FTS5 stores only the end of a term that starts like the one before it, so their ends differ.
    """

    def __init__(self, office, count):
        self.office, self.rng = office, random.Random(0)
        self._syllables = iter(self.rng.sample(range(0xB000, 0xD7A4), 3 * count))
        texts, markers = zip(*(self._text() for _ in range(count)), strict=True)
        self.markers = dict(zip(office.load(texts), markers, strict=True))

    def _text(self):
        rng = self.rng
        english = "".join(rng.choices("bcdfghjklmnpqrtvwxz", k=14)) + "9"
        korean = "".join(chr(next(self._syllables)) for _ in range(3))
        filler = " ".join(rng.choices(FILLER, k=int(rng.expovariate(1 / 25)) % 150))
        return f"{english} {filler} . {korean}", (english, korean)

    def traces(self, posts):
        """The bytes that would betray these posts: text, ends of terms and vectors."""
        traces = set()
        with self.office.site.index("dev") as index:
            sql = "SELECT first_id, vector FROM chunks"
            vectors = dict(index.database.rows(sql))
            for post in posts:
                english, korean = self.markers[post]
                assert {english, korean[1:]} <= set(analyse(f"{english} {korean}").split())
                traces |= {english[-8:].encode(), korean[1:].encode()}
                traces.add(index.vectors.get([vectors[post]]).tobytes())
        return traces

    def remove(self, posts):
        for post in posts:
            if self.rng.random() < 0.5:
                self.office.chat.delete(post)
            else:
                self.office.chat.edit(post, " ".join(self.rng.choices(FILLER, k=40)))


def left(site, traces):
    data = data_bytes(site)
    # Only where its first four bytes occur is a trace looked for, which is far quicker.
    starts = np.ndarray(len(data) - 3, "<u4", data, strides=1)
    wanted = np.frombuffer(b"".join(trace[:4] for trace in traces), "<u4")
    sieve = np.zeros(1 << 22, bool)
    sieve[wanted % 4_194_301] = True
    places = np.flatnonzero(sieve[starts % 4_194_301]).tolist()
    sizes = set(map(len, traces))
    return len(traces & {data[at : at + size] for at in places for size in sizes})


@pytest.mark.parametrize("terms", ["erased in place", "rewritten"])
def test_a_thousand_markers_leave_the_disk_while_the_service_runs(office, monkeypatch, terms):
    # Compacting rewrites the file, and would hide whatever erasing had left.
    monkeypatch.setattr(department.SqliteIndex, "_churned", lambda _: False)
    if terms == "erased in place":
        monkeypatch.setattr(term_index, "CHUNKS_PER_ERASURE", 0.01)
    office.configure(dev={"sources": [DEV], "token_env": "MATTERMOST_TOKEN"})
    marked = Marked(office, 1300)
    office.sync()
    posts = marked.rng.sample(list(marked.markers), 1001)
    kept = posts.pop()
    nights = [(part, marked.traces(part)) for part in (posts[:1], posts[1:300], posts[300:])]
    assert all(left(office.site, traces) == len(traces) for _, traces in nights)

    with office.site.serve() as url:
        for part, traces in nights:
            arguments = {"query": marked.markers[kept][0]}
            _, answer = request(url, "/v1/tools/rag_search", arguments, token=office.chat.token)
            assert answer["hits"][0]["items"] == [kept]
            marked.remove(part)
            assert office.run().ok
            assert left(office.site, traces) == 0
    assert not problems(office.site)


def test_erasing_with_the_rollback_journal(office, monkeypatch, tmp_path):
    (tmp_path / "mounts").write_text("1 0 0:1 / / rw - virtiofs host rw\n")
    monkeypatch.setattr(filesystem, "MOUNT_TABLE", tmp_path / "mounts")
    marked = Marked(office, 200)
    office.sync()
    posts = list(marked.markers)[::10]
    traces = marked.traces(posts)
    marked.remove(posts)
    office.sync()
    assert left(office.site, traces) == 0


def test_the_run_after_a_kill_finishes_erasing(office):
    marked = Marked(office, 300)
    office.sync()
    posts = list(marked.markers)[::10]
    traces = marked.traces(posts)
    marked.remove(posts)
    office.chat.advance(days=1)
    command = [sys.executable, "-c", KILLED_BEFORE_SCRUB, "--config", office.site.config, "sync"]
    assert subprocess.run(command, timeout=300).returncode == -signal.SIGKILL
    assert left(office.site, traces) > 0 and not problems(office.site)

    report = office.sync()
    assert not any(source.removed or source.updated for source in report.sources)
    assert left(office.site, traces) == 0


def test_a_reader_that_holds_the_log_is_reported_and_the_next_run_erases(office, monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_MS", 50)
    post = office.say("the alpaca plan")
    office.sync()
    office.chat.delete(post)
    with office.site.index("dev") as index, index.transaction():
        index.sources.all()
        report = office.run()
    assert report.exit_status == 1 and "Removed text may remain" in report.failures[0].reason
    office.sync()
    assert not office.site.holding("alpaca")


def test_no_copy_stays_in_a_page_that_was_rebalanced(tmp_path):
    """Older SQLite, 3.40 for one, leaves dozens of these despite `secure_delete`."""
    schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, x); CREATE INDEX i ON t (substr(x, 1, 40))"
    rng, live = random.Random(2), {}
    with closing(SqliteDatabase(tmp_path / "t.db", [schema], "write")) as file, file.transaction():
        for number in range(40_000):
            key = rng.randrange(10_000)
            if rng.random() < 0.4:
                file.run("DELETE FROM t WHERE id = ?", (key,))
                live.pop(key, None)
            else:
                live[key] = f"mark{number:06}x"
                text = f"{rng.random()}{live[key]}" + "y" * int(rng.expovariate(1 / 420))
                file.run("INSERT OR REPLACE INTO t VALUES (?, ?)", (key, text))
    on_disk = re.findall(r"mark\d{6}x", (tmp_path / "t.db").read_text("latin-1"))
    assert set(on_disk) == set(live.values())


def test_a_year_of_edits_does_not_swell_the_file(office):
    """Twenty-six fortnights, in which every post is edited five times on average."""
    office.embedder.dimensions = 1024
    office.configure(dev=[DEV])
    rng = random.Random(0)

    def text():
        return f"{rng.random()} " + " ".join(rng.choices(FILLER, k=30))

    posts = office.load([text() for _ in range(200)])
    office.sync()
    sizes = [len(data_bytes(office.site))]
    for _ in range(26):
        for post in rng.sample(posts, 40):
            office.chat.edit(post, text())
        assert office.run().ok
        sizes.append(len(data_bytes(office.site)))
    assert max(sizes) < 1.35 * sizes[0] and not problems(office.site)


def test_terms_go_whatever_shape_the_full_text_index_is_in(tmp_path, monkeypatch, history_seed):
    """FTS5's `optimize` alone keeps deleted terms when all its segments lie on one lower level."""
    if history_seed % 2:  # so that both ways of erasing take turns
        monkeypatch.setattr(term_index, "CHUNKS_PER_ERASURE", 40)
    rng, live, gone = random.Random(history_seed), {}, set()
    with closing(department.SqliteIndex(tmp_path / "dev.db", "write")) as index:
        for _ in range(60):
            for _ in range(rng.randint(1, 3)):
                with index.transaction():
                    for _ in range(rng.choice([0, 1, 5, 40])):
                        word = "".join(rng.choices("bcdfghjklmnpqrtvwxz", k=14)) + "9"
                        place = chunks.Place(1, "", 0, 0, 0, "", 1, 0, 0, "", None, 0)
                        index.chunks.add([chunks.Chunk(place, "", word)])
                        live[index.chunks.last_id()] = word[-8:].encode()
                    doomed = rng.sample(sorted(live), min(len(live), rng.choice([0, 1, 5, 40])))
                    index.chunks.remove(doomed)
                    gone.update(map(live.pop, doomed))
            index.scrub()
            data = (tmp_path / "dev.db").read_bytes()
            assert not gone & set(re.findall(rb"[a-z]{7}9", data))
