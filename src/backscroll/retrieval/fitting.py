"""Fitting a whole result into `max_result_chars`, by putting less on its page."""

import json
from collections.abc import Callable

from backscroll.errors import UsageError
from backscroll.retrieval.hits import Json
from backscroll.scope.inert import make_result_inert

LEAST_TEXT_CHARS = 100  # a line's time and speaker, and some of its words
RESERVED_CHARS = 80  # for the warning that the service may add
SHRINKING = 0.97  # of each estimate, so that few attempts are needed


def json_chars(value: object) -> int:
    """Measure a value as the servers write it at its longest, with spaces after separators."""
    return len(json.dumps(make_result_inert(value), ensure_ascii=False))


def fit(result_of: Callable[[int], Json], budget_chars: int, max_result_chars: int | None) -> Json:
    """Return a result within the bound. `result_of` makes one with at most so much text."""
    result = result_of(budget_chars)
    if max_result_chars is None:
        return result
    room = max_result_chars - RESERVED_CHARS
    while (size := json_chars(result)) > room:
        lengths = [len(hit["text"]) for hit in result["hits"]]
        # Where several hits are shorter together than the least, the first can stand alone.
        least = min(LEAST_TEXT_CHARS, lengths[0]) if lengths[1:] else LEAST_TEXT_CHARS
        if budget_chars <= least or not lengths:
            raise UsageError(
                "`max_result_chars` is too small for any of this result; "
                f"raise it to {size + RESERVED_CHARS} or more."
            )
        frame = json_chars(result | {"hits": []})
        share = SHRINKING * (room - frame) / (size - frame)
        budget_chars = max(least, int(min(budget_chars, sum(lengths)) * share))
        result = result_of(budget_chars)
    return result
