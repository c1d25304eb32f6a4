"""How secret a value looks, whatever stands before it. The weaker a label, the more this counts."""

import re

from backscroll.scope.redaction.spans import MARKER, Span

VALUE_CHARS = 256  # how much of a value is looked at

QUOTED = re.compile(
    r"""\\"([^"\n]{1,256}?)\\"|"((?:[^"\\\n]|\\.){0,256}+)"|'([^'\n]{0,256}+)'"""
    r"|`{1,3}+([^`\n]{1,256}+)`|[“‘]([^”’\n]{1,256}+)[”’]|\*\*([^\s*]{1,256}+)\*\*"
)
WORD = re.compile(r"\S++")
PLACEHOLDER = re.compile(
    r"\[redacted\].*|[\W_]{0,3}|([\W_x])\1+|<[^<>\d]*>?|\$\{.*|\{\{.*|\$\(.*|(?-i:\$[A-Z_]+)"
    r"|%\(?\w+[%)]s?|%s|&[a-z.]+;"
    r"|\{[a-z_]*\}|(?:os\.|process\.env|self\.|request\.|settings\.|config\.|getenv).*|https?://.*"
    r"|/(?:home|users|root|usr|etc|var|opt|tmp|run)\b.*|null|none|nil|true|false|yes|no|n/a|str"
    r"|string|required|optional|(?:optional|secretstr)\[.*|(?:input|getpass|prompt)(?:\.\w+)?\(.*"
    r"|(?:[a-z_]+\.)+\w*(?:password|token|secret)|(?-i:[a-z]+[_.][a-z_.]+\([\w\"']*)",
    re.IGNORECASE,
)
# What a form or a table calls its fields.
FIELD_NAME = re.compile(
    r"\W{0,4}(?:(?:first|last|full|user|confirm|repeat|retype|new|old|current) ?"
    r"(?:name|id|password)?|id|name|login|account|e-?mail|phone|mobile|address|department|team"
    r"|title|role|date|notes?|remarks?|comments?|description|signature|url|host|server|port|type"
    r"|status|company|remember|submit|hint|아이디|계정|이메일|메일|사용자|이름|성명|성별|연락처|주소"
    r"|부서|소속|직[급위책]|사번|비고|서명|확인|날짜|회사|권한|용도|서버|구분|항목|내용|휴대폰|전화"
    r"|생년월일|[가-힣]{1,6} ?(?:번호|주소|일자|기간|사유|확인)"
    r"|(?:입사|신청|작성|등록|변경|만료)[일자]"
    r"|(?:담당|승인|사용|관리)자|(?:부서|회사|시스템|사용자|계정|서버)명)\W{0,4}",
    re.IGNORECASE,
)
DATE_OR_RATIO = re.compile(
    r"\d{4}[-./]\d\d?(?:[-./]\d\d?.*)?|[\d,]{1,7}/[\d,]{1,7}(?:\W.*)?|\d\d?:\d\d.*"
    r"|\d\d?(?:[,~-]\d\d?)*[월일].*"
)
OTHER_SHAPE = re.compile(
    rf"{DATE_OR_RATIO.pattern}|v?\d+(?:\.\d+)+|\d+[-~]\d+|(?-i:[A-Z]{{2,8}}-\d+)|#\d+"
    r"|1password|(?:aes|sha|md|rsa|base|utf|argon|pbkdf|oauth|wpa|fido)-?\d+\w{0,2}|@[\w.-]+|.*\(\)?"
    r"|[\w.+-]+@[\w-]+\.[a-z.]+|\d+-?(?:char|digit|bit|day)\w*",
    re.IGNORECASE,
)
# In a short hash letters and digits alternate, as they seldom do in a password like `abcd1234`.
HASH_OR_UUID = re.compile(r"(?=.*\d[a-f]+\d+[a-f])[0-9a-f]{7,12}|[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}")

# A poor password, which only a label or a user's name right before it tells from a product's name.
WORD_AND_DIGITS = re.compile(r"[A-Za-z]{3,}\d{2,}[A-Za-z!]*|\d{4,12}")

_NEXT_FIELD = re.compile(r"[&;,](?=[A-Za-z_ ]{2,20}=)")
_PARTICLE = re.compile(
    r"(?<=[!-~])(?:[입이예에였인라으로임요야고을를은는가][가-힣]{0,8}[.,!?~^]{0,4}$|\([가-힣].*)"
)
_PASSWORD_CHARACTERS = re.compile(r"[\w!@#$%^&*+?~.-]{6,64}", re.ASCII)
_NAME_OF_SOMETHING = re.compile(
    r".*\.[a-z]{2,4}\d?|.*\d\.\d.*|[\w.-]+@[\w.-]*(?:host|server|desktop|laptop|ubuntu|pc)[\w.-]*"
    r"|\w*#\d{1,5}(?<![a-z]#\d{4})|\$\w+|[\W_]*\d+[a-z]{1,4}[\W_]*|[*_~]+[^*_~]+[*_~]+|.*%[0-9A-F]{2}.*"
    r"|.*\.\..*|(?:x86|i[36]86|amd64|arm64|win(?:dows)?\d|ubuntu\d|0x).*",
    re.IGNORECASE,
)
_KEYBOARD_RUN = re.compile(r"1234|qwer|asdf|zxcv|1q2w|q1w2|1qaz|0000|1111|p[a@]ssw0", re.IGNORECASE)
_KEY_CHARACTERS = re.compile(r"[\w+/=.~-]{16,}", re.ASCII)
_CHARACTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


def unquoted_span(text: str, start: int) -> Span:
    word = WORD.match(text, start, start + VALUE_CHARS)
    return start, start + (len(bare_value(word[0])) if word else 0)


def bare_value(word: str) -> str:
    """An unquoted value without the punctuation, particle or next field that touches it."""
    word = _PARTICLE.sub("", _NEXT_FIELD.split(word, maxsplit=1)[0])
    return word if word.endswith(MARKER) else word.rstrip(".,;)\"'`")


def looks_generated(value: str, shortest: int = 4) -> bool:
    """Whether it is more than a word: enough right after a label."""
    return (
        len(value) >= shortest
        and value.isascii()
        and " " not in value
        and bool(re.search(r"\d|[!@#$%^&*+].*\w|\w[@#$%^&]|(?:[a-z][A-Z].{0,4}){4}", value))
        and not OTHER_SHAPE.fullmatch(value)
    )


def looks_like_password(value: str) -> bool:
    """Whether it is made the way password rules ask: enough anywhere near a label."""
    if not (_PASSWORD_CHARACTERS.fullmatch(value) and re.search("[A-Za-z]", value)):
        return False
    if any(shape.fullmatch(value) for shape in (OTHER_SHAPE, HASH_OR_UUID, _NAME_OF_SOMETHING)):
        return False
    word = value.rstrip("!?.~")  # these may end a sentence
    if not re.search(r"\d", value):
        return bool(re.search(r"\w[!#$%^]+\w|[!@#$%^&*]{2}(?<!!!)(?<!\*\*)$", word))
    is_long = len(value) >= 8
    is_mixed = word not in (word.lower(), word.upper()) and not re.search("[-_.]", word)
    return bool(
        re.search("[!@#$%^&*]", word)
        or (is_long and (value.endswith("!") or _KEYBOARD_RUN.search(value)))
        or (is_long and is_mixed and (re.search(r"\d{4}", word) or _is_scrambled(word)))
    )


def looks_like_key(value: str) -> bool:
    """Whether it is long and random, unlike a name made of words."""
    return (
        bool(_KEY_CHARACTERS.fullmatch(value))
        and not HASH_OR_UUID.fullmatch(value)
        and not re.fullmatch(r"[0-9a-f]{40}|[0-9A-F]{16}|[0-9A-F]{40}|0x\w+|.*\.[a-z]{2,4}", value)
        and bool(re.search(r"\d", value))
        and _is_scrambled(value)
    )


def _is_scrambled(value: str) -> bool:
    """Letters, capitals and digits take turns far oftener than words would have them."""
    parts = re.split(r"[\W_]+", value)
    turns = sum(max(len(_CHARACTER_RUN.findall(part)) - 1, 0) for part in parts)
    return turns >= max(3, len(value) / 5)
