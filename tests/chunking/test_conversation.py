import random
from datetime import UTC
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from backscroll.chunking.conversation import (
    MAX_CHARS,
    PAUSE_MS,
    chunk_lines,
    is_question,
    stable_cuts,
)

START_MS = 1_784_131_200_000  # 2026-07-15 16:00 UTC


class Said(NamedTuple):
    id: str
    time_ms: int
    speaker: str
    text: str


def chunks(lines, *, thread=False, zone=UTC):
    borders = [0, *stable_cuts(lines, thread=thread), len(lines)]
    return list(chunk_lines(lines, borders, channel="dev", zone=zone, thread=thread))


def chatter(rng, count):
    lines, time_ms = [], START_MS
    for number in range(count):
        time_ms += rng.choices([0, 20_000, 400_000, 2 * PAUSE_MS], [10, 80, 9, 1])[0]
        words = rng.choices([2, 12, 60, 500], [30, 60, 9.5, 0.5])[0]
        text = " ".join(f"w{rng.randrange(999)}" for _ in range(words)) + rng.choice(["", "", "?"])
        lines.append(Said(f"m{number}", time_ms, rng.choice(["민수", "Ann"]), text))
    return lines


def test_a_chunk_names_its_channel_local_date_and_speakers():
    lines = [Said("a", START_MS, "민수", "배포했어요"), Said("b", START_MS + 1, "Ann", "thanks")]
    (chunk,) = chunks(lines, zone=ZoneInfo("Asia/Seoul"))
    assert (chunk.context, chunk.body) == ("dev 2026-07-16 July", "민수: 배포했어요\nAnn: thanks")


def test_a_long_pause_cuts_a_channel_but_not_a_thread():
    lines = [Said("a", START_MS, "A", "one"), Said("b", START_MS + PAUSE_MS + 1, "B", "two")]
    assert (len(chunks(lines)), len(chunks(lines, thread=True))) == (2, 1)


def test_a_threads_later_chunks_keep_its_subject():
    lines = [Said("root", START_MS, "A", "Choosing a printer"), *chatter(random.Random(1), 80)]
    _, *later = chunks(lines, thread=True)
    assert len(later) > 2
    assert all(chunk.context.endswith("\nChoosing a printer") for chunk in later)


def test_a_long_post_is_split_and_never_cut_off():
    text = " ".join(f"낱말{number}" for number in range(2500))
    pieces = chunks([Said("a", START_MS, "A", text)])
    assert len(text) > 16_000
    assert "".join(text[one.offset : one.offset + one.size] for one in pieces) == text
    assert max(piece.size for piece in pieces) <= MAX_CHARS


@pytest.mark.parametrize("ending", ["?", "? ㅠㅠ", " 되나요", " 할까요.", "? :)"])
def test_a_question_stays_with_the_next_message(ending):
    texts = [f"{'말' * 60}{ending if number % 2 == 0 else ''}" for number in range(200)]
    lines = [Said(f"m{n}", START_MS + n, "A", text) for n, text in enumerate(texts)]
    found = chunks(lines)
    assert len(found) > 10
    assert all(chunk.start % 2 == 0 for chunk in found)


def test_a_statement_is_no_question():
    assert not any(map(is_question, ["", "바쁘니까", "why? because it broke", "내일 가요"]))


@pytest.mark.parametrize("seed", range(10))
def test_every_message_is_in_one_place_and_no_chunk_is_oversized(seed):
    lines = chatter(random.Random(seed), 300)
    found = chunks(lines, thread=seed % 2 == 0)
    firsts = [chunk for chunk in found if chunk.offset == 0]
    assert [at for chunk in firsts for at in range(chunk.start, chunk.end)] == list(range(300))
    assert max(len(chunk.body) for chunk in found) <= MAX_CHARS + len("민수: ")


@pytest.mark.parametrize("seed", range(10))
def test_the_inner_cuts_of_a_stretch_are_those_of_the_whole(seed):
    rng = random.Random(seed)
    lines = chatter(rng, 400)
    start, end = rng.randrange(100), rng.randrange(300, 400)
    inner = [start + cut for cut in stable_cuts(lines[start:end], thread=False)][1:-1]
    assert inner == [c for c in stable_cuts(lines, thread=False) if inner[0] <= c <= inner[-1]]


def test_one_edit_changes_at_most_three_chunks_at_the_95th_percentile():
    rng = random.Random(0)
    lines = chatter(rng, 250)
    before = {(chunk.context, chunk.body) for chunk in chunks(lines)}
    changed = []
    for _ in range(200):
        at = rng.randrange(len(lines))
        edit = rng.choice([[], [lines[at]._replace(text="edited " * rng.randrange(1, 40))]])
        after = chunks([*lines[:at], *edit, *lines[at + 1 :]])
        changed.append(len({(chunk.context, chunk.body) for chunk in after} - before))
    assert sorted(changed)[189] <= 3
