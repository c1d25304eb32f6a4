"""Results as the model is given them: without the fields that it cannot use, or has in the text."""

from typing import Any

Json = dict[str, Any]

_UNUSED = ("department", "kind", "end_time", "items", "score", "matched", "earlier_cursor")
_IN_THE_TEXT = ("title", "time", "authors")  # of a conversation, beside its source
_NOTABLE_MATCHES = ("spelling", "context")


def compact_result(result: Json, *, first_page: bool) -> Json:
    if not isinstance(result.get("hits"), list):
        return result
    hits = list(map(_compact_hit, result["hits"]))
    if not (hits and all(map(_is_listed, result["hits"]))):
        return result | {"hits": hits}
    if not first_page:
        result = _without(result, "now", "synced_at")
    if not result.get("warnings"):
        result = _without(result, "warnings")
    return result | {"hits": _by_source(hits)}


def without_codes(result: Json) -> Json:
    """A message's code repeats its text, which is all that the model needs."""
    if isinstance(error := result.get("error"), dict):
        return result | {"error": _without(error, "message_code")}
    return _without(result, "warning_codes")


def _by_source(hits: list[Json]) -> list[Json]:
    """Put each source's hits together, in their order, and name it on the first alone."""
    groups: dict[object, list[Json]] = {}
    for hit in hits:
        group = groups.setdefault(hit.get("source"), [])
        group.append(_without(hit, "source") if group else hit)
    return [hit for group in groups.values() for hit in group]


def _compact_hit(hit: Json) -> Json:
    compact = _without(hit, *_UNUSED)
    if compact.get("locator") is None:
        compact.pop("locator", None)
    if any(reason in _NOTABLE_MATCHES for reason in hit.get("matched", ())):
        compact["matched"] = hit["matched"]
    if _is_listed(hit) and hit.get("kind") == "conversation":
        # A listing has many short hits, and `rag_read` takes a permalink as well as a ref.
        compact = _without(compact, *_IN_THE_TEXT, "ref" if hit.get("url") else "url")
        if hit.get("topic", "") in " ".join(hit["text"].split()):
            compact.pop("topic", None)
    return compact


def _is_listed(hit: Json) -> bool:
    return hit.get("matched") == ["filter"]


def _without(hit: Json, *names: str) -> Json:
    return {name: value for name, value in hit.items() if name not in names}
