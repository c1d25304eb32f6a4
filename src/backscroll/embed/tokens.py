"""Token counts without a tokenizer, whose vocabulary would have to be downloaded."""

import math

_TOKENS_PER_ASCII_CHARACTER = 0.25
_TOKENS_PER_OTHER_CHARACTER = 1.35  # fitted to Korean with OpenAI's cl100k_base


def estimate_tokens(text: str) -> int:
    """About what OpenAI's embedding models count for NFC text."""
    plain = len(text.encode("ascii", errors="ignore"))
    other = len(text) - plain
    return math.ceil(plain * _TOKENS_PER_ASCII_CHARACTER + other * _TOKENS_PER_OTHER_CHARACTER)
