"""The fields of a JSON result that hold messages."""

import json
from collections.abc import Callable
from typing import Any

from backscroll.messages.language import Language
from backscroll.messages.recognition import describe, translate

Json = dict[str, Any]

_CODE_FIELDS = {
    "warnings": "warning_codes",
    "notices": "notice_codes",
    "reason": "reason_code",
    "message": "message_code",
}
# Only these are entered, since an ERP's rows or a call's arguments may have a `reason` too.
_CONTAINERS = ("error", "failures", "sources", "files", "checks", "hits")
_BY_NAME = ("departments", "connections")


def with_codes(result: Any, max_chars: int | None = None) -> Any:
    """Return a copy with codes beside its messages, unless they would take it past `max_chars`."""

    def add(record: Json) -> Json:
        return {
            codes: _each(record[field], describe)
            for field, codes in _CODE_FIELDS.items()
            if record.get(field)
        }

    coded = _updated(result, add)
    if max_chars and coded != result and len(json.dumps(coded, ensure_ascii=False)) > max_chars:
        return result
    return coded


def translate_fields(result: Any, language: Language) -> Any:
    """Return a copy with its messages in that language."""

    def replace(record: Json) -> Json:
        return {
            field: _each(record[field], lambda text: translate(text, language))
            for field in (*_CODE_FIELDS, "note")
            if record.get(field)
        }

    return result if language == "en" else _updated(result, replace)


def _each(value: Any, convert: Callable[[str], Any]) -> Any:
    if isinstance(value, list):
        return [_each(one, convert) for one in value]
    return convert(value) if isinstance(value, str) else value


def _updated(value: Any, changes: Callable[[Json], Json]) -> Any:
    if isinstance(value, list):
        return [_updated(one, changes) for one in value]
    if not isinstance(value, dict):
        return value
    copy = value | changes(value)
    for field, inner in value.items():
        if field in _BY_NAME and isinstance(inner, dict):
            copy[field] = {name: _updated(one, changes) for name, one in inner.items()}
        elif field in _CONTAINERS:
            copy[field] = _updated(inner, changes)
    return copy
