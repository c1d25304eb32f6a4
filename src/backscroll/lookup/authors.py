"""Whom a person means by a name."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from backscroll.lookup.titles import (
    same_post,
    sound_the_same,
    split_rank,
    split_title,
    title_forms,
    without_honorifics,
)
from backscroll.records import Author
from backscroll.text import fold, some_of

# The commonest family names, whose usual spellings do not follow their sound.
_FAMILY_NAMES = """
    김 kim; 이 lee yi rhee; 박 park; 최 choi; 정 jung jeong chung; 강 kang; 조 cho jo; 윤 yoon yun;
    장 jang chang; 임 lim im; 한 han; 오 oh; 서 seo suh; 신 shin; 권 kwon; 황 hwang; 안 ahn an;
    송 song; 류 ryu; 유 yoo yu; 전 jeon jun; 홍 hong; 고 ko koh; 문 moon; 양 yang; 손 son sohn;
    배 bae; 백 baek paik; 허 heo huh; 남 nam; 노 noh roh
"""
_SPELLINGS = {row.split()[0]: row.split()[1:] for row in _FAMILY_NAMES.split(";")}
_HANGUL = re.compile("[가-힣]+")
_MOST_TITLES = 2  # beside one name, as in `영업팀 김부장`


def person(author: Author) -> str:
    return fold(author.username or author.label)


def describe_author(author: Author) -> str:
    named = author.username and author.username != author.label
    name = f"{author.label} (@{author.username})" if named else author.label
    return f"{name} [{author.title}]" if author.title else name


@dataclass(eq=False)
class Person:
    """Every way in which one account has appeared. A title from any of them counts."""

    authors: list[Author] = field(default_factory=list)  # in the order that they were stored
    aliases: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        return describe_author(max(reversed(self.authors), key=lambda author: bool(author.title)))

    @cached_property
    def usernames(self) -> set[str]:
        return {fold(author.username) for author in self.authors} - {""}

    @cached_property
    def _shown(self) -> list[str]:
        names = (name for author in self.authors for name in (author.full_name, author.nickname))
        return list(map(fold, filter(None, names)))

    @cached_property
    def names(self) -> set[str]:
        """Whole names, without spaces. A profile may hold the family name first or last."""
        forms = [form.split() for name in self._shown for form in (name, split_rank(name)[0])]
        whole = {"".join(order) for words in forms for order in (words, words[::-1])}
        return (whole | self.usernames) - {""}

    @cached_property
    def parts(self) -> set[str]:
        """Given and family names alone: `minsu`, `민수`, `김`."""
        names = [*(split_rank(name)[0] for name in self._shown), *self.usernames]
        words = {word for name in names for word in re.split(r"[\s._()/-]+", name)}
        full = {split_rank(fold(author.full_name))[0] for author in self.authors}
        for word in list(filter(_HANGUL.fullmatch, words)):
            if 3 <= len(word) <= 4 or (len(word) == 2 and word in full):
                words |= {word[0], word[1:], word[-2:], word[: len(word) // 2]}
        return words - {""}

    @cached_property
    def titles(self) -> frozenset[str]:
        titles = [fold(author.title) for author in self.authors]
        titles += [split_rank(name)[1] for name in self._shown]
        return frozenset[str]().union(*map(title_forms, filter(None, titles)))


class Match(NamedTuple):
    people: Sequence[Person] = ()
    inferred: bool = False  # from a title, an alias or a sound, and not only the name as written
    contradicted: Sequence[Person] = ()  # they have the name, and another title


class People:
    """The people behind some authors. Nobody else can be a candidate, or be named in a warning."""

    def __init__(
        self, authors: Iterable[Author], aliases: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        """`aliases` are by user name."""
        self._aliases = {
            fold(username).lstrip("@"): {_squeeze(fold(alias)) for alias in own}
            for username, own in (aliases or {}).items()
        }
        self._all = group_by_person(authors)
        for one in self._all if self._aliases else ():
            one.aliases.update(*(self._aliases.get(name, ()) for name in one.usernames))

    def account(self, id_or_username: str) -> list[Person]:
        return [
            one for one in self._all if any(id_or_username == author.id for author in one.authors)
        ] or self.with_username(id_or_username)

    def with_username(self, username: str) -> list[Person]:
        username = fold(username).lstrip("@")
        return [one for one in self._all if username in one.usernames]

    def aliased(self, written: str) -> set[str]:
        """Return the user names that have this alias, whether or not they are among the authors."""
        forms = set(map(_squeeze, without_honorifics(_plain(written))))
        return {username for username, own in self._aliases.items() if own & forms}

    def find(self, written: str) -> Match:
        if exact := self.with_username(_plain(written)):
            return Match(exact)
        forms = without_honorifics(_plain(written))
        if self.aliased(written):  # then it is nobody else's name, even if they never wrote here
            return next(
                filter(None, (match for name in forms for match in self._by_alias(name))), Match()
            )
        matches = (match for name in forms for match in self._readings(name, _MOST_TITLES))
        return next(matches, Match())

    def warning(self, written: str, match: Match) -> str | None:
        """Return what the asker should know, unless the name was plainly one person's."""
        named = some_of(sorted(map(str, match.people or match.contradicted)))
        if len(match.people) > 1:
            return f"`{written}` fits several authors: {named}."
        if match.people:
            return f"`{written}` was taken to mean {named}." if match.inferred else None
        if match.contradicted:
            return f"No author is `{written}`; the name fits {named}, but the title does not."
        by_name = {name: one for one in self._all for name in sorted(one.names)}
        bare = _squeeze(split_rank(_plain(written))[0])
        near = difflib.get_close_matches(bare, by_name, n=10, cutoff=0.4) or sorted(by_name)[:20]
        candidates = list(dict.fromkeys(str(by_name[name]) for name in near))[:5]
        hint = f"; the nearest are {', '.join(candidates)}" if candidates else ""
        return f"No author is called `{written}`{hint}."

    def _readings(self, name: str, titles_left: int) -> Iterator[Match]:
        """Yield whom the name may mean, the surest reading first."""
        squeezed, spellings = _squeeze(name), _SPELLINGS.get(name, ())
        yield from self._by_alias(name)
        yield from self._where(lambda one: squeezed in one.names)
        yield from self._where(lambda one: name in one.parts)
        for rest, title in split_title(name, self._titles) if titles_left else ():
            if not rest:
                yield Match(_holders(title, self._all), inferred=True)
            elif named := list(self._readings(rest, titles_left - 1)):
                yield _with_title(title, named)
        yield from self._where(
            lambda one: _in_other_script(squeezed, spellings, one.names | one.parts), inferred=True
        )

    def _by_alias(self, name: str) -> Iterator[Match]:
        return self._where(lambda one: _squeeze(name) in one.aliases, inferred=True)

    def _where(self, fits: Callable[[Person], bool], *, inferred: bool = False) -> Iterator[Match]:
        if found := list(filter(fits, self._all)):
            yield Match(found, inferred)

    @cached_property
    def _titles(self) -> set[str]:
        return {title for one in self._all for title in one.titles}


def _in_other_script(name: str, spellings: Sequence[str], forms: Set[str]) -> bool:
    """Whether one of a person's names sounds like this one.

    A name that they have in both scripts must be typed as written: `jiwan` is not 지원 (jiwon).
    """
    return any(
        own in spellings
        or (sound_the_same(name, own) and not any(sound_the_same(own, other) for other in forms))
        for own in forms
    )


def group_by_person(authors: Iterable[Author]) -> list[Person]:
    """Join the authors that share a user name, or an id as after a change of name."""
    authors = list(dict.fromkeys(authors))
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while name in leaders:
            name = leaders[name]
        return name

    by_id: dict[str, str] = {}
    names = list(map(person, authors))
    for author, name in zip(authors, names, strict=True):
        if author.id and (own := leader(name)) != (
            first := leader(by_id.setdefault(author.id, name))
        ):
            leaders[own] = first
    people: dict[str, Person] = {}
    for author, name in zip(authors, names, strict=True):
        people.setdefault(leader(name), Person()).authors.append(author)
    return list(people.values())


def _holders(title: str, people: Sequence[Person]) -> list[Person]:
    others = same_post(title, {form for one in people for form in one.titles})
    return [one for one in people if title in one.titles] or [
        one for one in people if others & one.titles
    ]


def _with_title(title: str, named: Sequence[Match]) -> Match:
    """Choose those who hold the title. Failing that, those whose profile gives none."""
    for match in named:
        if holders := _holders(title, match.people):
            return Match(holders, inferred=True)
    people, inferred, contradicted = named[0]
    if untitled := [one for one in people if not one.titles]:
        return Match(untitled, inferred or len(untitled) < len(people))
    return Match(contradicted=people or contradicted)


def _plain(written: str) -> str:
    return " ".join(fold(written).split()).lstrip("@")


def _squeeze(name: str) -> str:
    return "".join(name.split())
