"""Passwords and keys that only a label before them shows to be secret."""

import re
from collections.abc import Iterator

from backscroll.scope.redaction.spans import MARKER, Span
from backscroll.scope.redaction.values import (
    DATE_OR_RATIO,
    FIELD_NAME,
    HASH_OR_UUID,
    OTHER_SHAPE,
    PLACEHOLDER,
    QUOTED,
    VALUE_CHARS,
    WORD,
    bare_value,
    looks_generated,
    looks_like_key,
    looks_like_password,
    unquoted_span,
)

# Words that a text must hold for the slower patterns to be tried.
_LABEL_HINTS = ("pass", "pw", "p/w", "secret", "token", "key", "cred")
_EVERYDAY_WORD = re.compile("key(?:board|ring|word|stroke|map|pad|note)|monkey|credit|incredibl")
_KOREAN_HINT = re.compile("비밀|비번|암호|패스|토큰|시크릿|키(?:(?<![가-힣]키)|(?<=[증밀]키))")
PASSWORD_WORD = (
    r"(?<!\bno)pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|p/?w)|(?<=[a-z][_.])pass"
    r"|(?<=\bdb)p(?:ass|wd?)|(?-i:(?<=[A-Z]{2})(?<!BY)(?<!COM)(?<!NO)PASS(?==)|(?<=[a-z])Pwd?)"
    r"|비밀 ?번호|비번|패스 ?워드|암호"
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
_AFTER_KOREAN_WORDS = re.compile(r"(?:\(?[가-힣]{1,10}[),]? ){1,3}(?=[!-~]{6})")
_LINE_END = re.compile(r"[ \t]{0,40}+(?:$|[|(]|입니다|이에요|예요)", re.MULTILINE)
_MORE_WORDS = re.compile(r"(?: [a-z]{1,20}){1,8}(?= ?$| \|)", re.MULTILINE | re.IGNORECASE)
_SECOND_OF_PAIR = re.compile(r"[^\s/]{1,64}+ {0,2}/ {0,2}([!-~]{1,256}+)")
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
    r"|안내|^\([가-힣]+$|생년월일|사번|번호|니다|세요|[나까어]요|^\d{1,3}(?:~\d{1,3})?(?:자|글자|개|회|일|번|분)"
)
MARKDOWN_RULE = re.compile(r"[ :|]*+-[ :|-]*+$", re.MULTILINE)
# A form's row: a label, then a value, and no other cell.
_FORM_ROW = re.compile(
    rf"^(?:\| )?[^|!\n]{{0,20}}?(?:{PASSWORD_WORD})(?: ?:)? \| ([!-{{}}~]{{4,256}}+)(?: \|)?$",
    re.IGNORECASE | re.MULTILINE,
)
# A label inside a longer name, or tied to its value by a program's syntax.
_SETTING = re.compile(
    rf"(?=[pstakc])(?:(?P<password>{PASSWORD_WORD})|{_KEY_WORD}|(?<=_)key|credentials?"
    r"|p(?:ass|wd?)(?==))"
    r"(?P<rest>(?:[_.-][a-z0-9]{1,20}+|(?-i:[A-Z][a-z0-9]{1,20}+)){0,4}+)"
    r"""(?:(?P<pair>["']?,?\s{1,20}+["']?value["']? ?[:=] ?)"""  # name: PASSWORD, value: x
    r"""|(?P<call>\( ?|["'] ?, ?)"""  # setPassword("x"), define("PASSWORD", "x")
    r"""|(?P<element>["']>)"""  # <property name="password">x
    r"""|["'\]]{0,2} ?(?:=>|=(?!=)|:) ?)""",  # PASSWORD_PROD=x
    re.IGNORECASE,
)
_DESCRIBES = re.compile(
    r"file|path|dir|ur[il]|name|id$|len|min|max|ttl|expir|time|days|polic|algo|type|field|label"
    r"|prompt|header|enabled|required|regex|pattern|encoder|method|mode|reset|auth|store|count",
    re.IGNORECASE,
)
_LABEL_WORD = re.compile(r"^[a-z_.-]*(?:password|secret|token)[a-z_.-]*$", re.IGNORECASE)
_LOGIN_WORD = re.compile(
    r"\bid\b|login|user|account|wi-?fi|zip|아이디|계정|로그인|와이파이|압축|파일|서버|접속|도어|현관|출입",
    re.IGNORECASE,
)
_SHIFT_WORD = re.compile(
    r"(?:오늘|내일|모레|어제|금일|[다이]음? ?번? ?[주달]|요일|주말|근무|당직|[주야]간조?"
    r"|\d[일월]|\d/\d\d?)\W{0,3}$"
)
_INSTRUCTION = re.compile(
    r"\b(?:reset|change|forgot(?:ten)?|recover|update|lost)(?: (?:a|the|your|my))? $", re.IGNORECASE
)
_MENU_STEP = re.compile(r"(?:[A-Z][a-z]{1,20}|[가-힣]{1,10})(?: \w{1,20})? [>»] ?[^\W\d]")
_MODEL_NUMBER = re.compile(r"\d{2,5}[A-Z]{0,3}")
_GOODS_WORD = re.compile(
    r"모델|제품|품[번목명]|재고|견적|[입출]고|발주|단가|수량|규격|장비|\d ?[대개]"
    r"|model|stock|series|part",
    re.IGNORECASE,
)
_NOUN = re.compile(
    r" (?!입니|이[에예고야요]|[예에]요|[임로으맞치쓰써넣]|누르|입력|사용|공유|참고)[가-힣]"
)
_TEST_WORD = re.compile(r"\b(?:tests?|qa|checks?|builds?|first|second|boarding) $", re.IGNORECASE)
_LENGTH_RULE = re.compile(r"\d\d?(?:[-~]\d\d?|\+)? (?:char|digit|letter|or more)")
_KOREAN_NAME = re.compile(
    "[김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남노하][가-힣]{2}(?:[님씨,].*)?"
)
_CONTEXT_CHARS = 30


def find_labelled(text: str) -> list[Span]:
    return [*_labelled_values(text), *_form_values(text), *_settings(text)]


def _form_values(text: str) -> Iterator[Span]:
    for row in _FORM_ROW.finditer(text) if "|" in text else ():
        is_header = MARKDOWN_RULE.match(text, row.end() + 1)
        is_text = any(kind.fullmatch(row[1]) for kind in (PLACEHOLDER, _ENGLISH_TALK, FIELD_NAME))
        if not (is_header or is_text):
            yield row.span(1)


def _settings(text: str) -> Iterator[Span]:
    for setting in _SETTING.finditer(text):
        quoted = QUOTED.match(text, setting.end())
        start, end = (
            quoted.span(quoted.lastindex or 0) if quoted else unquoted_span(text, setting.end())
        )
        value = text[start:end]
        if setting["element"]:
            value = value.partition("<")[0]
        if _DESCRIBES.search(setting["rest"]) or PLACEHOLDER.fullmatch(value):
            continue
        is_word = bool(re.fullmatch(r"[!-~]{4,}", value)) and not (
            FIELD_NAME.fullmatch(value) or _LABEL_WORD.search(value) or OTHER_SHAPE.fullmatch(value)
        )
        if setting["call"]:  # may as well be a list of field names, or a variable
            is_secret = bool(quoted) and looks_generated(value)
        elif setting["password"] and (
            setting["pair"] or setting["element"] or setting[0].isupper()
        ):
            is_secret = is_word or looks_like_password(value)
        else:
            is_secret = looks_like_password(value) or looks_like_key(value)
        if is_secret:
            yield start, start + len(value)


def has_label(text: str, lower: str) -> bool:
    for hint in _LABEL_HINTS:
        if hint in lower and hint in _EVERYDAY_WORD.sub("", lower):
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
        is_pair = is_pair and bool(label["sign"] or label["topic"])
        pair = _SECOND_OF_PAIR.match(text, label.end()) if is_pair else None
        if pair and not FIELD_NAME.fullmatch(second := bare_value(pair[1])):
            yield pair.start(1), pair.start(1) + len(second)  # ID/PW: admin / x


def _value_after_korean_words(text: str, label: re.Match[str]) -> Span | None:
    """As in `비밀번호는 기존과 같이 abc123!입니다`."""
    is_named = label["password"] and (label["sign"] or label["topic"]) and not label["below"]
    if not (is_named and (words := _AFTER_KOREAN_WORDS.match(text, label.end()))):
        return None
    start, end = unquoted_span(text, words.end())
    value = text[start:end]
    is_secret = looks_generated(value, shortest=6) and not re.fullmatch("[0-9a-f]{7,}", value)
    return (start, end) if is_secret or value == MARKER else None


def _value(text: str, label: re.Match[str]) -> Span | None:
    """What follows a label, unless it is talk or a placeholder."""
    quoted = QUOTED.match(text, label.end())
    start, end = quoted.span(quoted.lastindex or 0) if quoted else unquoted_span(text, label.end())
    value = text[start:end]
    if PLACEHOLDER.fullmatch(value) or (not quoted and _is_ordinary(text, label, value)):
        return None
    if label["bare"] and HASH_OR_UUID.fullmatch(value) and not _is_option(text, label):
        return None
    ends_line = bool(_LINE_END.match(text, quoted.end() if quoted else end))
    if not label["password"]:
        is_secret = _is_key(value, label, quoted=bool(quoted))
    elif not label["sign"] or label["below"]:
        is_secret = looks_generated(value) and _reads_as_value(text, label, end, ends_line)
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
    if is_secret and not quoted and end - start == VALUE_CHARS:
        end = rest.end() if (rest := WORD.match(text, end)) else end
    return (start, end) if is_secret else None


def _is_ordinary(text: str, label: re.Match[str], value: str) -> bool:
    """Whether the label has another sense here, or what follows it is not its value."""
    if label["sign"] == "=" or looks_like_password(value):
        return False
    before = text[max(label.start() - _CONTEXT_CHARS, 0) : label.start()]
    is_login = bool(_LOGIN_WORD.search(before))
    if _LENGTH_RULE.match(text, label.end()):
        return True
    if DATE_OR_RATIO.fullmatch(value):  # a birthday can be a password
        return not (label["sign"] and (is_login or label["password"] not in (None, "비번")))
    if label["password"] == "비번" and not is_login and not re.search("[!-~]{4}", value):
        # It also means "off duty", and then names people.
        return bool(_SHIFT_WORD.search(before) or _KOREAN_NAME.fullmatch(value))
    if label["bare"] and label["password"] in ("PW", "P/W") and _MODEL_NUMBER.fullmatch(value):
        names_goods = _GOODS_WORD.search(before) or _NOUN.match(text, label.end() + len(value))
        return not is_login and bool(names_goods)
    if not label["password"] and label[0][:4].lower() == "pass" and _TEST_WORD.search(before):
        return True
    if not value.rstrip(":：").isalpha():
        return False
    return bool(
        value.endswith((":", "："))  # the next label of an empty form
        or before.endswith("[sudo] ")  # its prompt shows nothing that is typed
        or FIELD_NAME.fullmatch(value)
        or _MENU_STEP.match(text, label.end())
        or (value.istitle() and _INSTRUCTION.search(before))
    )


def _is_key(value: str, label: re.Match[str], *, quoted: bool) -> bool:
    """`token` and `secret` are everyday words, so their values need more evidence."""
    if not label["sign"] or label["below"]:
        return looks_generated(value, shortest=20) and not value.isdigit()
    if label[0].lower().startswith("pass") and re.fullmatch(r"[A-Za-z]{3,}+\d[!-~]*", value):
        return True  # ID: admin, PASS: abc123
    if not re.fullmatch("[!-~]{8,}", value) or OTHER_SHAPE.fullmatch(value):
        return False
    is_setting = quoted or (label["sign"] == "=" and label[0].isupper())
    is_long = len(value) >= 20 and value.isalnum()
    return is_setting or is_long or (looks_generated(value) and not value.isdigit())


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
