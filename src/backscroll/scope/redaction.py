"""Secrets are replaced by a marker before text is stored or sent anywhere.

Each finder yields the spans to hide, and first makes a cheap test that ordinary chat fails. Every
repetition is bounded, or possessive and entered once per run, so time is linear in the text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle

REDACTION_VERSION = 1  # raise it with any change of rule, so that stored text is redacted again
MARKER = "[redacted]"

Span = tuple[int, int]

_MOST_PASSES = 8
_MARKERS = re.compile(re.escape(MARKER))


class Redactor:
    """The built-in rules, and the operator's own regular expressions."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def redact(self, text: str) -> str:
        """NFC `text` without its secrets, in as many lines. Redacting again changes nothing."""
        # A marker makes a word boundary, which can expose a secret that touched the hidden one.
        for _ in range(_MOST_PASSES):
            spans = self._find(text)
            if not spans or (hidden := _hide(text, spans)) == text:
                break
            text = hidden
        return text

    def redact_table(self, header: str, rows: str) -> str:
        """`rows`, one a line with cells joined by ` | `, also without their secret columns."""
        columns = {n for line in header.split("\n") for n in _secret_columns(_JOINT.split(line))}
        lines = _LINE.finditer(rows) if columns else ()
        spans = [span for row in lines for span in _cells(row, _JOINT, columns)]
        return self.redact(_hide(rows, spans))

    def _find(self, text: str) -> list[Span]:
        spans: list[Span] = []
        plain = text.encode("ascii", "replace")
        if _LONG_WORD in plain.translate(_WORD_CHARACTERS):
            spans += (match.span(match.lastindex or 0) for match in _TOKEN.finditer(text))
        if len(plain.translate(None, _NOT_DIGITS)) >= 13:
            spans += _personal_numbers(text)
        if "@" in text and "://" in text:
            spans += (match.span(1) for match in _URL_PASSWORD.finditer(text))
        if "PRIVATE KEY" in text or "Private-Lines" in text:
            spans += _private_keys(text)
        if _has_label(text, plain):
            spans += _labelled_values(text)
            spans += (match.span(match.lastindex or 0) for match in _IN_COMMAND.finditer(text))
        if "\n" in text:
            spans += _pasted_tables(text)
        for pattern in self._patterns:
            spans += (match.span() for match in pattern.finditer(text) if match[0].strip())
        return spans


def _hide(text: str, spans: Iterable[Span]) -> str:
    """One marker for each group of overlapping spans. A marker already there is never cut up."""
    pieces, done = [], 0
    for start, end in sorted([*spans, *(match.span() for match in _MARKERS.finditer(text))]):
        if start >= done:
            pieces += [text[done:start], MARKER]
        if end > done:
            pieces.append("\n" * text.count("\n", max(start, done), end))
            done = end
    return "".join(pieces) + text[done:]


# Keys and tokens of well-known shapes. Where there is a group, only that is hidden.

_WORD_CHARACTERS = re.sub(rb"[\w.%+/=~-]", b"a", bytes(range(256)))
_LONG_WORD = b"a" * 16  # every shape holds so long a run of those characters
_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9])(?:
      (?<![\w-])sk-(?=[\w-]{0,80}[A-Z0-9])(?=[\w-]{0,80}[A-Za-z0-9]{16})[\w-]{20,}+  # OpenAI
    | (?:[sr]k_(?:live|test)|(?:live|test)_g?sk|whsec)_[A-Za-z0-9]{16,}+    # Stripe, Toss
    | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])                    # AWS
    | gh[pousr]_[A-Za-z0-9]{30,}+ | github_pat_\w{30,}+ | gl(?:pat|rt|dt|ptt)-[\w-]{20,}+
    | (?:xoxe\.)?(?:xox[a-z]|xapp)-\d[\w%-]{9,}+                            # Slack
    | AIza[\w-]{35,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+ | 1//0[\w-]{40,}+  # Google
    | (?:hf|npm|gsk|up|ntn|secret|lin_api|r8|dop_v1|shpat|shpss)_[A-Za-z0-9]{28,}+
    | (?:xai|pplx)-[A-Za-z0-9]{40,}+ | (?:pypi-AgE|ATATT3|dckr_pat_|hvs\.|glsa_)[\w=-]{24,}+
    | SG\.[\w-]{16,32}\.[\w-]{32,}+ | AGE-SECRET-KEY-1[A-Z0-9]{50,}+
    | (?:bot)?\d{8,10}:AA[\w-]{30,}+                                        # Telegram
    | (?<![\w-])eyJ[\w-]{8,}+\.[\w-]{2,}+(?:\.[\w-]*+){1,3}                 # JWT
    | hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]{20,}+)
    | discord(?:app)?\.com/api/webhooks/\d{1,24}/([\w-]{20,}+)
    | webhook\.office\.com/webhookb2/([\w@/-]{20,}+)
    | hooks/([a-z0-9]{26})(?![\w-])                                         # Mattermost
    | (?<=[?&;])(?i:pub_secret|sig|signature|x-amz-signature|x-goog-signature)=([\w%+/=-]{10,}+)
    | (?i:bearer)\ {1,4}(?=[\w.~+/-]{0,80}(?:\d|[a-z][A-Z][a-z]{0,3}[A-Z]))([\w.~+/-]{15,}[\w=]=?)
    )""",
    re.VERBOSE | re.ASCII,
)
# A password may hold an unescaped `@`, but `host:8080?to=a@b` holds none.
_URL_PASSWORD = re.compile(
    r"://(?:\[redacted\]|[^\s:/?#\[]){0,128}+:(?!\d{1,5}[/?#|>,)])([^\s/]{1,256})@(?=[\w\[])"
)

# Private keys

_KEY_EDGE = re.compile(r"(?:[-–—]{1,5} ?)?(BEGIN|END) (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY"
                       r"(?: BLOCK)?(?: ?[-–—]{1,5})?")  # fmt: skip
_KEY_GAP = r"""(?:[\s>"',`]|\\{1,2}[rn]|<br>|\+\ ){0,40}+"""
_KEY_BODY = re.compile(
    rf"""(?:{_KEY_GAP}(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,80}}+){{0,4}}+
    (?:{_KEY_GAP}(?:[A-Za-z0-9+/=]{{16,}}+|(?:MI|b3B)[A-Za-z0-9+/]{{2,}}+))++
    (?:(?:\n|\\n)[A-Za-z0-9+/=]{{1,15}}+(?=$|\.\.\.|…|\\n))?""",
    re.VERBOSE | re.MULTILINE,
)
_KEY_LINE = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40}")
_PUTTY_KEY = re.compile(r"Private-Lines: \d{1,3}((?:\s{1,4}[A-Za-z0-9+/=]++(?![\w-]))++)")
_LONGEST_KEY_CHARS = 16_000


def _private_keys(text: str) -> Iterator[Span]:
    """Whole keys, and those that lost their start or end. Talk of the armour lines stays."""
    opening, previous_end = None, 0
    for edge in _KEY_EDGE.finditer(text):
        if edge[1] == "BEGIN":
            if body := _KEY_BODY.match(text, edge.end()):
                yield edge.start(), body.end()
        else:
            earliest = max(previous_end, edge.start() - _LONGEST_KEY_CHARS)
            if opening and earliest == previous_end and _KEY_BODY.match(text, opening.end()):
                yield opening.start(), edge.end()
            elif line := _KEY_LINE.search(text, earliest, edge.start()):
                yield line.start(), edge.end()
        opening, previous_end = edge if edge[1] == "BEGIN" else None, edge.end()
    yield from (match.span(1) for match in _PUTTY_KEY.finditer(text))


# Resident registration and card numbers. `\b` would not do: a Korean particle may follow.

_NOT_DIGITS = bytes(range(256)).translate(None, b"0123456789")
_NUMBER = re.compile(
    r"""(?=\d)(?<![A-Za-z0-9])(?<!\d[.-])(?=(?:
      (?P<resident>\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\ ?[-‐‑–—−－]\ ?|\ )?[1-8]\d{6})
    | (?P<card>\d{14,16} | \d{4}(?P<gap>\ ?[-‐‑–—−－]\ ?|\ {1,2}|\.)
        (?:\d{6}(?P=gap)\d{4,5} | \d{4}(?P=gap)\d{4}(?P=gap)\d{3,4}))
    )(?![A-Za-z0-9]|[.-]\d{3}))""",
    re.VERBOSE | re.ASCII,
)
_OTHER_NUMBER = re.compile(
    r"(?:(?:주문|발주|송장|운송장|접수|승인|거래|계좌|법인|법인 ?등록|문서|계약|관리|일련) ?번호"
    r"|주문|송장|계좌|바코드|\b(?:order|invoice|tracking|serial|barcode|isbn|imei)"
    r"(?:[ _]?(?:number|no|id))?)[은는이가]?(?: is)?[\s:=#.*\"'`(]{0,6}$"
    r"|(?-i:\b(?!RRN|CARD|VISA)[A-Z]{2,5}-)$|/status/$",
    re.IGNORECASE,
)
_RESIDENT_WORD = re.compile(r"주민|외국인|resident|rrn|jumin|ssn", re.IGNORECASE)
_CARD_WORD = re.compile(r"카드|법카|card|visa|amex", re.IGNORECASE)
_CARD_ISSUER = re.compile(r"(?:4|5[1-5]|6|35|9)\d{14,15}(?<=\d{16})|3[47]\d{13}|3[068]\d{12}")
_CONTEXT_CHARS = 30


def _personal_numbers(text: str) -> Iterator[Span]:
    for match in _NUMBER.finditer(text):
        kind = "resident" if match["resident"] else "card"
        before = text[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]
        is_secret = _is_resident_number if kind == "resident" else _is_card_number
        if is_secret(match[kind], before) and not _OTHER_NUMBER.search(before):
            yield match.span(kind)


def _is_resident_number(written: str, before: str) -> bool:
    # Numbers issued since October 2020 have no check digit, so the usual form needs none.
    if not written.replace(" ", "").isdigit() or _RESIDENT_WORD.search(before):
        return True
    digits = [int(digit) for digit in written if digit != " "]
    year = int(written[:2])
    could_be_alive = year >= 20 if digits[6] in (1, 2, 5, 6) else year <= 40
    total = sum(digit * weight for digit, weight in zip(digits[:12], cycle(range(2, 10))))
    check = (11 - total % 11) % 10
    checks = (check, (check + 2) % 10) if digits[6] > 4 else (check,)  # foreigners' add two
    is_timestamp = written.isdigit() and digits[0] == 1
    return could_be_alive and not is_timestamp and digits[12] in checks


def _is_card_number(written: str, before: str) -> bool:
    digits = re.sub(r"\D", "", written)
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    passes_luhn = (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
    grouped = digits != written
    if _CARD_WORD.search(before):
        # Some Korean domestic cards have no Luhn digit. What starts 19 or 20 is a date.
        return not digits.startswith(("19", "20")) and (grouped or passes_luhn or len(digits) == 16)
    # Unbroken, Mastercard's 2-series looks just like an order number that starts with a date.
    two_series = grouped and len(digits) == 16 and "2221" <= digits[:4] <= "2720"
    return passes_luhn and (two_series or bool(_CARD_ISSUER.fullmatch(digits)))


# Values that only a label shows to be secret

_HINTS = ("pass", "pw", "p/w", "secret", "token", "key", "authoriz", "mysql", "curl ", "fied ")
_KOREAN_HINT = re.compile("비밀|비번|암호|패스|토큰|시크릿|키(?<=[증Ii ]키)")
_PASSWORD_WORD = (
    r"(?<!\bno)pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|p/?w)|(?<=[a-z]_)pass"
    r"|(?-i:(?<=[a-z])Pwd?)|비밀 ?번호|비번|패스워드|암호"
)
_KEY_WORD = (
    r"secret|token|(?<![a-z])pass|(?:api|access|secret|private|account|auth|app|service|license"
    r"|encryption|signing|master)[ _-]?key|토큰|시크릿(?: ?키)?|(?:api|인증|비밀) ?키"
)
_LABEL = re.compile(
    rf"(?=[pstaklem비패암토시인])(?:(?P<password>{_PASSWORD_WORD})|{_KEY_WORD})"
    r"(?:[_ ]?(?:confirm(?:ation)?|확인)|_?\d(?=[:=]))?"
    r"(?: ?\([^()\n]{1,20}\)| for [\w.@-]{1,30}(?: [\w.-]{1,30})?(?=:| is ))?"
    r"""[*_`"'\\\])]{0,4}+"""
    r"(?:[ \t\xa0]{0,40}+(?P<sign>=>|:=|=(?!=)|:(?!:)|：)(?:[*_]{1,3}(?=\s))?"
    r"[ \t\xa0]{0,40}+(?P<below>\n(?:```\n)?[ \t]{0,8})?"
    r"|(?:(?P<topic>[은는])|(?P<changed>[을를])| (?:is|was|to|->|→|-|(?P<cell>\|))(?= ))[ \t]{0,4}+"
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
_LINE_END = re.compile(r"[ \t]{0,40}+(?:$|\|)", re.MULTILINE)
_MORE_WORDS = re.compile(r"(?: [a-z]{1,20}){1,8}(?= ?$| \|)", re.MULTILINE | re.IGNORECASE)
_SECOND_OF_PAIR = re.compile(r"[^\s/]{1,64}+ {0,2}/ {0,2}([!-~]{1,256}+)")
_PLACEHOLDER = re.compile(
    r"\[redacted\].*|[\W_]{0,3}|([\W_x])\1+|<[^<>\d]*>?|\$\{.*|\{\{.*|\$\(.*|(?-i:\$[A-Z_]+)"
    r"|%\(?\w+[%)]s?|%s"
    r"|\{[a-z_]*\}|(?:os\.|process\.env|self\.|request\.|settings\.|config\.|getenv).*|https?://.*"
    r"|/(?:home|users|root|usr|etc|var|opt|tmp|run)\b.*|null|none|nil|true|false|yes|no|n/a|str"
    r"|string|required|optional",
    re.IGNORECASE,
)
_ENGLISH_TALK = re.compile(
    r"(?:i|i'm|i've|it|it's|its|is|are|was|a|an|the|my|your|our|you|we|they|he|she|this|that|that's"
    r"|there|how|what|why|when|where|which|who|can|can't|cannot|could|do|does|did|don't|doesn't|not"
    r"|no|and|or|but|so|if|in|on|at|of|to|for|from|with|as|has|have|will|should|must|please|see|ask"
    r"|use|same|just|try|then|enter|type|reset|changed?|expired|incorrect|invalid|wrong|forgot"
    r"|authentication|permission|command|sorry|unchanged|updated|blank|empty|minimum|thanks)\W?",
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
_IN_COMMAND = re.compile(
    r"""(?i:authorization)["']?\ ?[:=,]\ {0,4}["']?
        (?i:basic|bearer|token)\ (?=[\w.~+/-]{0,80}[0-9A-Z=])(?![A-Z_]{1,40}\b)([\w.~+/=-]{6,}+)
    | mysql\w{0,8}\ [^\n]{0,120}?(?<=\ )-p(?!\[redacted)([!-~]{3,}+)
    | curl\ [^\n]{0,200}?(?<=\ )(?:-u|--user)\ ["']?[\w.@-]{1,64}:(?!\$)([^\s"']++)
    | sshpass\ -p\ ?([!-~]++)
    | (?i:identified\ (?:with\ \w{1,40}\ )?by|(?:with|encrypted)\ password)\ '([^'\n]{1,256}+)'
    | <[\w:.-]{0,30}(?i:password|secret)>([^<\n]{1,256}+)</""",
    re.VERBOSE | re.ASCII,
)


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
    ends_line = bool(_LINE_END.match(text, quoted.end() if quoted else end))
    if not label["password"]:
        is_secret = _looks_generated(value, shortest=8 if label["sign"] else 20)
        is_secret = is_secret and not value.isdigit()
    elif not label["sign"] or label["below"]:
        is_secret = _looks_generated(value) and _reads_as_value(text, label, end, ends_line)
        is_secret = is_secret or bool(
            quoted and not label["bare"] and value.isascii() and value.isalpha()
        )
    elif quoted:
        is_secret = True
    elif not value.isascii():
        is_talk = _KOREAN_TALK.search(value) or (value.isalpha() and not ends_line)
        is_secret = not is_talk or bool(re.search(r"[!-~]{6}", value))
    else:
        is_secret = ends_line or label["sign"] == "=" or not _ENGLISH_TALK.fullmatch(value)
        more = _MORE_WORDS.match(text, end) if value.isalpha() else None
        if more and not any(map(_ENGLISH_TALK.fullmatch, more[0].split())):  # a passphrase
            end = more.end()
    if is_secret and not quoted and end - start == _VALUE_CHARS:
        end = rest.end() if (rest := _WORD.match(text, end)) else end
    return (start, end) if is_secret else None


def _reads_as_value(text: str, label: re.Match[str], end: int, ends_line: bool) -> bool:
    """Without `:` or `=` right before it, a word with digits may be a user's name or a count."""
    if label["changed"]:  # 비밀번호를 abc123으로 바꿨습니다
        return "로" in text[end : end + 4]
    if label["below"] or label["cell"]:
        is_command = "!" in text[max(label.start() - 10, 0) : label.start()]
        return ends_line and not is_command and not re.search("[:=]", text[label.end() : end])
    if label["bare"] and label["password"].lower() in ("password", "passwd"):
        is_option = text[max(label.start() - 1, 0) : label.start()] == "-"
        return is_option or not re.fullmatch(r"[a-z]+\d+", text[label.end() : end])
    return True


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


# Tables

_SECRET_HEADING = re.compile(
    rf"(?:{_PASSWORD_WORD}|secret|(?:api|access|secret)[ _-]?(?:key|token|키)|시크릿|인증키"
    r"|\bcv[cv]|주민(?:등록)? ?번호|외국인 ?등록 ?번호|카드 ?번호|card[ _]?(?:number|no))"
    r"s?(?: ?\d| ?확인| ?[(\[].{0,30}[)\]])?[\s*_`.:\"]{0,6}$",
    re.IGNORECASE,
)
_ACCOUNT_HEADING = re.compile(
    r"\W{0,4}(?:id|user ?(?:name|id)?|login|account|e-?mail|name|아이디|계정|이메일|사용자"
    r"|이름|성명)\W{0,4}",
    re.IGNORECASE,
)
_JOINT = re.compile(r"(?<![^ ])\|(?![^ ])")  # a row that starts with an empty cell is stripped
_PASTED_JOINTS = (re.compile(r"\|"), re.compile("\t"))
_LINE = re.compile(r"^.*", re.MULTILINE)
_MARKDOWN_RULE = re.compile(r"[ :|]*+-[ :|-]*+$", re.MULTILINE)


def _pasted_tables(text: str) -> Iterator[Span]:
    """Secret columns of tables that carry their own header: Markdown, or cells from a sheet."""
    for joint in (joint for joint in _PASTED_JOINTS if joint.search(text)):
        columns: set[int] = set()
        for row in _LINE.finditer(text):
            cells = joint.split(row[0])
            if len(cells) == 1:
                columns = set()
            elif (
                _MARKDOWN_RULE.match(text, row.end() + 1)
                or any(map(_ACCOUNT_HEADING.fullmatch, cells))
            ) and (named := _secret_columns(cells)):
                columns = named
            elif columns:
                yield from _cells(row, joint, columns)


def _secret_columns(headings: list[str]) -> set[int]:
    return {n for n, cell in enumerate(headings) if _SECRET_HEADING.search(cell.strip()[-80:])}


def _cells(row: re.Match[str], joint: re.Pattern[str], columns: set[int]) -> Iterator[Span]:
    """The filled cells of `row` in `columns`."""
    start = row.start()
    for column, cell in enumerate(joint.split(row[0])):
        if column in columns and cell.strip(" \t-:"):
            yield start + len(cell) - len(cell.lstrip()), start + len(cell.rstrip())
        start += len(cell) + 1
