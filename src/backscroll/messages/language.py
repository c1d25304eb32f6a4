"""The language that a locale or a browser asks for."""

import re
from collections.abc import Mapping
from typing import Literal

Language = Literal["en", "ko"]


def locale_language(environment: Mapping[str, str]) -> Language:
    """The first variable that is set decides, in gettext's order."""
    names = ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")
    return accepted_language(next(filter(None, map(environment.get, names)), ""))


def accepted_language(tags: str) -> Language:
    """Korean if it comes first in an `Accept-Language` header or a locale's name."""
    return "ko" if re.match(r"\s*ko(?![a-z])", tags, re.IGNORECASE) else "en"
