"""Reactions, which the platforms give by an emoji's short name."""

import re

from backscroll.lookup.emoji_names import emoji_named, plain_emoji, short_codes
from backscroll.text import fold

# Mattermost adds a skin tone to the name. Slack's connector leaves it out.
_TONES = [
    f"_{tone}_skin_tone" for tone in ("medium_light", "medium_dark", "light", "medium", "dark")
]
_TONE = re.compile(rf"(?:{'|'.join(_TONES)}|::skin-tone-\d)$")


def reaction_names(written: str) -> frozenset[str]:
    """Return every name under which an emoji, given as itself or by a name, may be stored."""
    name = plain_emoji(_TONE.sub("", "_".join(fold(written).split()).strip(":")))
    names = {name, *short_codes(shown_as(name))}
    # Where the table has an underscore, the platforms may have a hyphen.
    names |= {one.replace("_", "-") for one in names}
    return frozenset(one + tone for one in names for tone in ("", *_TONES))


def shown_as(name: str) -> str:
    """Return the emoji without its skin tone, or for a custom one its name."""
    name = _TONE.sub("", name)
    return emoji_named(name) or name
