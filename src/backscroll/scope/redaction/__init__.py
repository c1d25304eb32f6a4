"""Secrets are replaced by a marker before text is stored or sent anywhere.

Each finder gives the spans to hide, and first makes a cheap test that ordinary chat fails. Every
repetition is bounded, or possessive and entered once per run, so time is linear in the text.
"""

import re
from collections.abc import Sequence

from backscroll.scope.redaction.commands import find_in_commands
from backscroll.scope.redaction.keys import find_keys
from backscroll.scope.redaction.labels import find_labelled, has_label
from backscroll.scope.redaction.logins import find_logins
from backscroll.scope.redaction.nearby import find_near_labels
from backscroll.scope.redaction.numbers import find_numbers
from backscroll.scope.redaction.spans import MARKER, Span, hide
from backscroll.scope.redaction.tables import find_in_columns, find_in_pasted_tables

__all__ = ["MARKER", "REDACTION_VERSION", "Redactor"]

REDACTION_VERSION = 2  # raise it with any change of rule, so that stored text is redacted again

_MOST_PASSES = 8


class Redactor:
    """The built-in rules, and the operator's own regular expressions."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def redact(self, text: str) -> str:
        """NFC `text` without its secrets, in as many lines. Redacting again changes nothing."""
        # A marker makes a word boundary, which can expose a secret that touched the hidden one.
        for _ in range(_MOST_PASSES):
            spans = self._find(text)
            if not spans or (hidden := hide(text, spans)) == text:
                break
            text = hidden
        return text

    def redact_table(self, header: str, rows: str) -> str:
        """`rows`, one a line with cells joined by ` | `, also without their secret columns."""
        return self.redact(hide(rows, find_in_columns(header, rows)))

    def _find(self, text: str) -> list[Span]:
        plain = text.encode("ascii", "replace")  # bytes are much the quicker to test
        spans = find_keys(text, plain) + find_numbers(text, plain)
        lower = plain.lower().decode()
        labelled = has_label(text, lower)
        spans += find_in_commands(text, lower, has_label=labelled)
        if "/" in text or ":" in text or '",' in text or "'," in text:
            spans += find_logins(text)
        if labelled:
            spans += [*find_labelled(text), *find_near_labels(text)]
        if "\n" in text:
            spans += find_in_pasted_tables(text)
        for pattern in self._patterns:
            spans += (match.span() for match in pattern.finditer(text) if match[0].strip())
        return spans
