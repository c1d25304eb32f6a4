"""Changing values in a YAML file while every other line stays as the operator wrote it.

ruamel.yaml finds the places and the edits are made on the text. Its own round trip would indent
the file anew, and drop the comments that follow a replaced list.
"""

import copy
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from backscroll.errors import UsageError

Keys = tuple[str, ...]
ABSENT: Any = object()


def parse(text: str, file: Path) -> dict[str, Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they quote the file, which may hold keys
            values = _reader().load(text)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise UsageError(f"{file} has invalid YAML or a repeated key{place}; correct it.") from None
    if not isinstance(values, dict | None):
        raise UsageError(f"{file} is not a table of settings; is it the right file?")
    return values or {}


def lookup(values: Any, keys: Keys, default: Any = None) -> Any:
    for key in keys:
        if not isinstance(values, dict) or key not in values:
            return default
        values = values[key]
    return values


def assign(values: dict[str, Any], keys: Keys, value: Any) -> dict[str, Any]:
    """A copy with the value set, or removed if `ABSENT`. Tables that YAML aliases share part."""
    values, key = copy.copy(values), keys[0]
    if len(keys) > 1:
        values[key] = assign(values.get(key) or {}, keys[1:], value)
    elif value is ABSENT:
        values.pop(key, None)
    else:
        values[key] = value
    return values


def differences(old: Any, new: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The outermost places where `new` differs, each with its value there."""
    if isinstance(old, dict) and isinstance(new, dict) and (new or not keys):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*keys, key))
    elif old != new and old == old:  # .nan differs from itself
        yield keys, new


def rewrite(text: str, wanted: dict[str, Any], file: Path) -> str:
    """`text` edited so that it reads as `wanted`."""
    expected = parse(text, file)
    changes = sorted(differences(expected, wanted), key=lambda pair: pair[1] is ABSENT)
    if not changes:
        return text
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.removeprefix(mark).replace("\r\n", "\n")
    text += "\n" if text and not text.endswith("\n") else ""
    for keys, value in changes:
        expected = assign(expected, keys, value)
        try:
            text = _edit(text, keys, expected)
            sound = not any(differences(parse(text, file), expected))
        except UsageError:
            sound = False
        if not sound:
            raise UsageError(
                f"`{'.'.join(keys)}` in {file} cannot be changed alone, as happens with a YAML "
                "anchor; write that setting out plainly and run this again."
            )
    return mark + text.replace("\n", newline)


def _reader() -> YAML:
    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)  # as Hermes reads it: `off` and `no` are false
    return reader


def _edit(text: str, keys: Keys, values: dict[str, Any]) -> str:
    table = _reader().compose(text)
    if not isinstance(table, MappingNode):
        return text + _block(keys[0], values[keys[0]], 0)
    if table.flow_style:
        written = "".join(_block(key, value, 0) for key, value in values.items())
        return text[: table.start_mark.index] + written + text[table.end_mark.index :].lstrip("\n")
    insert_at = len(text)
    for depth, name in enumerate(keys, start=1):
        value = lookup(values, keys[:depth], ABSENT)
        key, node = next((pair for pair in table.value if pair[0].value == name), (None, None))
        if key is None or node is None:
            added = "" if value is ABSENT else _block(name, value, table.start_mark.column)
            return text[:insert_at] + added + text[insert_at:]
        if value is ABSENT:
            return _cut(text, key.start_mark.index, _end(text, key, node))
        if depth == len(keys) or not _is_block(key, node, MappingNode):
            return _replace(text, key, node, value)
        table, insert_at = node, _next_line(text, key.end_mark.index)
    return text


def _replace(text: str, key: Any, node: Any, value: Any) -> str:
    if value and isinstance(value, list) and _is_block(key, node, SequenceNode):
        return _replace_items(text, node, value)
    start, end = text.index(":", key.end_mark.index) + 1, _end(text, key, node)
    if _is_block(key, node, (MappingNode, SequenceNode)):
        text, end = _cut(text, node.start_mark.index, end), start
    return f"{text[:start]} {_flow(value)}{text[end:]}"


def _replace_items(text: str, node: Any, items: list[Any]) -> str:
    """Leave the lines of the items that stay in order, and with them their comments."""
    dash = " " * node.start_mark.column + "- "
    missing, dropped = list(items), []
    for item in node.value:
        if missing and item.value == missing[0]:
            missing.pop(0)
        else:
            dropped.append(item)
    end = _next_line(text, node.value[-1].end_mark.index)
    text = text[:end] + "".join(f"{dash}{_flow(item)}\n" for item in missing) + text[end:]
    for item in reversed(dropped):
        text = _cut(text, text.rindex("-", 0, item.start_mark.index), item.end_mark.index)
    return text


def _cut(text: str, start: int, end: int) -> str:
    """Remove whole lines, but for their comments."""
    first, last = text.rfind("\n", 0, start) + 1, _next_line(text, end)
    indent = " " * (start - first)
    comments = re.findall(r"(?:^|[ \t])(#.*\n)", text[first:last], re.MULTILINE)
    return text[:first] + "".join(indent + comment for comment in comments) + text[last:]


def _is_alias(key: Any, node: Any) -> bool:
    """An alias is given its anchor's node, which stands earlier."""
    return bool(node.start_mark.index < key.start_mark.index)


def _is_block(key: Any, node: Any, kind: type | tuple[type, ...]) -> bool:
    return not (_is_alias(key, node) or getattr(node, "flow_style", True)) and isinstance(
        node, kind
    )


def _end(text: str, key: Any, node: Any) -> int:
    """Where a value's own text ends. A block's mark lies beyond the comments after it."""
    if _is_alias(key, node) or (isinstance(node, ScalarNode) and not (node.value or node.style)):
        written = re.compile(r"\s*:(?:\s*\*\S+)?").match(text, key.end_mark.index)
        return written.end() if written else int(key.end_mark.index)
    if _is_block(key, node, MappingNode):
        return _end(text, *node.value[-1])
    if _is_block(key, node, SequenceNode):
        return _end(text, key, node.value[-1])
    return len(text[: node.end_mark.index].rstrip())


def _next_line(text: str, index: int) -> int:
    return text.index("\n", index) + 1


def _block(key: str, value: Any, indent: int) -> str:
    if value and isinstance(value, dict):
        inner = "".join(_block(name, item, indent + 2) for name, item in value.items())
        return f"{' ' * indent}{key}:\n{inner}"
    return f"{' ' * indent}{key}: {_flow(value)}\n"


def _flow(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(item)}' for key, item in value.items())}}}"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w./-]*|\.", value):
        return value if _reader().load(value) == value else json.dumps(value)
    return json.dumps(value, ensure_ascii=False, default=str)
