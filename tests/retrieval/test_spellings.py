"""The same thing written another way, through the real ingest and search. The text is fictional."""

import random
from contextlib import closing
from datetime import date, timedelta
from itertools import permutations

import pytest

from backscroll.evaluation.beir import Entry
from backscroll.evaluation.scratch import DEPARTMENT, index_corpus
from backscroll.index.terms import analyse, length_of, literal_terms
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.fragments import stray_pairs
from backscroll.retrieval.highlight import LineWeigher, split_at_matches
from backscroll.retrieval.query import query_terms
from backscroll.retrieval.searcher import Searcher
from backscroll.retrieval.spelling import COMMON_IN_LONG_QUERY, TextLexicon, in_scope
from backscroll.retrieval.words import holds_all, query_words
from backscroll.scope.access import Caller

DAY_MS = 86_400_000
START_MS = 20_000 * DAY_MS  # 2024-10-04
PADDING = " 그리고 창고 열쇠 반납 안내와 택배 보관 위치 변경 공지" * 12

# Each way to write a thing must find the others. The last entry is something else.
SAME = [
    ("340만원", "3,400,000원", "삼백사십만원", "340개 3만원"),
    ("7억 2천만", "7.2억", "720000000", "7억"),
    ("2025-11-08", "2025. 11. 8.(토)", "2025년 11월 8일", "2024-11-08"),
    ("6월 19일", "6/19", "June 19th", "6월 9일과 5월 19일"),
    ("QZ-8120C", "QZ8120C", "QZ 8120 C", "QZ-8121C"),
    ("IEC 62304", "IEC62304", "IEC 62305"),
    ("010-7777-0193", "01077770193", "010 7777 0193", "+82 10-7777-0193", "010-7777-0194"),
    ("wi-fi", "wifi", "wife"),
    ("retry_budget", "retryBudget", "retry_count"),
    ("🚧", ":construction:", "construction site"),
    ("👍", ":thumbsup:", ":+1:", "1 thumb"),
]
PARTS = {
    "elastic": "elasticsearch 색인",
    "OutOfMemory": "java.lang.OutOfMemoryError 발생",
    "scheduler": "CronSchedulerFactory 수정",
    "F#": "계산기는 F#으로",
    "M&A": "M&A 실사",
}
GUESSED = {
    "cnfwkd": ("출장 정산은 월말", "출장"),
    "ㅜ햐ㅜㅌ": ("nginx 설정", "nginx"),
    "ㄴㄹㅁㅅ": ("누리물산에서 연락", "누리물산"),
    "앤서블": ("Ansible 플레이북", "Ansible"),
    "그라파나를": ("grafana 대시보드", "grafana"),
    "terraform": ("테라폼으로 옮겼어요", "테라폼"),
    "에스에스오": ("SSO 연동", "SSO"),
    "메세지": ("문자 메시지를 보냄", "메시지"),
}
FRAGMENTS = {
    "사과": "인사과장 부임",
    "카프카": "카프리 여행",
    "가방": "아버지가 방에",
    "회의": "사회의 변화",
}
COMPOUNDS = {
    "배포": "재배포했습니다",
    "점검": "정기점검일정 안내",
    "견적서": "견적을 냈어요",
    "보안 교육": "보안교육은",
    "연말정산": "연말 정산이",
    "영수": "한영수님",
}


class Chat:
    def __init__(self, folder, conversations):
        """Each text is a conversation of its own, and a list is one of several speakers."""
        entries = [
            Entry(f"{day}-{at}", text, "general", f"user{at}", START_MS + day * DAY_MS + at * 1000)
            for day, one in enumerate(conversations)
            for at, text in enumerate([one] if isinstance(one, str) else one)
        ]
        scratch = index_corpus(entries, folder)
        self.texts = {scratch.items[entry.id]: entry.text for entry in entries}
        self.searcher = Searcher(scratch.settings)

    def search(self, query, **arguments):
        return self.searcher.search(Caller(DEPARTMENT), SearchArguments(query=query, **arguments))

    def strong(self, query, **arguments):
        hits = self.search(query, **arguments)["hits"]
        return [self.texts[hit["items"][0]] for hit in hits if not hit.get("weak")]


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    texts = [f"건은 {one} 입니다" for row in SAME for one in row]
    texts += [*PARTS.values(), "F 구역", "M 사이즈 A 타입", *(one for one, _ in GUESSED.values())]
    texts += [*FRAGMENTS.values(), *COMPOUNDS.values()]
    texts += ["계약금 85만원" + PADDING, "850,000원", "mongo" + PADDING, "mongodb"]
    texts += ["수박을 샀다" + PADDING, "교수박사", "portal report"]
    texts += [["의자 77개요", "네", "책상은 770,000원이요", "허리디스크", "Redis 재시작"]]
    chat = Chat(tmp_path_factory.mktemp("spellings"), texts)
    with closing(chat.searcher):
        yield chat


def marked(text, query):
    return [part for part, matched in split_at_matches(text, query) if matched]


@pytest.mark.parametrize("row", SAME, ids=lambda row: row[0])
def test_each_form_finds_itself_first_then_the_others_and_nothing_else(chat, row):
    *forms, other = (f"건은 {one} 입니다" for one in row)
    for query, own in zip(row, forms, strict=False):
        found = chat.strong(query)
        assert found[0] == own and set(found[: len(forms)]) == set(forms), query
        assert other not in found or query == "IEC 62304", query  # whose `IEC` is a word


@pytest.mark.parametrize("row", SAME, ids=lambda row: row[0])
def test_each_form_is_marked_and_counted_for_the_others(row):
    for query, form in permutations(row[:-1], 2):
        assert holds_all(f"건은 {form} 입니다", query_words(query))
        assert not holds_all(row[-1], query_words(query))
        (part,) = marked(f"건은 {form} 입니다", query)
        assert part in form and len(part) >= len(form) - 4


@pytest.mark.parametrize(("query", "text"), PARTS.items())
def test_a_start_a_part_or_a_symbol_word_is_found_alone(chat, query, text):
    assert chat.strong(query) == [text] and marked(text, query)


@pytest.mark.parametrize(
    ("query", "first", "second"),
    [("85만원", "계약금", "850,000원"), ("mongo", "mongo ", "mongodb")],
)
def test_the_literal_form_leads_though_it_is_older_and_in_a_long_text(chat, query, first, second):
    hits = chat.search(query)["hits"]
    assert first in hits[0]["text"] and second in hits[1]["text"]


@pytest.mark.parametrize("query", GUESSED)
def test_a_word_that_occurs_nowhere_is_guessed_and_said_to_be(chat, query):
    text, meant = GUESSED[query]
    result = chat.search(query)
    assert chat.strong(query) == [text] and "spelling" in result["hits"][0]["matched"]
    assert f"`{query}` as `{meant}`" in " ".join(result["warnings"])
    assert marked(text, query) == [meant]


def test_silent_syllables_do_not_lead_a_guess_round_in_a_circle():
    lexicon = TextLexicon("세션 " + " ".join(f"세이{one}이이으이 으으우우이" for one in "이으우"))
    (word,) = in_scope(query_words("session"), lexicon)
    assert [one.text for one in word.spellings if one.guessed] == ["세션"]


def test_a_word_that_occurs_is_not_guessed(tmp_path):
    chat = Chat(tmp_path, ["도커 설치", "Docker 설치"])
    with closing(chat.searcher):
        assert [len(chat.search(query)["hits"]) for query in ("도커", "docker")] == [1, 1]


@pytest.mark.parametrize(("query", "text"), [*FRAGMENTS.items(), ("port", "portal report")])
def test_a_fragment_is_weak_and_not_counted(chat, query, text):
    assert chat.strong(query) == [] and not holds_all(text, query_words(query))


def test_a_part_of_the_query_counts_only_if_it_could_be_a_word():
    assert not stray_pairs("법인카드", "카드를 잃어버렸어요")
    assert stray_pairs("법인카드", "개인카드") == {"인카"}
    assert stray_pairs("레디스", "디스크 교체") == {"디스"}


def test_a_fragment_comes_after_the_word(chat):
    hits = chat.search("수박")["hits"]
    assert [("샀다" in hit["text"], "weak" in hit) for hit in hits] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize(("query", "text"), COMPOUNDS.items())
def test_compounds_particles_and_free_spacing_match(chat, query, text):
    assert text in chat.strong(query) and marked(text, query)


@pytest.mark.parametrize(("query", "author", "other"), [("77만원", 2, 0), ("레디스", 4, 1)])
def test_the_author_filter_follows_the_spelling(chat, query, author, other):
    assert chat.strong(query, author=f"user{author}") == ["의자 77개요"]
    assert "의자 77개요" not in chat.strong(query, author=f"user{other}")


@pytest.mark.parametrize(
    ("query", "lines"),
    [("77만원", ["의자 77개 3만원", "책상은 770,000원"]), ("레디스", ["허리디스크", "Redis"]),
     ("4/9", ["4층 9호", "4월 9일"]), ("✅", ["check", ":white_check_mark:"]),
     ("wifi", ["네", "Wi-Fi"]), ("사과", ["인사과장", "사과를"])],
)  # fmt: skip
def test_the_line_with_the_word_in_any_spelling_is_cited(query, lines):
    words = in_scope(query_words(query), TextLexicon("\n".join(lines)))
    assert max(lines, key=LineWeigher(query_terms(query, ()), words)) == lines[-1]


def test_a_search_skips_the_parts_of_other_words_only_for_a_common_word(tmp_path):
    chat = Chat(tmp_path, ["heronNest"] + [f"heron {n}" for n in range(COMMON_IN_LONG_QUERY + 1)])
    with closing(chat.searcher):
        assert chat.strong("heron", limit=30)[-1] == "heronNest"
        assert len(chat.search("heron ibis stork crane", limit=30)["hits"]) == len(chat.texts) - 1


def test_the_day_of_a_conversation_is_not_a_date_that_it_mentions(chat):
    assert chat.strong("10월 5일") == []


def in_units(value):
    groups = [(value // 10**power % 10**4, unit) for power, unit in ((8, "억"), (4, "만"), (0, ""))]
    return " ".join(f"{number:,}{unit}" for number, unit in groups if number) + "원"


def in_words(value):
    def group(number):
        digits = zip(f"{number:04}", ("천", "백", "십", ""), strict=True)
        return "".join(" 일이삼사오육칠팔구"[int(n)] + unit for n, unit in digits if n != "0")

    return (
        (group(value // 10**8) + "억").removeprefix("억") + group(value // 10**4 % 10**4) + "만원"
    )


def generated_forms(rng):
    value = rng.randrange(1, 10**4) * 10**4 + rng.choice([0, rng.randrange(10**4) * 10**8])
    yield [f"{value}", f"{value:,}원", in_units(value), in_words(value)]
    value += rng.randrange(1, 10**4)
    yield [f"{value}원", f"{value:,}", in_units(value), in_units(value).replace(" ", "")]
    day = date(2020, 1, 1) + timedelta(rng.randrange(4000))
    patterns = ("%F", "%Y. %-m. %-d.", "%y.%m.%d", "%Y%m%d", "%Y/%m/%d", "%B %-d, %Y", "%-d %b %Y")
    yield [*map(day.strftime, patterns), f"{day.year}년 {day.month}월 {day.day}일"]
    code = [
        "".join(rng.choices("BCDFGHQX", k=3)),
        str(rng.randrange(100, 10**5)),
        rng.choice("BCD"),
    ]
    yield [mark.join(code) for mark in ("", "-", " ", "_")]
    number = [f"{rng.randrange(10**size):0{size}}" for size in rng.choice([(3, 4, 4), (3, 2, 5)])]
    yield [mark.join(number) for mark in ("", "-", " ", ".")]


def test_generated_forms_match_each_other_and_no_other_value():
    rng = random.Random(3)
    for _ in range(40):
        for forms, others in zip(generated_forms(rng), generated_forms(rng), strict=True):
            for query in forms:
                words = query_words(query + rng.choice(["", "은", "까지"]))
                for form, other in zip(forms, others, strict=True):
                    assert holds_all(f"이번 건 {form}입니다", words), (query, form)
                    assert not holds_all(f"이번 건 {other}입니다", words), (query, other)


def test_canonical_terms_do_not_lengthen_a_chunk():
    text = "C++ NullPointer 3월 2일 5만원 AB-12 :tada:"
    assert length_of(analyse(text)) == len(literal_terms(text).split()) < len(analyse(text).split())


def test_a_compound_that_occurs_nowhere_finds_its_clipped_form(company):
    clipped = company.say("dev", "금요일 생파는 옥상에서", when="2026-01-01T10:00")
    company.say("dev", "발생 파악 중입니다", when="2026-01-02T10:00")
    hit, *fragments = company.sync().search("생일파티", "dev")["hits"]
    assert all(one["weak"] for one in fragments)
    assert (hit["items"], hit["matched"], hit["weak"]) == ([clipped], ["spelling"], True)
