"""Emoji and their short codes.

Only queries and results use these tables, so a new release of them changes nothing stored. They
take some megabytes, and are imported when first needed.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_MODIFIERS = re.compile("[\U0001f3fb-\U0001f3ff\ufe0f]")  # skin tones, and "show in colour"


def plain_emoji(symbol: str) -> str:
    return _MODIFIERS.sub("", symbol)


def emoji_spans(text: str) -> Iterator[tuple[int, int]]:
    import emoji

    return ((found["match_start"], found["match_end"]) for found in emoji.emoji_list(text))


def short_codes(symbol: str) -> list[str]:
    """Return an emoji's names, without colons. Slack's are GitHub's, or else mostly Unicode's."""
    return _tables()[0].get(plain_emoji(symbol), [])


def emoji_named(short_code: str) -> str | None:
    return _tables()[1].get(short_code.strip(":").lower().replace("-", "_"))


@lru_cache(maxsize=1)
def _tables() -> tuple[dict[str, list[str]], dict[str, str]]:
    import emoji

    formal: list[tuple[str, str]] = []
    usual: list[tuple[str, str]] = []
    for symbol, data in emoji.EMOJI_DATA.items():
        plain = plain_emoji(symbol)
        if plain and "skin_tone" not in data["en"]:
            if len(plain) == 1:
                formal.append((unicodedata.name(plain, "").replace(" ", "_"), plain))
            formal.append((data["en"], plain))
            usual += [(alias, plain) for alias in data.get("alias", ())]
    # Where two emoji share a name, the short code that people type decides.
    owners = {name.strip(":").lower(): one for name, one in formal + usual if name.isascii()}
    owners.pop("", None)
    names: dict[str, list[str]] = {}
    for name, symbol in sorted(owners.items()):
        names.setdefault(symbol, []).append(name)
    return names, {name.replace("-", "_"): symbol for name, symbol in owners.items()}
