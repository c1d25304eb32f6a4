"""Automatic recall: adding the best hits for a message to the turn that answers it."""

import json
import logging
import re
import unicodedata
from typing import Any

from .askers import current_asker
from .client import Client, Unavailable
from .context import current_home, session_value
from .files import read_state
from .inert import make_inert
from .small_talk import without_small_talk
from .tools import NOTICE

TIMEOUT_SECONDS = 1.5
MAX_HITS = 3
MAX_CHARS = 2000  # with the label and links
TEXT_CHARS = 1300  # asked of the service, which cuts a hit around its best line
MAX_QUERY_CHARS = 500
MIN_EXCERPT_CHARS = 80

_HEADING = f"[Backscroll recall: search hits for this message, which may be off topic. {NOTICE}]"
_ENDING = "[End of recall. Cite a hit's url if you use it, and call rag_search for more.]"
_SKILL_INVOCATION = "[IMPORTANT: The user has invoked"
# What Hermes puts before a message: earlier chat, or the message that it replies to.
_PREAMBLE = re.compile(r'\A(?:.*\n\[New message\]\n|\[Replying to[^"]*".*?"\]\n\n)', re.DOTALL)
_log = logging.getLogger(__name__)


def recall_hits(user_message: object = "", platform: str = "", **_: Any) -> dict[str, str] | None:
    home = current_home()
    if platform in ("cron", "subagent") or not read_state(home).get("recall"):
        return None
    if not (query := _query(user_message)):
        return None
    try:
        # Hermes stores and replays this text. With no place, private channels stay closed.
        result = Client.of(home).call(
            "rag_search",
            {"query": query, "limit": MAX_HITS, "max_chars": TEXT_CHARS},
            asker=current_asker()._replace(direct=False),
            channel="",
            timeout_seconds=TIMEOUT_SECONDS,
        )
    except Unavailable as reason:
        _log.warning("Backscroll's recall was skipped: %s.", reason)
        return None
    asked_in = session_value("MESSAGE_ID")  # once indexed, a question is its own best match
    hits = [
        hit
        for hit in result.get("hits", ())
        if not (hit.get("weak") or hit.get("restricted") or asked_in in hit.get("items", ()))
    ]
    for hit in hits:
        later = [one for one in hit.get("later", ()) if not one.get("restricted")]
        hit["later"] = [
            {key: one[key] for key in ("time", "url", "text")}
            for one in later
            if not (asked_in and one["ref"].endswith(asked_in))
        ][:1]
    lines = _fit(hits[:MAX_HITS], MAX_CHARS - len(_HEADING) - len(_ENDING) - 1)
    return {"context": "\n".join([_HEADING, *lines, _ENDING])} if lines else None


def _query(message: object) -> str:
    if isinstance(message, list):  # text beside images
        message = " ".join(part.get("text", "") for part in message if isinstance(part, dict))
    if not isinstance(message, str) or message.startswith(_SKILL_INVOCATION):
        return ""
    text = _PREAMBLE.sub("", message).removeprefix(f"[{session_value('USER_NAME')}] ")
    return without_small_talk(unicodedata.normalize("NFC", text.strip()[:MAX_QUERY_CHARS]))


def _fit(hits: list[dict[str, Any]], room: int) -> list[str]:
    """One line of JSON for each hit that fits, so that its text cannot pass for the label."""
    lines = []
    for hit in hits:
        shown = {
            key: hit[key] for key in ("title", "time", "authors", "url", "later") if hit.get(key)
        }
        text = hit["text"][:room]
        line = _line(shown, text)
        while len(line) >= room and len(text) > MIN_EXCERPT_CHARS:
            text = text[: len(text) * 9 // 10]
            line = _line(shown, f"{text}…")
        if len(line) < room:
            lines.append(line)
            room -= len(line) + 1
    return lines


def _line(fields: dict[str, Any], text: str) -> str:
    line = json.dumps(fields | {"text": text}, ensure_ascii=False, separators=(",", ":"))
    return make_inert(line)
