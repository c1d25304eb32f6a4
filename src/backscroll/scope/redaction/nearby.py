"""Secrets whose label is loosely tied to them, so that their own look must do the rest."""

import re
from collections.abc import Iterator

from backscroll.scope.redaction.labels import PASSWORD_WORD
from backscroll.scope.redaction.spans import Span
from backscroll.scope.redaction.values import (
    PLACEHOLDER,
    WORD_AND_DIGITS,
    looks_like_key,
    looks_like_password,
)

_REACH_CHARS = 60

_CUE = re.compile(
    rf"(?=[pstkc비패암토시키인])(?:(?P<password>(?:{PASSWORD_WORD})(?!화)|credential|creds\b)"
    r"|secret|token|(?<!public )(?<!pub)(?<!gpg )(?<!pgp )(?<!host )(?<!recv-)keys?(?-i:(?![a-z]))"
    r"|토큰|시크릿|(?<![가-힣])키(?![가-힣]{2})|인증키)",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"""(?:(?![()\[\]{}<>"'`,;:|])[!-~])++""")
_LONE_WORD = re.compile(r"\n[!-~]{6,256}+ ?(?:$|[가-힣])", re.MULTILINE)
_ADDRESS = re.compile(r"\w://\S*+")
_NAMED_AFTERWARDS = re.compile(
    r"""(?<![!-~])["'`]?([!-~]{6,64}?)["'`]? ?(?:[이가] |이게 |is (?:the|my|your|our) |<-+ ?|← ?)"""
    r"(?:\w{1,10} )?$"
)
_HANDED_OVER = re.compile(
    r"(?: ?(?:재?발급|공유|전달|초기화|재?설정|변경)[가-힣]{0,5}(?: 완료)? ?[:：] ?| ?[(\[「]|-)"
)
_UNIT = re.compile(r"[년월일자회번개명원]")
_EXCLAIMED = re.compile(r"[a-z]+\d*!")  # as likely "well done, kim99!"
_SENTENCE_END = re.compile(r"[.?!] +[A-Z]")
_OTHER_FIELD = re.compile(
    r"(?:\b(?:id|user(?:name)?|ssid|host|commit|ticket)|아이디|계정)[은는]?\W{0,4}$", re.IGNORECASE
)


def find_near_labels(text: str) -> Iterator[Span]:
    """As in `임시 비밀번호 발급: …`, `your password (…) expires` or `… is the password`."""
    done = 0
    for cue in _CUE.finditer(text):
        if cue["password"]:
            start = max(cue.start() - _REACH_CHARS, 0)
            before = _NAMED_AFTERWARDS.search(text, start, cue.start())
            if before and looks_like_password(before[1]):
                yield before.span(1)
        start, done = max(cue.end(), done), _reach(text, cue.end())
        while (token := _TOKEN.search(text, start, done + 1)) and token.start() < done:
            whole = _ADDRESS.match(text, token.end() - 1) or _TOKEN.match(text, token.start())
            assert whole
            start = whole.end()
            if whole.re is _TOKEN and (span := _secret_in(whole, cue)):
                yield span
        done = max(done, start)


def _reach(text: str, start: int) -> int:
    """Where a label stops counting: at its line's end, or the next line's if that is one word."""
    end = min(start + _REACH_CHARS, len(text))
    line_end = text.find("\n", start, end)
    if line_end < 0:
        return end
    return line_end + 2 if _LONE_WORD.match(text, line_end) else line_end


def _secret_in(token: re.Match[str], cue: re.Match[str]) -> Span | None:
    text, (start, end) = token.string, token.span()
    if start == cue.end() and cue[0].isascii():  # the rest of the label's own word
        joint = re.match(r"[-=]|\w{0,40}=" + ("|[_/]" if cue[0] == "PW" else ""), token[0])
        if not joint:
            return None
        start += joint.end()
    elif named := re.match(r"[-=]+|[A-Za-z_.-]{1,40}=(?=[^=])", token[0]):
        if named[0][0].isalpha():  # another setting
            return None
        start += named.end()
    value = text[start:end].rstrip(".?")
    if _OTHER_FIELD.search(text, max(start - 16, 0), start) or PLACEHOLDER.fullmatch(value[:256]):
        return None
    if _EXCLAIMED.fullmatch(value) and _SENTENCE_END.search(text, cue.end(), start):
        return None
    is_handed_over = cue["password"] and _HANDED_OVER.fullmatch(text, cue.end(), start)
    if is_handed_over and WORD_AND_DIGITS.fullmatch(value) and not _UNIT.match(text, end):
        is_model_number = text[start - 1] == "-" and value.isdigit()
        return None if is_model_number else (start, start + len(value))
    is_secret = looks_like_key(value[:256]) or (cue["password"] and looks_like_password(value))
    return (start, start + len(value)) if is_secret else None
