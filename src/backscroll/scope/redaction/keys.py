"""Keys and tokens that their shape gives away."""

import re
from collections.abc import Iterator

from backscroll.scope.redaction.spans import Span

_WORD_CHARACTERS = re.sub(rb"[\w.%+/=~-]", b"a", bytes(range(256)))
_LONG_WORD = b"a" * 16  # every shape holds so long a run of those characters
# Where a shape has a group, only that is hidden.
_TOKEN = re.compile(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-3][0-9A-F]))(?:  # also after an escape
      (?<![_-])sk-(?=[\w-]{0,80}[A-Z0-9]|[a-z]{20})(?=[\w-]{0,80}[A-Za-z0-9]{16})[\w-]{20,}+
    | sk-(?:proj|ant|svcacct|admin|or-v1)-[\w-]{20,}+                       # OpenAI and the like
    | (?:[sr]k_(?:live|test)|(?:live|test)_g?sk|whsec)_[A-Za-z0-9]{16,}+    # Stripe, Toss
    | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])                    # AWS
    | gh[pousr]_[A-Za-z0-9]{30,}+ | github_pat_\w{30,}+ | gl(?:pat|rt|dt|ptt)-[\w-]{20,}+
    | (?:xoxe\.)?(?:xox[a-z]|xapp)-(?:\d[\w%-]{9,}+|[\w-]{24,}+)            # Slack
    | KakaoAK\ ([0-9a-f]{32})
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
# A password may hold an unescaped `@` or `/`, but `host:8080?to=a@b` holds none.
_URL_PASSWORD = re.compile(
    r"://(?:\[redacted\]|[^\s:/?#\[]){0,128}+:(?!\d{1,5}[/?#|>,)])"
    r"([^\s/]{1,256}|[^\s@:]{1,64}(?<!/))@(?=[\w\[])"
)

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


def find_keys(text: str, plain: bytes) -> list[Span]:
    spans: list[Span] = []
    if _LONG_WORD in plain.translate(_WORD_CHARACTERS):
        spans += (match.span(match.lastindex or 0) for match in _TOKEN.finditer(text))
    if "@" in text and "://" in text:
        spans += (match.span(1) for match in _URL_PASSWORD.finditer(text))
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        spans += _private_keys(text)
    return spans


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
