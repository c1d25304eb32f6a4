"""Disarming the markers that Hermes or a chat server would act on if a bot repeated them.

One punctuation mark of each marker becomes its full-width twin. The text stays readable and keeps
its length, and unlike an invisible character the change survives a model copying it.
"""

import re
from typing import Any

_TAGS = (
    "memory-context|untrusted_tool_result|think|thinking|thought|reasoning|reasoning_scratchpad"
    "|tool_calls?|tool_result|function_calls?"
)
_NOTES = (
    r"out-of-band\s+user\s+message|system\s+note:|context\s+(?:compaction|summary)|silent\]"
    r"|\[(?:audio_as_voice|as_document)\]\]"
)
_EVERYONE = "(?:channel|all|here|everyone)(?![a-z0-9])"
_EMBEDS = "image|source|video|audio|track|iframe|embed|object|link|script|input"
_PLAIN_ALT = r"\[[^\[\]\\`<]{0,200}+\]"

# Each branch consumes only the mark to replace. Starting at punctuation keeps the scan fast.
_LIVE_MARK = re.compile(
    rf"""
      <(?=\s*+/?\s*+(?:{_TAGS})\b)
    | <(?=/function>|function\b[^<>]*\bname\s*=)
    | <(?=!(?:{_EVERYONE}|group\b|subteam\^))       # Slack's broadcasts
    | <(?=img[\s/]|(?:{_EMBEDS})[\s/][^=>]{{0,200}}+[^>])  # an address can carry data out
    | !(?=\[)                                       # any Markdown image, apart from
      (?!{_PLAIN_ALT}\((?!//)[\w./-]{{0,200}}+\))   # one with a plain relative path,
      (?!(?<=[\w\#]!){_PLAIN_ALT}(?![(\[]))         # and `vec![1]`, which needs a definition:
    | :(?<=\]:)(?=[\s>]{{0,40}}+<?(?:https?:|//|[a-z:/]{{0,7}}+(?:&\#?\w{{1,10}};|\\[:/])))
    | \[(?=/?(?:{_NOTES}))
    | :(?<=(?-i:MEDIA):)
    | :(?<=media:)(?=\s*+(?:[`"'/]|~/|[a-z]:[/\\])) # in any case, Hermes uploads a path after it
    | @(?<![a-z0-9]@)(?={_EVERYONE})
    | &(?=(?:\#0*64|\#x0*40|commat);{_EVERYONE})    # Markdown's other spellings of @
    """,
    re.IGNORECASE | re.VERBOSE,
)
_FULL_WIDTH_OFFSET = ord("＠") - ord("@")
_ORIGINAL_MARKS = {ord(mark) + _FULL_WIDTH_OFFSET: mark for mark in "<![:@&"}


def make_inert(text: str) -> str:
    """The same text, of the same length, with nothing left that is a command to anyone."""
    return _LIVE_MARK.sub(lambda mark: chr(ord(mark[0]) + _FULL_WIDTH_OFFSET), text)


def make_result_inert(value: Any) -> Any:
    """A JSON value with every string and key inert. A `url` is percent-encoded, and still opens."""
    if isinstance(value, dict):
        return {
            make_result_inert(key): make_result_inert(_encoded(item) if key == "url" else item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return list(map(make_result_inert, value))
    return make_inert(value) if isinstance(value, str) else value


def revive(text: str) -> str:
    """The text that `make_inert` turns into `text`, for a name that comes back as an argument."""
    original = text.translate(_ORIGINAL_MARKS)
    return original if make_inert(original) == text else text


def _encoded(url: Any) -> Any:
    if not (isinstance(url, str) and "://" in url):
        return url
    return _LIVE_MARK.sub(lambda mark: f"%{ord(mark[0]):02X}", url)
