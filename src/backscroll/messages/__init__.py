"""Codes and Korean for messages, which are stored in English and recognised on output."""

from backscroll.messages.fields import translate_fields, with_codes
from backscroll.messages.language import Language, accepted_language, locale_language
from backscroll.messages.recognition import describe, translate

__all__ = [
    "Language",
    "accepted_language",
    "describe",
    "locale_language",
    "translate",
    "translate_fields",
    "with_codes",
]
