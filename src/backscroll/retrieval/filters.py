"""The filters of a search, resolved against what its caller may see."""

from backscroll.clock import parse_time
from backscroll.errors import UsageError
from backscroll.index.candidates import Filters
from backscroll.lookup.authors import find_authors
from backscroll.lookup.sources import sources_named
from backscroll.records import END_OF_TIME
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.view import View
from backscroll.text import some_of


def apply_filters(view: View, arguments: SearchArguments) -> Filters:
    """Narrows the view to the sources asked for, and warns of names that fit nothing."""
    zone = view.settings.zone
    start_ms = parse_time("after", arguments.after, zone) if arguments.after else -END_OF_TIME
    end_ms = parse_time("before", arguments.before, zone) if arguments.before else END_OF_TIME
    if start_ms >= end_ms:
        raise UsageError("`before` is exclusive, so it must be later than `after`; move it on.")
    if arguments.source:
        _narrow(view, arguments.source)
    authors = _authors(view, arguments.author) if arguments.author else None
    return Filters(start_ms, end_ms, arguments.kind, authors)


def _narrow(view: View, written: str) -> None:
    named = sources_named(written, view.sources + view.withdrawn)
    if not named:
        labels = some_of([source.row.label for source in view.sources], 20) or "none"
        view.warnings.append(f"No source is called `{written}`; those open to you: {labels}.")
    view.sources = [source for source in view.sources if source in named]
    view.withdrawn = [source for source in view.withdrawn if source in named]
    view.unread = [
        selector for selector in view.unread if written in (str(selector), selector.path)
    ]


def _authors(view: View, written: str) -> dict[str, list[int]]:
    authors = {
        (source.index.department, key): author
        for source in view.sources
        for key, author in source.index.authors.of(source.row.key).items()
    }
    keys, warning = find_authors(written, authors)
    if warning:
        view.warnings.append(warning)
    by_department: dict[str, list[int]] = {}
    for department, key in keys:
        by_department.setdefault(department, []).append(key)
    return by_department
