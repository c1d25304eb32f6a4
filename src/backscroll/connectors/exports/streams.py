"""JSON arrays and JSON lines, read a record at a time so that a file's size costs no memory."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from backscroll.connectors.exports.archive import Damaged

MAX_RECORD_CHARS = 32 * 2**20  # a Mattermost line holds a whole thread
BLOCK_BYTES = 2**18
TOO_LONG = f"a record is past the limit of {MAX_RECORD_CHARS // 2**20} MiB"

_DECODER = json.JSONDecoder(strict=False)
_LINE_ENDING = re.compile(rb"\n|\r(?=[^\r\n])")  # the first one speaks for the file
_NOT_SPACE = re.compile(r"\S")


def parse(text: str) -> Any:
    return _DECODER.decode(text)


def array_items(stream: IO[bytes]) -> Iterator[Any]:
    """The items of the array that fills `stream`. Raises `Damaged` at the first fault."""
    reader = _ArrayReader(stream)
    count = 0
    try:
        reader.take("[")
        if reader.peek() == "]":
            reader.take("]")
        else:
            while True:
                yield reader.value()
                count += 1
                if reader.take(",]") == "]":
                    break
        if reader.peek():
            raise ValueError("text follows the array")
    except (ValueError, RecursionError):
        where = f" after record {count}" if count else ""
        raise Damaged(f"it is not a valid JSON array{where}; export it again") from None


def holds(stream: IO[bytes], word: bytes) -> bool:
    """Whether an ASCII word occurs, which is found far faster than the JSON is parsed."""
    tail = b""
    for block in _utf8_or_korean_blocks(stream):
        if word in tail + block:
            return True
        tail = block[-len(word) :]
    return False


def lines(stream: IO[bytes]) -> Iterator[tuple[int, bytes | None]]:
    """Each line that is not blank with its number, or None for one past the limit."""
    number, size = 1, 0
    pieces: list[bytes] = []
    for block in _utf8_or_korean_blocks(stream):
        *ended, rest = block.split(b"\n")
        for piece in ended:
            if size + len(piece) > MAX_RECORD_CHARS:
                yield number, None
            elif line := b"".join((*pieces, piece)).strip().removeprefix(codecs.BOM_UTF8):
                yield number, line
            number, size, pieces = number + 1, 0, []
        size += len(rest)
        pieces = [*pieces, rest] if size <= MAX_RECORD_CHARS else []


def _utf8_or_korean_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Blocks that can be split at the byte of a line feed, and a last line feed."""
    block = stream.read(BLOCK_BYTES)
    wide = _decoder("utf-16", "replace") if _is_utf16(block) else None
    ending = None
    while block:
        block = wide.decode(block).encode() if wide else block
        ending = ending or _LINE_ENDING.search(block)
        yield block.replace(b"\r", b"\n") if ending and ending[0] == b"\r" else block
        block = stream.read(BLOCK_BYTES)
    yield b"\n"


def _is_utf16(start: bytes) -> bool:
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _decoder(encoding: str, errors: str = "strict") -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder(encoding)(errors)


class _ArrayReader:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._decoder: codecs.IncrementalDecoder | None = None
        self._all_ascii = True  # so far, which leaves the encoding open
        self._text = ""
        self._position = 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while (found := _NOT_SPACE.search(self._text, self._position)) is None:
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = found.start()
        return found[0]

    def take(self, expected: str) -> str:
        character = self.peek()
        if not character or character not in expected:
            raise ValueError("unexpected character")
        self._position += 1
        return character

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._position = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError:
                if len(self._text) - self._position > MAX_RECORD_CHARS:
                    raise Damaged(f"it is not valid JSON, or {TOO_LONG}; export it again") from None
                if not self._read_more():
                    raise
            else:
                return value

    def _read_more(self) -> bool:
        rest = self._text[self._position :]
        size_bytes = max(BLOCK_BYTES, len(rest))  # doubling keeps a long record linear
        if not (block := self._stream.read(size_bytes)):
            return False
        self._decoder = self._decoder or _decoder("utf-16" if _is_utf16(block) else "utf-8-sig")
        held = self._decoder.getstate()[0]
        try:
            text = self._decoder.decode(block)
        except UnicodeDecodeError:
            if not self._all_ascii:
                raise
            self._decoder = _decoder("cp949")
            text = self._decoder.decode(held + block)
        self._all_ascii &= text.isascii()
        self._text, self._position = rest + text, 0
        return True
