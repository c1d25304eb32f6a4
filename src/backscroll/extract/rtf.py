"""RTF, by anydoc. It is first rewritten, as anydoc keeps hidden text and drops headers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from backscroll.extract import limits, nested
from backscroll.extract.blocks import Aside, Block, Cell, Paragraph, Table, lay_out
from backscroll.extract.decoding import decode_file
from backscroll.records import Section

# A group's start, with its destination; a control word; an escape; an end; text.
_TOKEN = re.compile(
    rb"(\{)(?:[\r\n]*(?:\\\*[\r\n]*)?(?=\\([a-zA-Z]+)))?|\\([a-zA-Z]+)(-?\d{1,10})? ?"
    rb"|(?:\\'..)+|\\.|\}|[^{}\\]+",
    re.DOTALL,
)
_CHARACTERS = frozenset(
    b"u tab line bullet endash emdash lquote rquote ldblquote rdblquote".split()
)
_DROPPED = frozenset(b"pict shprslt nonshppict pn themedata datastore".split())
_MARGINS = re.compile(rb"(header|footer)[lrf]?")
_LABELS = (b"listtext", b"pntext")
_SYMBOL_BULLET = re.compile(r"^[·§Øü\ue000-\uf8ff]\s")
_GUIDED_WORD = re.compile(
    rb"\s*EQ .{0,300}?\\\\s\\\\(?:up|do) ?-?\d+ ?\((.{0,2000}?)\)[,;](.{0,2000})\)\s*", re.DOTALL
)
_GROUPING = re.compile(rb"(?<!\\)[{}]|[\r\n]|(?<!\\)\\(?!u-?\d)[a-zA-Z]+-?\d* ?|(?<!\\)\\\*")
_WORD_ART = re.compile(rb"\{\\sp\s*\{\\sn gtextUNICODE\}\s*\{\\sv ([^{}]*)\}")


@dataclass(slots=True)
class _Group:
    destination: bytes = b""
    start: int = 0  # where it begins in the rewritten text
    hidden: bool = False
    deleted: bool = False
    is_text: bool = True  # not a table of styles, where `\v` only defines one


def read(data: bytes, job: limits.Job) -> list[Section]:
    import anydoc

    rewriter = _Rewriter()
    try:
        document = anydoc.to_document(rewriter.rewrite(data), "rtf")
    except anydoc.ResourceLimitError:
        raise limits.oversized("it has too many parts") from None
    blocks = list(_blocks(document.blocks))
    blocks += (Aside(list(_blocks(note.blocks))) for note in document.notes)
    blocks += (nested.gather(job, _read_object(each, job)) for each in rewriter.objects)
    return lay_out(blocks)


def wrapped_html(data: bytes) -> str:
    """The page that Outlook keeps inside a message's RTF body (MS-OXRTFEX)."""
    page = re.search(rb"\\ansicpg(\d+)", data[:200])
    parts: list[str] = []
    pending = bytearray()  # a character's bytes may be escaped one by one
    skipped, stand_ins = [False], 0
    for match in _TOKEN.finditer(data):
        token, word = match[0], match[3]
        if match[1]:
            is_table = (match[2] or b"").endswith((b"tbl", b"stylesheet"))
            is_other = match[2] != b"htmltag" and (b"*" in token or is_table)
            skipped.append(is_other or (skipped[-1] and match[2] != b"htmltag"))
        elif token == b"}":
            skipped = skipped[:-1] or [True]
        elif word == b"htmlrtf":
            skipped[-1] = match[4] != b"0"
        elif skipped[-1]:
            continue
        elif word == b"u":
            parts += [_decoded(pending, page), chr(int(match[4] or 32) % 0x10000)]
            stand_ins = 1
        elif word:
            pending += {b"par": b"\n", b"tab": b"\t"}.get(word, b"")
        else:
            is_hexadecimal = token.startswith(b"\\'")
            text = bytes.fromhex(token.replace(b"\\'", b"").decode()) if is_hexadecimal else token
            text = text if is_hexadecimal else text.translate(None, b"\r\n").removeprefix(b"\\")
            pending += text[stand_ins:]
            stand_ins = 0
    joined = "".join([*parts, _decoded(pending, page)])
    return joined.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _decoded(pending: bytearray, page: re.Match[bytes] | None) -> str:
    text = decode_file(bytes(pending), page and f"cp{page[1].decode()}")
    pending.clear()
    return text


def _read_object(hexadecimal: bytes, job: limits.Job) -> Iterator[Section]:
    """An OLE 1 wrapper: two numbers, three counted names, then the counted object."""
    data, at = bytes.fromhex(re.sub(rb"\\[a-z]+|[^0-9a-fA-F]", b"", hexadecimal).decode()), 8
    for _ in range(3):
        at += 4 + int.from_bytes(data[at : at + 4], "little")
    size = int.from_bytes(data[at : at + 4], "little")
    if not data.startswith(b"\xd0\xcf", at + 4):
        raise limits.unsupported()
    yield from nested.read_bytes(job, data[at + 4 : at + 4 + size])


class _Rewriter:
    def __init__(self) -> None:
        self.objects: list[bytes] = []
        self._text = bytearray()
        self._trailers: list[bytes] = []
        self._groups = [_Group()]

    def rewrite(self, data: bytes) -> bytes:
        at = 0
        while match := _TOKEN.search(data, at):
            token, at, group = match[0], match.end(), self._groups[-1]
            if match[1]:
                destination = match[2] or b""
                is_text = group.is_text and destination not in (b"stylesheet", b"listtable")
                inner = replace(
                    group, destination=destination, start=len(self._text), is_text=is_text
                )
                self._groups.append(inner)
                self._text += b"{" if destination in _LABELS else token
            elif token == b"}":
                if len(self._groups) <= 2:
                    break
                self._end_group()
            elif match[3] == b"bin":
                at += max(0, int(match[4] or 0))
            elif match[3]:
                self._control_word(group, match[3], match[4], token)
            elif not (group.hidden or group.deleted or group.destination == b"pict"):
                self._text += token
        else:
            raise limits.damaged()  # cut short
        return b"".join(
            [self._text, *(rb"\par\pard\plain " + t for t in dict.fromkeys(self._trailers)), b"}"]
        )

    def _control_word(self, group: _Group, word: bytes, number: bytes | None, token: bytes) -> None:
        if group.is_text:
            if word == b"v":
                group.hidden = number != b"0"
            elif word == b"deleted":
                group.deleted = number != b"0"
            elif word == b"plain":
                group.hidden = group.deleted = False
            # A list's numbers are also written out, as they show, and those are kept instead.
            if word in (b"ls", *_LABELS) or (
                word in _CHARACTERS and (group.hidden or group.deleted)
            ):
                return
        self._text += token.rstrip(b" ") + b" "

    def _end_group(self) -> None:
        group = self._groups.pop()
        name, outer = group.destination, self._groups[-1]
        self._text += b"}"
        if name == b"annotation" or _MARGINS.fullmatch(name):
            content = self._take(group)
            self._trailers.append(b"{" + content.partition(name)[2])
        elif name == b"objdata":
            self.objects.append(self._take(group))
        elif name in _DROPPED or (
            name in (b"footnote", b"shp") and (outer.hidden or outer.deleted)
        ):
            self._take(group)
        elif name == b"sp" and (match := _WORD_ART.match(self._text, group.start)):
            self._trailers.append(b"{" + match[1] + b"}")
        elif name == b"fldinst":
            code = _GROUPING.sub(b"", self._text[group.start : group.start + 8000])
            if match := _GUIDED_WORD.fullmatch(code):
                self._text += rb"{\fldrslt %s(%s)}" % (match[2], match[1])

    def _take(self, group: _Group) -> bytes:
        content = bytes(self._text[group.start :])
        del self._text[group.start :]
        return content


def _blocks(blocks: list[Any]) -> Iterator[Block]:
    for block in blocks:
        if block.table:
            yield Table([list(map(_cell, row)) for row in block.table.grid])
        elif block.list:
            for item in block.list.items:
                yield from _blocks(item.blocks)
        elif block.blocks:
            yield from _blocks(block.blocks)
        else:
            text = _SYMBOL_BULLET.sub("• ", block.text or _text(block.content or []).lstrip(" "))
            yield Paragraph(text, block.level or 0)


def _cell(slot: Any) -> Cell:
    return Cell(list(_blocks(slot.cell.blocks)), slot.cell.row_span) if slot.cell else Cell()


def _text(inlines: list[Any]) -> str:
    parts = []
    for inline in inlines:
        if inline.kind == "link":
            address = f" <{inline.target.value}>" if inline.target.kind == "external" else ""
            parts.append(_text(inline.content) + address)
        else:
            parts.append("\n" if inline.kind == "line_break" else inline.text or "")
    return "".join(parts)
