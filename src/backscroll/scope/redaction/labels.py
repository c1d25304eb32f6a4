"""Passwords and keys that only a label before them shows to be secret."""

import re
from collections.abc import Iterator

from backscroll.scope.redaction.spans import MARKER, Span

_HINTS = (
    "pass",
    "pw",
    "p/w",
    "secret",
    "token",
    "key",
    "authoriz",
    "mysql",
    "curl ",
    "fied ",
    "jdbc",
    "redis-cli",
    "docker login",
)
_KOREAN_HINT = re.compile("비밀|비번|암호|패스|토큰|시크릿|키(?<=[증Ii ]키)")
PASSWORD_WORD = (
    r"(?<!\bno)pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|p/?w)|(?<=[a-z][_.])pass"
    r"|(?-i:(?<=[a-z])Pwd?)|비밀 ?번호|비번|패스워드|암호"
)
_KEY_WORD = (
    r"secret|token|(?<![a-z])pass|(?:api|access|secret|private|account|auth|app|service|license"
    r"|encryption|signing|master)[ _-]?key|토큰|시크릿(?: ?키)?|(?:api|인증|비밀) ?키"
)
# The first look-ahead lists the letters that a label starts with, only for speed.
_LABEL = re.compile(
    rf"(?=[pstaklem비패암토시인])(?:(?P<password>{PASSWORD_WORD})|{_KEY_WORD})"
    r"(?:[_ ]?(?:confirm(?:ation)?|확인|안내|정보)|(?:_?\d|s| is|[은는] ?)(?=[:=]))?"
    r"(?: ?\([^()\n]{1,20}\)| for [\w.@-]{1,30}(?: [\w.-]{1,30})?(?=:| is ))?"
    r"""[*_`"'\\\])】」]{0,4}+"""
    r"(?:[ \t\xa0\u3000]{0,40}+(?P<sign>=>|:=|=(?!=)|:(?!:)|：)(?:[*_]{1,3}(?=\s))?"
    r"[ \t\xa0\u3000]{0,40}+(?P<below>(?:[|>]-?)?\n\n?(?:```\n)?[ \t]{0,8})?"
    r"|(?:(?P<topic>[은는])|(?P<changed>[을를])|(?:[이가도;]|(?<=[가-힣])>)(?= )"
    r"| (?:is|was|to|->|[→▶>;-]|(?P<cell>\|))(?= ))[ \t]{0,4}+"
    r"|(?P<bare>[ \t]{1,4}+))",
    re.IGNORECASE,
)
_QUOTED = re.compile(
    r"""\\"([^"\n]{1,256}?)\\"|"((?:[^"\\\n]|\\.){0,256}+)"|'([^'\n]{0,256}+)'"""
    r"|`{1,3}+([^`\n]{1,256}+)`|[“‘]([^”’\n]{1,256}+)[”’]|\*\*([^\s*]{1,256}+)\*\*"
)
_WORD = re.compile(r"\S++")
_VALUE_CHARS = 256  # how much of a value is looked at
_NEXT_FIELD = re.compile(r"[&;,](?=[A-Za-z_ ]{2,20}=)")
_PARTICLE = re.compile(
    r"(?<=[!-~])(?:[입이예에였인라으로임요야고을를은는가][가-힣]{0,8}[.,!?~^]{0,4}$|\([가-힣].*)"
)
_AFTER_KOREAN_WORDS = re.compile(r"(?:\(?[가-힣]{1,10}[),]? ){1,3}(?=[!-~]{6})")
_LINE_END = re.compile(r"[ \t]{0,40}+(?:$|[|(]|입니다|이에요|예요)", re.MULTILINE)
_MORE_WORDS = re.compile(r"(?: [a-z]{1,20}){1,8}(?= ?$| \|)", re.MULTILINE | re.IGNORECASE)
_SECOND_OF_PAIR = re.compile(r"[^\s/]{1,64}+ {0,2}/ {0,2}([!-~]{1,256}+)")
_PLACEHOLDER = re.compile(
    r"\[redacted\].*|[\W_]{0,3}|([\W_x])\1+|<[^<>\d]*>?|\$\{.*|\{\{.*|\$\(.*|(?-i:\$[A-Z_]+)"
    r"|%\(?\w+[%)]s?|%s"
    r"|\{[a-z_]*\}|(?:os\.|process\.env|self\.|request\.|settings\.|config\.|getenv).*|https?://.*"
    r"|/(?:home|users|root|usr|etc|var|opt|tmp|run)\b.*|null|none|nil|true|false|yes|no|n/a|str"
    r"|string|required|optional|(?:optional|secretstr)\[.*|(?:input|getpass|prompt)(?:\.\w+)?\(.*"
    r"|(?:[a-z_]+\.)+\w*(?:password|token|secret)",
    re.IGNORECASE,
)
_ENGLISH_TALK = re.compile(
    r"(?:i|i'm|i've|it|it's|its|is|are|was|a|an|the|my|your|our|you|we|they|he|she|this|that|that's"
    r"|there|how|what|why|when|where|which|who|can|can't|cannot|could|do|does|did|don't|doesn't|not"
    r"|no|and|or|but|so|if|in|on|at|of|to|for|from|with|as|has|have|will|should|must|please|see|ask"
    r"|use|same|just|try|then|enter|type|reset|changed?|expired|incorrect|invalid|wrong|forgot"
    r"|authentication|permission|command|sorry|unchanged|updated|blank|empty|minimum|thanks"
    r"|click|contact|check|follow|go)\W?",
    re.IGNORECASE,
)
_KOREAN_TALK = re.compile(
    r"변경|문의|없|동일|별도|필수|초기화|재설정|분실|참고|참조|전달|공유|입력|확인|만료|미정|오류|비공개"
    r"|생년월일|사번|번호|니다|세요|[나까어]요|^\d{1,3}(?:~\d{1,3})?(?:자|글자|개|회|일|번|분)"
)
_NOT_A_PASSWORD = re.compile(
    r"\d{4}[-./]\d\d?[-./]\d\d?.*|v?\d+(?:\.\d+)+|\d+[-~]\d+|\d\d?:\d\d.*|(?-i:[A-Z]{2,8}-\d+)|#\d+"
    r"|1password|(?:aes|sha|md|rsa|base|utf|argon|pbkdf|oauth|wpa|fido)-?\d+\w{0,2}|@[\w.-]+|.*\(\)?"
    r"|[\w.+-]+@[\w-]+\.[a-z.]+|\d+-?(?:char|digit|bit|day)\w*",
    re.IGNORECASE,
)
# In a short hash letters and digits alternate, as they seldom do in a password like `abcd1234`.
_HASH_OR_UUID = re.compile(
    r"(?=.*\d[a-f]+\d+[a-f])[0-9a-f]{7,12}|[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}"
)
MARKDOWN_RULE = re.compile(r"[ :|]*+-[ :|-]*+$", re.MULTILINE)
# A form's row: a label, then a value, and no other cell.
_FORM_ROW = re.compile(
    rf"^(?:\| )?[^|!\n]{{0,20}}?(?:{PASSWORD_WORD})(?: ?:)? \| ([!-{{}}~]{{4,256}}+)(?: \|)?$",
    re.IGNORECASE | re.MULTILINE,
)
_IN_COMMAND = re.compile(
    r"""(?i:authorization)["']?\ ?[:=,]\ {0,4}["']?
        (?i:basic|bearer|token)\ (?=[\w.~+/-]{0,80}[0-9A-Z=])(?![A-Z_]{1,40}\b)([\w.~+/=-]{6,}+)
    | mysql\w{0,8}\ [^\n]{0,120}?(?<=\ )-p(?!\[redacted)([!-~]{3,}+)
    | curl\ [^\n]{0,200}?(?<=\ )(?:-u|--user)\ ["']?[\w.@-]{1,64}:(?!\$)([^\s"']++)
    | jdbc:oracle:\w{1,8}:\w{1,64}/([^\s@]{1,128}+)@
    | (?:redis-cli|docker\ login)\ [^\n]{0,120}?(?<=\ )-[ap]\ (?!["']?\$|\d{2,5}\b)([!-~]++)
    | sshpass\ -p\ ?([!-~]++)
    | (?i:identified\ (?:with\ \w{1,40}\ )?by|(?:with|encrypted)\ password)\ '([^'\n]{1,256}+)'
    | <[\w:.-]{0,30}(?i:password|secret)>([^<\n]{1,256}+)</""",
    re.VERBOSE | re.ASCII,
)


def find_labelled(text: str, plain: bytes) -> list[Span]:
    if not _has_label(text, plain):
        return []
    in_commands = (match.span(match.lastindex or 0) for match in _IN_COMMAND.finditer(text))
    return [*_labelled_values(text), *in_commands, *_form_values(text)]


def _form_values(text: str) -> Iterator[Span]:
    for row in _FORM_ROW.finditer(text) if "|" in text else ():
        is_header = MARKDOWN_RULE.match(text, row.end() + 1)
        if not (is_header or _PLACEHOLDER.fullmatch(row[1]) or _ENGLISH_TALK.fullmatch(row[1])):
            yield row.span(1)


def _has_label(text: str, plain: bytes) -> bool:
    lower = plain.lower().decode()
    for hint in _HINTS:
        if hint in lower:
            return True
    return not text.isascii() and bool(_KOREAN_HINT.search(text))


def _labelled_values(text: str) -> Iterator[Span]:
    position = 0
    while label := _LABEL.search(text, position):
        position = label.end()
        if span := _value_after_korean_words(text, label) or _value(text, label):
            yield span
            position = span[1]
        is_pair = text[max(label.start() - 2, 0) : label.start()].strip().endswith("/")
        if is_pair and label["sign"] and (pair := _SECOND_OF_PAIR.match(text, label.end())):
            yield pair.start(1), pair.start(1) + len(_bare_value(pair[1]))  # ID/PW: admin / x


def _value_after_korean_words(text: str, label: re.Match[str]) -> Span | None:
    """As in `비밀번호는 기존과 같이 abc123!입니다`."""
    is_named = label["password"] and (label["sign"] or label["topic"]) and not label["below"]
    if not (is_named and (words := _AFTER_KOREAN_WORDS.match(text, label.end()))):
        return None
    start, end = _unquoted_span(text, words.end())
    value = text[start:end]
    is_secret = _looks_generated(value, shortest=6) and not re.fullmatch("[0-9a-f]{7,}", value)
    return (start, end) if is_secret or value == MARKER else None


def _value(text: str, label: re.Match[str]) -> Span | None:
    """What follows a label, unless it is talk or a placeholder."""
    quoted = _QUOTED.match(text, label.end())
    start, end = quoted.span(quoted.lastindex or 0) if quoted else _unquoted_span(text, label.end())
    value = text[start:end]
    if _PLACEHOLDER.fullmatch(value):
        return None
    if label["bare"] and _HASH_OR_UUID.fullmatch(value) and not _is_option(text, label):
        return None
    ends_line = bool(_LINE_END.match(text, quoted.end() if quoted else end))
    if not label["password"]:
        is_secret = _is_key(value, label, quoted=bool(quoted))
    elif not label["sign"] or label["below"]:
        is_secret = _looks_generated(value) and _reads_as_value(text, label, end, ends_line)
        is_stated = not label["bare"] if quoted else text.startswith(("입니다", "이에요"), end)
        is_secret = is_secret or (is_stated and value.isascii() and value.isalpha())
    elif quoted:
        is_secret = True
    elif not value.isascii():
        is_talk = _KOREAN_TALK.search(value) or (value.isalpha() and not ends_line)
        is_secret = not is_talk or bool(re.search(r"[!-~]{6}|\d{4}$", value))
    else:
        is_secret = ends_line or label["sign"] == "=" or not _ENGLISH_TALK.fullmatch(value)
        more = _MORE_WORDS.match(text, end) if value.isalpha() else None
        if more and not any(map(_ENGLISH_TALK.fullmatch, more[0].split())):  # a passphrase
            end = more.end()
    if is_secret and not quoted and end - start == _VALUE_CHARS:
        end = rest.end() if (rest := _WORD.match(text, end)) else end
    return (start, end) if is_secret else None


def _is_key(value: str, label: re.Match[str], *, quoted: bool) -> bool:
    """`token` and `secret` are everyday words, so their values need more evidence."""
    if not label["sign"] or label["below"]:
        return _looks_generated(value, shortest=20) and not value.isdigit()
    if label[0].lower().startswith("pass") and re.fullmatch(r"[A-Za-z]{3,}+\d[!-~]*", value):
        return True  # ID: admin, PASS: abc123
    if not re.fullmatch("[!-~]{8,}", value) or _NOT_A_PASSWORD.fullmatch(value):
        return False
    is_setting = quoted or (label["sign"] == "=" and label[0].isupper())
    is_long = len(value) >= 20 and value.isalnum()
    return is_setting or is_long or (_looks_generated(value) and not value.isdigit())


def _reads_as_value(text: str, label: re.Match[str], end: int, ends_line: bool) -> bool:
    """Without `:` or `=` right before it, a word with digits may be a user's name or a count."""
    if label["changed"]:  # 비밀번호를 abc123으로 바꿨습니다
        return "로" in text[end : end + 4]
    if label["below"] or label["cell"]:
        is_command = "!" in text[max(label.start() - 10, 0) : label.start()]
        return ends_line and not is_command and not re.search("[:=]", text[label.end() : end])
    if label["bare"] and label["password"].lower() in ("password", "passwd"):
        return _is_option(text, label) or not re.fullmatch(r"[a-z]+\d+", text[label.end() : end])
    return True


def _is_option(text: str, label: re.Match[str]) -> bool:
    return text.endswith("-", 0, label.start())


def _unquoted_span(text: str, start: int) -> Span:
    word = _WORD.match(text, start, start + _VALUE_CHARS)
    return start, start + (len(_bare_value(word[0])) if word else 0)


def _bare_value(word: str) -> str:
    """An unquoted value without the punctuation, particle or next field that touches it."""
    word = _PARTICLE.sub("", _NEXT_FIELD.split(word, maxsplit=1)[0])
    return word if word.endswith(MARKER) else word.rstrip(".,;)\"'`")


def _looks_generated(value: str, shortest: int = 4) -> bool:
    return (
        len(value) >= shortest
        and value.isascii()
        and " " not in value
        and bool(re.search(r"\d|[!@#$%^&*+].*\w|\w[@#$%^&]|(?:[a-z][A-Z].{0,4}){4}", value))
        and not _NOT_A_PASSWORD.fullmatch(value)
    )
