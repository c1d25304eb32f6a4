"""Job titles and honorifics, as they stand in profiles and beside names. Text is folded."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from backscroll.lookup.loanwords import sound_alike

# A rank is told from a longer one that ends in it: a 본부장 is no 부장, nor a 부사장 a 사장.
_KOREAN_RANKS = """
    인턴 사원 주임 계장 대리 과장 차장 부장 선임 책임 수석 연구원 매니저 프로 박사 교수 반장 점장
    팀장 실장 국장 소장 원장 파트장 그룹장 센터장 본부장 부문장 사업부장 공장장 지점장 지사장 부팀장
    부소장 부원장 부센터장 부본부장 이사 상무 전무 부사장 사장 부대표 대표 대표이사 이사장 부회장
    회장 고문 감사
"""
RANKS = frozenset(_KOREAN_RANKS.split())
_ANY_RANK = "|".join(sorted(RANKS, key=len, reverse=True))
_RANK = re.compile(rf"(?:{_ANY_RANK})(?=(?:{_ANY_RANK}|대우|보|님)*(?![가-힣]))")
_RANK_AT_END = re.compile(rf"\s*(?:{_ANY_RANK})\s*님?$")
_SAME_POST = (
    {"대표", "대표이사", "사장", "ceo", "chiefexecutiveofficer"},
    {"팀장", "teamlead", "teamleader"},
    {"인턴", "intern"},
    {"매니저", "manager"},
)
# `대표이사 비서` and `Assistant to the CEO` name somebody else's post.
_OF_ANOTHER = re.compile(r"\S+\s*(?=비서|보좌|직속)|\b(?:to|of) the \w+|\w+(?:'s| staff| office)\b")
_HONORIFICS = (
    re.compile(r"\s*(?:님|씨)$|^(?:mr|mrs|ms|dr)(?:\.\s*|\s+)|^the\s+"),
    re.compile(r"\s*(?:선생|선배|쌤|형|누나|언니|오빠)$|(?<=[가-힣]{2})이$"),
)
_MOST_TITLE_WORDS = 12
_LOANWORD_CHARS = range(3, 20)
_SYLLABLES = re.compile("[가-힣]{2,}")


def without_honorifics(name: str) -> list[str]:
    """Return the name, then ever barer forms of it, since a name may end like an honorific."""
    forms = [name]
    for honorific in _HONORIFICS:
        forms.append(honorific.sub("", forms[-1]))
    return list(dict.fromkeys(filter(None, forms)))


def split_rank(name: str) -> tuple[str, str]:
    """Split a profile's name from a rank that was typed after it: `김철수 부장`."""
    rank = _RANK_AT_END.search(name)
    # Without a space, `이상무` is likelier a whole name than a 상무.
    if rank is None or (len(name) <= 3 and " " not in name):
        return name, ""
    return name[: rank.start()], rank[0].strip()


@lru_cache(maxsize=4096)
def title_forms(title: str) -> frozenset[str]:
    """Return what a holder of the title may be called: its ranks, and any run of its words."""
    title = _OF_ANOTHER.sub(" ", title)
    words = re.findall(r"\w+", title)[:_MOST_TITLE_WORDS]
    runs = {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
    if duties := [run.removesuffix("자") for run in runs if run.endswith(("담당", "담당자"))]:
        runs.update(duty + ending for duty in (*duties, "담당") for ending in ("", "자"))
    return frozenset(runs.union(_RANK.findall(title)))


def same_post(title: str, in_use: Collection[str]) -> set[str]:
    """Return a title's other names: `ceo` for `대표`, and `engineer` for `엔지니어` if in use."""
    others = {name for names in _SAME_POST if title in names for name in names}
    if len(title) in _LOANWORD_CHARS:
        others.update(form for form in in_use if sound_the_same(title, form))
    return others


def sound_the_same(one: str, other: str) -> bool:
    """Whether a Hangul word and a Latin one do. A single syllable sounds like too many."""
    hangul, latin = (other, one) if one.isascii() else (one, other)
    return latin.isascii() and bool(_SYLLABLES.fullmatch(hangul)) and sound_alike(hangul, latin)


def split_title(written: str, in_use: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each way to read the text as a name, perhaps empty, and a title. Longer titles first.

    A title is a rank, or one of the forms `in_use`. Before a name it needs a space.
    """
    cuts = [
        at
        for at in range(len(written))
        if not at or written[at - 1] == " " or not written[at - 1 : at + 1].isascii()
    ]
    readings = [(written[:at], written[at:]) for at in cuts]
    readings += [(written[at:], written[:at]) for at in cuts[::-1] if written[at - 1] == " "]
    for name, title in readings:
        title = re.sub(r"\W", "", title)
        if title in RANKS or title in in_use or same_post(title, in_use):
            yield name.strip(), title
