"""Walking a sorted vocabulary as a trie, which visits only the branches that a pattern allows."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

# Given the start of a term, returns the characters that may come next, in order.
Pattern = Callable[[str], Sequence[str]]


def walk(pattern: Pattern, first_from: Callable[[str], str | None], prefix: str) -> Iterator[str]:
    """Yield in order the terms that continue `prefix` as the pattern allows.

    `first_from` returns the first term that is not before a string.
    """
    asked, found = "", None

    def seek(start: str) -> str | None:
        nonlocal asked, found
        if found is None or not asked <= start <= found:
            asked, found = start, first_from(start)
        return found

    return _below(prefix, pattern, seek)


def _below(prefix: str, pattern: Pattern, seek: Callable[[str], str | None]) -> Iterator[str]:
    # Not nested in `walk`: a closure that calls itself is a cycle, which would outlive the search.
    allowed, at = pattern(prefix), 0
    while at < len(allowed):
        term = seek(prefix + allowed[at])
        if term is None or not term.startswith(prefix):
            return
        branch = term[: len(prefix) + 1]
        at = bisect_left(allowed, branch[-1], at)
        if at < len(allowed) and allowed[at] == branch[-1]:
            if term == branch:
                yield term
            yield from _below(branch, pattern, seek)
            at += 1
