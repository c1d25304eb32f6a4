"""Filling a request's placeholders so that each value stays data wherever it lands."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any
from urllib.parse import quote, unquote, urlencode

from backscroll.config.erp import Placeholder, parse_template
from backscroll.errors import BackscrollError, UsageError

_FILTERS: dict[str, Callable[[str], str]] = {
    "": str,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "compact": lambda text: text.replace("-", ""),
    "like": lambda text: re.sub(r"[\\%_]", r"\\\g<0>", text),
}


def expand(placeholder: Placeholder, values: Mapping[str, Any]) -> str:
    text = _FILTERS[placeholder.filter](":".join(_text(values[name]) for name in placeholder.names))
    return text.replace("'", "''") if placeholder.quote == "'" else text


def fill_text(template: str, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    return "".join(
        part if isinstance(part, str) else escape(expand(part, values))
        for part in parse_template(template)
    )


def fill_json(template: Any, values: Mapping[str, Any]) -> Any:
    """A placeholder that stands alone keeps its value's type."""
    if isinstance(template, dict):
        return {key: fill_json(member, values) for key, member in template.items()}
    if isinstance(template, list):
        return [fill_json(member, values) for member in template]
    if not isinstance(template, str):
        return template
    match parse_template(template):
        case [Placeholder(names=(name,), filter="")] if not isinstance(values[name], date):
            return values[name]
    return fill_text(template, values)


def fill_query(template: Mapping[str, Any], values: Mapping[str, Any]) -> str:
    pairs = {key: _text(value) for key, value in fill_json(template, values).items()}
    # Some OData servers read neither `+` as a space nor `%24` as `$`.
    return urlencode(pairs, safe="$", quote_via=quote)


def fill_url(base: str, path: str, values: Mapping[str, Any]) -> str:
    url = fill_text(base, values, _address_part)
    if not path:
        return url
    segments = [_segment(segment, values) for segment in path.removeprefix("/").split("/")]
    return "/".join([url.rstrip("/"), *segments])


def _segment(template: str, values: Mapping[str, Any]) -> str:
    segment = fill_text(template, values, lambda text: quote(text, safe=""))
    # Encoding is not enough: clients and proxies decode dots, and some slashes, then resolve them.
    climbs = {".", ".."}.intersection(re.split(r"[/\\;]", unquote(segment)))
    if segment != template and (climbs or not segment.strip()):
        raise UsageError("An argument that names a record cannot be empty, `.` or `..`; change it.")
    return segment


def _address_part(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", text):
        raise BackscrollError(
            "A value for an ERP's `url` holds more than letters, digits, `_` and `-`, and could "
            "lead to another host; check the connection's `keep` and variables."
        )
    return text


def _text(value: Any) -> str:
    if isinstance(value, str | date):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
