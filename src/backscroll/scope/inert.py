"""Disarming the markers that Hermes or a chat server would act on if a bot repeated them.

One punctuation mark of each marker becomes its full-width twin. The text stays readable and keeps
its length, and unlike an invisible character the change survives a model copying it.
"""

import re

_TAGS = (
    "memory-context|untrusted_tool_result|think|thinking|thought|reasoning|reasoning_scratchpad"
    "|tool_calls?|tool_result|function_calls?"
)
_NOTES = (
    r"out-of-band\s+user\s+message|system\s+note:|context\s+(?:compaction|summary)|silent\]"
    r"|\[(?:audio_as_voice|as_document)\]\]"
)
_EVERYONE = "(?:channel|all|here|everyone)(?![a-z0-9])"

# Each branch consumes only the mark to replace. Starting at punctuation keeps the scan fast.
_LIVE_MARK = re.compile(
    rf"""
      <(?=\s*+/?\s*+(?:{_TAGS})\b)
    | <(?=/function>|function\b[^<>]*\bname\s*=)
    | <(?=!(?:{_EVERYONE}|group\b|subteam\^))       # Slack's broadcasts
    | <(?=img\s++src=["']?https?://)                # Hermes fetches and uploads images
    | !(?=\[[^\]]{{0,2000}}+\]\(https?://)
    | \[(?=/?(?:{_NOTES}))
    | :(?<=(?-i:MEDIA):)
    | :(?<=media:)(?=\s*+(?:[`"'/]|~/|[a-z]:[/\\])) # in any case, Hermes uploads a path after it
    | @(?<![a-z0-9]@)(?={_EVERYONE})
    | &(?=(?:\#0*64|\#x0*40|commat);{_EVERYONE})    # Markdown's other spellings of @
    """,
    re.IGNORECASE | re.VERBOSE,
)
_FULL_WIDTH_OFFSET = ord("＠") - ord("@")


def make_inert(text: str) -> str:
    """The same text, of the same length, with nothing left that is a command to anyone."""
    return _LIVE_MARK.sub(lambda mark: chr(ord(mark[0]) + _FULL_WIDTH_OFFSET), text)
