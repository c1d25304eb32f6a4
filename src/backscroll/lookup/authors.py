"""Whom a person means by a name."""

import difflib
import re
from collections.abc import Mapping
from typing import TypeVar

from backscroll.records import Author
from backscroll.text import fold, some_of

K = TypeVar("K")

_KOREAN_TITLE = re.compile(
    r"\s*(?:사원|주임|대리|과장|차장|부장|팀장|실장|본부장|파트장|센터장|그룹장|이사|상무|전무|"
    r"부사장|사장|대표|회장|선임|책임|수석|연구원|매니저|프로|인턴|선생|박사)?\s*(?:님|씨)?$"
)


def person(author: Author) -> str:
    return fold(author.username or author.label)


def describe_author(author: Author) -> str:
    named = author.username and author.username != author.label
    return f"{author.label} (@{author.username})" if named else author.label


def find_authors(written: str, authors: Mapping[K, Author]) -> tuple[list[K], str | None]:
    """Every key of the people meant, and a warning unless that is exactly one person."""
    whole = fold(written).strip().lstrip("@")
    bare = _KOREAN_TITLE.sub("", whole)
    distinct = set(authors.values())
    found = (
        [author for author in distinct if fold(author.username) == whole]
        or [author for author in distinct if _squeeze(whole) in _names(author)]
        or [author for author in distinct if _squeeze(bare) in _names(author)]
        or [author for author in distinct if bare and _is_part_of_name(bare, author)]
    )
    people = {person(author): describe_author(author) for author in sorted(found)}
    ids = {author.id for author in found if author.id}  # the same account under an earlier name
    keys = [key for key, one in authors.items() if person(one) in people or one.id in ids]
    if len(people) == 1:
        return keys, None
    if people:
        return keys, f"`{written}` fits several authors: {some_of(list(people.values()))}."
    by_name = {name: author for author in sorted(distinct) for name in _names(author)}
    near = difflib.get_close_matches(_squeeze(bare), by_name, n=10, cutoff=0.4) or list(by_name)
    candidates = list(dict.fromkeys(describe_author(by_name[name]) for name in near))[:5]
    hint = f"; the nearest are {', '.join(candidates)}" if candidates else ""
    return [], f"No author is called `{written}`{hint}."


def _squeeze(name: str) -> str:
    return "".join(name.split())


def _names(author: Author) -> set[str]:
    # A profile may hold the family name first or last, and may end in a title.
    words = fold(author.full_name).split()
    names = {fold(author.username), fold(author.nickname), "".join(words), "".join(words[::-1])}
    return {_squeeze(form) for name in names for form in (name, _KOREAN_TITLE.sub("", name))} - {""}


def _is_part_of_name(part: str, author: Author) -> bool:
    """A given or family name alone: `Minsu`, `민수`, or the `김` of `김 과장님`."""
    words = re.split(
        r"[\s._()/-]+", fold(f"{author.full_name} {author.nickname} {author.username}")
    )
    korean = [word for word in words if re.fullmatch("[가-힣]{3,4}", word)]
    return part in words or any(part in (word[0], word[1:], word[-2:]) for word in korean)
