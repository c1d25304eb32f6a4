"""What `later` knows of language: words that announce a change, quantities, and file versions."""

import re
import unicodedata

from backscroll.index.terms import literal_terms, stem

# Each Korean one is a pair of syllables, and so a term. It counts only at the start of a word.
# None should be a common name, such as 철수, since speakers are among a chunk's terms.
_KOREAN = """
    변경 취소 철회 정정 번복 개정 폐지 폐기 중단 보류 무산 연기 연장 단축 인상 인하 상향 하향 조정
    축소 확대 교체 대체 전환 이전 종료 해지 재개 증액 감액 삭감 백지 무효 롤백 원복 대신 앞으
    바뀌 바뀐 바뀝 바뀜 바꾸 바꿉 바꿔 바꿨 바꿈 미뤄 미룹 미뤘 미루 미룸 밀렸 밀려 앞당 당겨 당깁
    당겼 옮기 옮깁 옮겨 옮겼 옮김 엎어 뒤집 내립 내리 내렸 낮추 낮춥 낮춰 낮췄 올립 올리 올랐 오릅
    높입 높이 늘리 늘립 늘려 늘렸 늘어 줄이 줄입 줄여 줄였 줄어 없애 없앱 없앴 없어 없던
    접기 접습 그만
"""
_ENGLISH = """
    change cancel instead revert reverse revise replace supersede postpone delay reschedule move
    switch drop raise lower reduce increase extend shorten withdraw correction deprecate retire
    discontinue scrap rollback anymore longer cut push
"""
CHANGE_TERMS = frozenset([*_KOREAN.split(), *map(stem, _ENGLISH.split())])

# In English only forms that report a change count: `changed`, not `change`.
_CHANGE = re.compile(
    rf"(?<![가-힣])(?:{'|'.join(_KOREAN.split())})(?![가-힣]*(?:려면|[으하되]면|나요|까요))"
    r"|\b(?:(?:chang|cancell?|revert|revers|revis|replac|supersed|postpon|delay|reschedul|mov"
    r"|switch|dropp|rais|lower|reduc|increas|extend|shorten|deprecat|retir|discontinu|scrapp)"
    r"(?:ed|ing)|withdrawn?|instead|correction|rollback|anymore|no longer"
    r"|pushed (?:back|to)|cut(?:ting)?"
    r"|(?:moves|changes|drops|switches) (?:to|from)|replaces|supersedes|change of plans?)\b"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|[a-z]*ber)?\b"
_QUANTITIES = {
    "share": r"\d\s?(?:%|프로|퍼센트|퍼\b|percent)",
    "money": r"[\d십백천만억]\s?(?:원|달러|불\b|won\b|dollars|euros?|usd|krw)|[$€£₩]\s?\d",
    "date": r"\d\s?(?:월|일(?!간))|\b\d{1,2}/\d{1,2}\b|[월화수목금토일]요일|\d{4}-\d\d-\d\d"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day|\d(?:st|nd|rd|th)\b"
    rf"|\d {_MONTH}|\b{_MONTH} \d",
    "time": r"\d\s?(?:시(?!간)|[ap]m\b)|\d:\d\d",
    "period": r"\d\s?(?:시간|일간|주|개월|년|(?:hour|day|week|month|year)s?\b)",
}
_QUANTITY = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _QUANTITIES.items()))
_DATE = re.compile(
    r"(?<!\d)(20\d\d|\d\d(?=[01]\d[0-3]\d(?!\d)|년))(?:[-._년 ]*([01]?\d)(?:[-._월 ]*([0-3]?\d))?)?"
    r"(?!\d)[년월일]?도?"
)
_NUMBERED = re.compile(r"(?<![a-z])(?:v|ver|version|rev|r)[. ]?(\d+(?:\.\d+)*)|(\d+)\s?[차판]")
_VERSION_WORDS = re.compile(
    r"\(\d+\)|(?:최종|개정|수정|변경|최신|초안|사본|복사)[본판안]?|(?<![가-힣])(?:진짜|구|신)(?![가-힣])"
    r"|(?<![a-z])(?:final|draft|revised|revision|updated?|new|old|latest|copy(?: of)?)(?![a-z])"
)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def announces_change(folded: str) -> bool:
    return _CHANGE.search(folded) is not None


def quantity_kinds(folded: str) -> set[str]:
    """Return which of a share, money, a date, a time and a period the text states."""
    return {str(found.lastgroup) for found in _QUANTITY.finditer(folded)}


def _title(file_name: str) -> str:
    return re.sub(r"\.[a-z][a-z0-9]{1,4}$", "", fold(file_name)).replace("_", " ")


def bare_name(file_name: str) -> str:
    """Return a file's name without what tells its versions apart: a date, `v2`, `최종`."""
    name = _VERSION_WORDS.sub(" ", _DATE.sub(" ", _NUMBERED.sub(" ", _title(file_name))))
    return " ".join(re.findall(r"\w+", name))


def compare_editions(first_name: str, second_name: str) -> int:
    """Return 1 if the names say that the second is newer, -1 if older, and 0 if they do not say."""
    for pattern in (_DATE, _NUMBERED):
        first, second = (_numbers(pattern, name) for name in (first_name, second_name))
        if first and second and first != second:
            return 1 if second > first else -1
    return 0


def _numbers(pattern: re.Pattern[str], file_name: str) -> list[int]:
    found = pattern.search(_title(file_name))
    numbers = [int(n) for part in found.groups("") for n in part.split(".") if n] if found else []
    return [numbers[0] % 100, *numbers[1:]] if numbers and pattern is _DATE else numbers


def likeness(first: str, second: str) -> float:
    """Return the Dice coefficient of two texts' terms."""
    one, other = set(literal_terms(first).split()), set(literal_terms(second).split())
    return 2 * len(one & other) / (len(one) + len(other) or 1)
