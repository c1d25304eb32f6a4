"""Standard output and error, with no character that reorders or hides what a terminal shows."""

import io
import re
import sys

# Direction marks, overrides and isolates, Unicode's line breaks, and the 8-bit control codes.
# Escape itself is needed for colour, so `text.clean` takes it out of indexed text.
_CONTROL = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f]")


def spell_out_controls(text: str) -> str:
    """Each as its `\\uXXXX` escape, which a person can see and JSON reads as the character."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class _Guarded(io.TextIOWrapper):
    def write(self, text: str) -> int:
        super().write(spell_out_controls(text))
        return len(text)


def guard_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if type(stream) is io.TextIOWrapper:
            guarded = _Guarded(
                stream.buffer,
                stream.encoding,
                errors="replace",
                line_buffering=stream.line_buffering,
                write_through=stream.write_through,
            )
            setattr(sys, name, guarded)
