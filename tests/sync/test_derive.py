"""Chunks that were kept up edit by edit equal those cut from the whole channel at once."""

import os
import random
import re
from collections import Counter
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest

from backscroll.chunking.conversation import MAX_CHARS, PAUSE_MS, chunk_lines, stable_cuts
from backscroll.index.messages import MessageRow, Origin, Post
from backscroll.index.sqlite.department import SqliteIndex
from backscroll.records import Author, Source
from backscroll.sync import derive, editor
from backscroll.sync.report import SourceReport

AUTHORS = (Author("1", "mina", "김민아"), Author("2", "joon"), Author("3", "bot", own_bot=True))
GAPS_MS = {
    "no pause": (0, 0, 1, 900, 40_000, 300_000),
    "all ties": (0,) * 150 + (1,),
    "slow": (PAUSE_MS - 1, PAUSE_MS, PAUSE_MS, PAUSE_MS // 2) * 8 + (PAUSE_MS + 1,),
    "bursts": (0, 5_000, 60_000, 60_000, PAUSE_MS // 3, PAUSE_MS + 1, 3 * PAUSE_MS, 90 * PAUSE_MS),
}


class Channel:
    def __init__(self, index, rng, gaps_ms):
        self.index, self.rng, self.gaps_ms = index, rng, gaps_ms
        row = index.sources.add("chat", Source("mattermost", "c1", "acme/dev", "개발팀"))
        self.editor = editor.Editor(index, row, "Asia/Seoul", SourceReport("dev", row.label))
        self.rows = {}
        self.now_ms = 1_700_000_000_000

    def content(self):
        rng = self.rng
        size = rng.choices(
            [0, 2, 20, 150, MAX_CHARS, MAX_CHARS + 1, 4000], [3, 60, 90, 20, 1, 1, 1]
        )
        text = (f"{rng.random():.4f} 회의 notes. " * 300)[: size[0]].strip()
        author = self.editor.author_key(rng.choices(AUTHORS, [10, 10, 1])[0])
        return {"text": text + "?" * (bool(text) and rng.random() < 0.2), "author": author}

    def put(self, row):
        self.editor.put_message(row, self.rows.get(row.id))
        self.rows[row.id] = row

    def post(self, time_ms=None, root_id=None):
        self.now_ms += self.rng.choice(self.gaps_ms)
        name = f"{self.rng.getrandbits(48):012x}"
        row = MessageRow(name, time_ms or self.now_ms, 0, root_id, Origin.API, 0, None, 0, "")
        self.put(row._replace(**self.content()))

    def remove(self, row):
        self.editor.remove_message(self.rows.pop(row.id))

    def change(self):
        rng = self.rng
        ordered = sorted(self.rows.values(), key=lambda row: (row.time_ms, row.id))
        at = rng.randrange(len(ordered))
        row = ordered[at]
        replies = [one for one in ordered if one.root_id] or [row]
        match rng.randrange(9):
            case 0:
                self.post()
            case 1:
                self.post(row.time_ms + rng.choice(self.gaps_ms))
            case 2:
                self.post(root_id=row.root_id or row.id)
            case 3:
                for _ in range(rng.choice([1, 30])):
                    self.post(root_id=rng.choice(replies[:2]).root_id)
            case 4:
                self.remove(rng.choice(replies))
            case 5:
                for doomed in ordered[at : at + rng.choice([1, 1, 2, 12])]:
                    self.remove(doomed)
            case 6:
                self.put(row._replace(time_ms=rng.choice(ordered).time_ms))
            case _:
                self.put(row._replace(**self.content()))

    def stored(self):
        chunks = (chunk for _, chunk in self.index.chunks.scan())
        return Counter((one.place.unit, one.place.first_id, *one[1:]) for one in chunks)

    def expected(self):
        """From the rows in memory, by the chunker alone."""
        roots = {row.root_id for row in self.rows.values()} - {None}
        units = {}
        for row in sorted(self.rows.values(), key=lambda r: (bool(r.root_id), r.time_ms, r.id)):
            author = self.editor.author(row.author)
            thread = row.root_id or (row.id in roots and row.id)
            unit = f"b:{row.id}" if author.own_bot else f"t:{thread}" if thread else ""
            if row.text:
                post = Post(row.id, row.time_ms, author.label, row.text, row.author, None, 0, 0)
                units.setdefault(unit, []).append(post)
        chunks = Counter()
        for unit, posts in units.items():
            borders = [0, *stable_cuts(posts, thread=bool(unit)), len(posts)]
            zone = ZoneInfo("Asia/Seoul")
            for one in chunk_lines(posts, borders, channel="개발팀", zone=zone, thread=bool(unit)):
                chunks[unit, posts[one.start].id, one.context, one.body] += 1
        return chunks


@pytest.mark.parametrize("pace", GAPS_MS)
def test_incremental_chunking_equals_fresh(tmp_path, monkeypatch, pace, history_seed):
    rng = random.Random(f"{pace} {history_seed}")
    if history_seed % 2:  # so that windows meet, overlap and have to grow
        monkeypatch.setattr(derive, "MARGIN_MESSAGES", 2)
        monkeypatch.setattr(derive, "WINDOW_CHANGES", 5)
        monkeypatch.setattr(editor, "CHUNKS_PER_WRITE", 3)
    with closing(SqliteIndex(tmp_path / "dev.db", "write")) as index:
        channel = Channel(index, rng, GAPS_MS[pace])
        with channel.editor.batch():
            for _ in range(400):
                channel.post()
        for _ in range(25):
            with channel.editor.batch():
                for _ in range(rng.choice([1, 1, 3, 10])):
                    channel.change()
            assert channel.stored() == channel.expected()


def test_one_more_row_renumbers_a_table_and_embeds_only_its_end(office):
    table = office.site.root / "notes" / "stock.csv"
    table.parent.mkdir()
    rows = ["item,count", *(f"part number {n},{n}" for n in range(600))]
    office.configure(dev=["folder:notes"])
    for count in (600, 601):
        table.write_text("\n".join(rows[:count]))
        os.utime(table, (1_700_000_000,) * 2)
        office.sync()
    with office.site.index("dev") as index:
        bodies = [chunk.body for _, chunk in index.chunks.scan()]
    assert len({re.search(r"of \d+\]", body)[0] for body in bodies}) == 1
    assert len(bodies) > 5 and len(office.embedder.texts) <= 2
