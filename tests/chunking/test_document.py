import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.chunking.document import MAX_BODY_CHARS, chunk_document
from backscroll.records import Passage, Section

ROW_NOTE = re.compile(r"\[(part of )?rows? [\d–]+ of \d+\]\n")


def paragraphs(count):
    chance = random.Random(7)
    return [
        " ".join(f"낱말{chance.randrange(999)}" for _ in range(chance.randrange(5, 50))) + "."
        for _ in range(count)
    ]


def test_context_and_locators():
    sections = [
        Section("머리말"),
        Section("실비다.", None, ("규정", "출장")),
        Section("스캔", "page 2", approximate=True),
    ]
    assert chunk_document("안내.pdf", sections) == [
        Passage("안내.pdf", "머리말", 0, None),
        Passage("안내.pdf > 규정 > 출장", "실비다.", 3, "heading 규정 > 출장"),
        Passage("안내.pdf", "스캔", 7, "page 2, approximate (OCR)"),
    ]


def test_cuts_fall_between_paragraphs():
    written = paragraphs(100)
    passages = chunk_document("a", [Section("\n\n".join(written))])
    assert [part for passage in passages for part in passage.body.split("\n\n")] == written
    assert len(passages) < 30


@pytest.mark.parametrize("separator", ["\n\n", "\n", " "])
def test_an_edit_near_the_top_leaves_most_passages_alone(separator):
    def bodies(parts):
        return {passage.body for passage in chunk_document("a", [Section(separator.join(parts))])}

    written = paragraphs(300)
    before, after = bodies(written), bodies([written[0], "새 문단이다. " * 30, *written[1:]])
    assert len(before) > 30
    assert len(after - before) <= 3


def test_a_page_is_not_cut_where_a_korean_word_wraps():
    text = "스펜디드 경기로 하는 경우에는 서\n" * 300
    passages = chunk_document("a", [Section(text, "page 1")])
    assert len(passages) > 3
    assert sum(passage.body.count("서\n스펜디드") for passage in passages) == 299


def test_a_table_repeats_its_header_and_counts_its_rows():
    rows = [f"부품 {number} | {number * 7}" for number in range(1, 501)]
    passages = chunk_document("a", [Section("\n".join(rows), "sheet 재고", (), "품목 | 수량")])
    seen = []
    for passage in passages:
        note, header, *shown = passage.body.split("\n")
        numbers = f"rows {len(seen) + 1}–{len(seen) + len(shown)} of 500"
        assert (note, header) == (f"[{numbers}]", "품목 | 수량")
        assert passage.locator == f"sheet 재고, {numbers}"
        seen += shown
    assert seen == rows
    assert len(passages) > 4


def test_a_long_row_is_split_and_says_so():
    table = Section("짧은 | 행\n긴 | " + "내용 " * 1000, None, (), "이름 | 설명")
    first, *rest = chunk_document("a", [table])
    assert first.locator == "row 1 of 2"
    assert {passage.locator for passage in rest} == {"part of row 2 of 2"}
    assert all("이름 | 설명" in passage.body for passage in rest)
    assert sum(passage.body.count("내용") for passage in rest) == 1000


def test_a_caption_stays_with_its_table():
    sections = [Section("단위: 천 원", "slide 1"), Section("볼트 | 5", "slide 1", (), "품목 | 값")]
    body = "단위: 천 원\n\n[row 1 of 1]\n품목 | 값\n볼트 | 5"
    assert chunk_document("a", sections) == [Passage("a", body, 0, "slide 1, row 1 of 1")]


def test_a_header_too_long_to_repeat_is_shown_whole_once():
    names = [f"열{number}번" for number in range(400)]
    passages = chunk_document("a", [Section("1 | 2", None, (), " | ".join(names))])
    assert set(names) <= {word for passage in passages for word in passage.body.split()}


texts = st.lists(
    st.tuples(st.text("가나a. |\n", max_size=8), st.sampled_from([1, 3, 100, 900])), max_size=6
).map(lambda runs: "".join(text * times for text, times in runs))
headers = st.sampled_from([None, None, "", "H", "H" * 600, "H" * 2000])
sections = st.builds(Section, texts, st.sampled_from([None, "page 1"]), st.just(()), headers)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(sections, max_size=4))
def test_passages_are_bounded_ordered_and_lose_nothing(sections):
    passages = chunk_document("a", sections)
    assert all(passage.body.strip() and len(passage.body) <= MAX_BODY_CHARS for passage in passages)
    offsets = [passage.offset for passage in passages]
    assert offsets == sorted(set(offsets))
    shown = "".join(ROW_NOTE.sub("", passage.body) for passage in passages)
    assert re.sub(r"[\sH…]", "", shown) == "".join("".join(s.text for s in sections).split())
