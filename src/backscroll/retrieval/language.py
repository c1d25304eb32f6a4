"""What query analysis knows of English and Korean: stop words, affixes and likely misspellings."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise, permutations
from string import ascii_lowercase

from backscroll.index.terms import stem, tokenise

_ENGLISH = """
    a about am an and any are as at be been being but by can could did didn do does doesn for from
    had has have he her him his how i if in into is isn it its me my of on or our please she should
    so some than that the their them then there these they this those to us was we were what when
    where which who whom whose why will with would you your
"""
_KOREAN = """
    은 는 이 가 을 를 의 에 도 로 와 과 에서 으로 그 저 및 등 수 것 거 게 건 좀 더 안 못 왜 뭐 몇
    때 중 할 한 해 줘 무엇 무슨 어떤 어떻 어떻게 어느 언제 어디 누구 누가 얼마 얼마나 뭐야 뭔가요
    뭐예요 뭐였 알려 알려줘 주세요 있나 있는 있어 있을 있습 하나요 하는 해야 해요 했나 되나 되는
    인가 대한 대해 관련 위한 위해 그리고 또는 혹시
"""
STOP_WORDS = frozenset((_ENGLISH + _KOREAN).split())
# Stop words only where they open a query: `describe the plan`, but `kubectl describe`.
REQUEST_WORDS = frozenset(("describe", "explain", "summarise", "summarize"))

_PARTICLE = re.compile(
    "(?:에서|에게|한테|으로|부터|까지|처럼|보다|이랑|이나|이란|이라고|[로에와과랑의])?"
    "[이가은는을를도만의]?$"
)
_VERB_ENDING = re.compile(
    "(?:[하되해했됐한할된될합됩인입있었았였]"
    "[는은을던여어기고지게면며다야서도까나가요니습시오세주줘라래죠었였겠데려줄십에로를]{0,6}"
    "|습니[다까]|[는은을]지|[나까세어아예에]요)$"
)

_OTHER_ENDING = re.compile(
    "[들님씨]?(?:[이라랑나요야임엔]|이?[고며면든죠다]|예요|마다|조차|밖에|짜리|어치|정도)?"
)
# Single syllables that open or close a compound: `재배포`, `김부장`, `견적서`.
PREFIXES = frozenset("재미비무불부신구총전현각본타대소고저초최월연주일내외새첫이그김박정")
SUFFIXES = frozenset(
    "서율률팀비료실일자금부과장님들용별중후전시상내외적성화권증표록안건처사원가액량수값명법제형식판"
    "품물기회국청소점측간분날때쪽차세력도계관업인망급직단위어아고다요은는을지게면며니음함됨"
)

_WORD = re.compile("[a-z]{5,20}")
_SYLLABLES = re.compile("[가-힣]{2}")
_KEY_ROWS = "qwertyuiop asdfghjkl zxcvbnm ㅂㅈㄷㄱㅅ ㅛㅕㅑㅐㅔ ㅁㄴㅇㄹㅎ ㅗㅓㅏㅣ ㅋㅌㅊㅍ ㅠㅜㅡ"
_SOUND_ALIKE = "aeiouy cks sz ㅐㅔ ㅒㅖ ㅔㅖ ㅙㅚㅞ ㅢㅣ ㅗㅜ ㄱㄲ ㄷㄸ ㅂㅃ ㅅㅆ ㅈㅉ"
_SLIPS = {
    *(pair for row in _KEY_ROWS.split() for pair in (*pairwise(row), *pairwise(row[::-1]))),
    *(pair for group in _SOUND_ALIKE.split() for pair in permutations(group, 2)),
}
# A syllable's first consonant, vowel and last consonant, in Unicode's order.
_JAMO = (
    ("ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ", 21 * 28),
    ("ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ", 28),
    (" ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ", 1),
)


def stop_words(text: str) -> set[str]:
    """Return those of a query's words, as `tokenise` gives them, that say little."""
    words, runs = tokenise(text)
    acronyms = re.findall(r"(?<![A-Za-z])[A-Z]{2,}(?![A-Za-z])", text)  # `IT`, `US`
    found = {word for word in words if word.replace("’", "'").partition("'")[0] in STOP_WORDS}
    found |= REQUEST_WORDS.intersection([word for word in words if word not in found][:1])
    found -= set(map(str.lower, acronyms))
    attached = re.findall("(?<=[0-9A-Za-z+#)])[가-힣]+", unicodedata.normalize("NFKC", text))
    found |= set(filter(_PARTICLE.fullmatch, attached))  # `Redis에서`
    korean = (word for run in runs for word in run)
    return found | {one for one in korean if {one, one[: stem_length(one)]} & STOP_WORDS}


def is_ending(syllables: str) -> bool:
    """Whether these syllables, after a noun, add only grammar. None at all do."""
    return any(one.fullmatch(syllables) for one in (_PARTICLE, _VERB_ENDING, _OTHER_ENDING))


def stem_length(word: str) -> int:
    """Count the syllables before a particle or ending. Two stay, as many nouns end like one."""
    ending = _VERB_ENDING.search(word, 2) or _PARTICLE.search(word, 2)
    return ending.start() if ending else len(word)


def is_short_noun(word: str) -> bool:
    """Whether this may be a one-syllable noun: `돈`, `돈이`, `차를`, not `회의` or `차이`."""
    closed = (ord(word[0]) - ord("가")) % 28 > 0
    fitting = ("이", "은", "을", "으로") if closed else ("는", "를")
    return word[1:] in ("", "에", "에서", *fitting)


def close_terms(word: str) -> list[str]:
    """Return the terms one slip away from a word. A code, a number or a short word has none."""
    if _WORD.fullmatch(word):
        return sorted(set(map(stem, _close_words(word))))
    if _SYLLABLES.match(word):
        return [one + word[1] for one in _close_syllables(word[0])] + [
            word[0] + one for one in _close_syllables(word[1])
        ]
    return []


def _close_words(word: str) -> Iterator[str]:
    # Slips are rare in the first letter, and the last often tells two names apart: `nodea`.
    for at in range(1, len(word)):
        head, letter, tail = word[:at], word[at], word[at + 1 :]
        yield from (head + other + letter + tail for other in ascii_lowercase)
        if tail:
            yield head + tail
            yield head + tail[0] + letter + tail[1:]
            yield from (head + one + tail for one in ascii_lowercase if (letter, one) in _SLIPS)


def _close_syllables(syllable: str) -> Iterator[str]:
    for letters, step in _JAMO:
        typed = (ord(syllable) - ord("가")) // step % len(letters)
        for at, letter in enumerate(letters):
            if (letters[typed], letter) in _SLIPS:
                yield chr(ord(syllable) + (at - typed) * step)
