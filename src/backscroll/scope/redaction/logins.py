"""A user name and a password, shared side by side."""

import re

from backscroll.scope.redaction.labels import PASSWORD_WORD
from backscroll.scope.redaction.spans import MARKER, Span
from backscroll.scope.redaction.values import (
    OTHER_SHAPE,
    PLACEHOLDER,
    WORD_AND_DIGITS,
    looks_generated,
    looks_like_password,
)

_NO_PLAIN_WORD = r"""(?= ?["'`]?(?=[!-.0-~]{4})[A-Za-z_.-]{0,40}+[!#-&*@^\d])"""
# One pattern for each, since a pattern that starts with a fixed character is far quicker to find.
_SEPARATORS = {
    "/": re.compile(rf"/(?<![/:]/){_NO_PLAIN_WORD}"),
    ":": re.compile(rf":(?! ){_NO_PLAIN_WORD}"),  # with a space, somebody is being addressed
    ",": re.compile(rf""",(?<=["'],){_NO_PLAIN_WORD}"""),
}
_USER = re.compile(r"""(?<![\w.@/:\\-])([A-Za-z][\w.@-]{1,63}|관리자)["'`]? ?$""", re.ASCII)
_PASSWORD = re.compile(r""" ?["'`]?((?:(?![()\[\]<>"'`,;/|])[!-~]){4,64}+)(?![/(])""")
_LOGIN_CUE = re.compile(
    rf"{PASSWORD_WORD}|log ?(?:in|on)|sign ?in|cred(?:s|ential)|account|auth\b|\bid\b|wi-?fi"
    r"|계정|아이디|로그인|접속|와이파이",
    re.IGNORECASE,
)
_USUAL_USER = re.compile(
    r"\w*admin\w*|root|sa|guest|test(?:er|user|\d+)|user\d?|postgres|관리자"
    r"|[\w.-]+@[\w-]+\.[\w.]+",
    re.IGNORECASE,
)
_ANNOUNCED = re.compile(
    rf"(?:{_LOGIN_CUE.pattern})(?:s| ?정보| info| details)?\)?(?: ?[:：-]|[은는]| is| with)? ?$",
    re.IGNORECASE,
)


def find_logins(text: str) -> list[Span]:
    """The password of `user / password`, `user:password` or `login("user", "password")`."""
    spans: list[Span] = []
    for mark, separator in _SEPARATORS.items():
        if mark in text and separator.search(text):
            spans += filter(None, map(_password_after, separator.finditer(text)))
    return spans


def _password_after(separator: re.Match[str]) -> Span | None:
    text, at = separator.string, separator.start()
    password = _PASSWORD.match(text, at + 1)
    if not password or not looks_generated(value := password[1].rstrip(".?")):
        return None
    user = _USER.search(text, max(at - 66, 0), at)
    if user and not PLACEHOLDER.fullmatch(value) and _is_login(user, separator[0], value):
        return password.start(1), password.start(1) + len(value)
    return None


def _stands_alone(user: str, value: str) -> bool:
    """With no word about logging in, `DS-12 / PR#1313` and `kim / lee22!` are only lists."""
    is_reference = re.fullmatch(r"[A-Z]+#\d+", value) or OTHER_SHAPE.fullmatch(user)
    has_symbol = re.search("[@#$%^&*]|!.|[A-Z].*!", value)
    return bool(has_symbol and not is_reference)


def _is_login(user: re.Match[str], separator: str, value: str) -> bool:
    text, at = user.string, user.end()
    before = text[max(user.start() - 40, 0) : user.start()].replace(MARKER, "")
    has_cue = bool(_LOGIN_CUE.search(before) or _LOGIN_CUE.search(text, at, at + len(value) + 16))
    is_usual, is_strong = bool(_USUAL_USER.fullmatch(user[1])), looks_like_password(value)
    if separator == ",":
        return is_strong and has_cue
    if separator == ":":
        return is_strong and (has_cue or is_usual)
    is_spaced = text[at - 1] == " " == text[at + 1]
    if is_strong:
        return has_cue or is_usual or (is_spaced and _stands_alone(user[1], value))
    if not (WORD_AND_DIGITS.fullmatch(value) or re.search("[!@#$]", value)):
        return False
    is_announced = _ANNOUNCED.search(before) and (is_spaced or not value.isdigit())
    return bool(is_announced) or (is_usual and (has_cue or is_spaced))
