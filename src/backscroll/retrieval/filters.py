"""The filters of a search, resolved against what its caller may see."""

from backscroll.clock import parse_time
from backscroll.errors import UsageError
from backscroll.index.candidates import Filters
from backscroll.lookup.authors import Match, People
from backscroll.lookup.file_types import file_type_named
from backscroll.lookup.reactions import reaction_names
from backscroll.lookup.sources import OpenSource, sources_named
from backscroll.records import END_OF_TIME, Author
from backscroll.retrieval.arguments import FilterArguments
from backscroll.retrieval.view import View
from backscroll.text import fold, some_of

MOST_NAMED = 20
_UNKNOWN_ASKER = "The asker's account wrote nothing that is open to you; try their user name."


def apply_filters(view: View, arguments: FilterArguments) -> Filters:
    """Narrows the view to the sources asked for, and warns of names that fit nothing."""
    zone = view.settings.zone
    start_ms = parse_time("after", arguments.after, zone) if arguments.after else -END_OF_TIME
    end_ms = parse_time("before", arguments.before, zone) if arguments.before else END_OF_TIME
    if start_ms >= end_ms:
        raise UsageError("`before` is exclusive, so it must be later than `after`; move it on.")
    if arguments.file_type and arguments.kind == "conversation":
        raise UsageError("`file_type` finds documents only; leave out `kind`.")
    # Before narrowing, since a person's title or account may show only in another source.
    everybody = _authors_of(view.sources) if arguments.author or arguments.mentions else {}
    aliases = {username: one.aliases for username, one in view.settings.people.items()}
    people = People(everybody.values(), aliases)
    if arguments.source:
        _narrow(view, arguments.source)
    authors = _authors_of(view.sources) if everybody and arguments.source else everybody
    filters = Filters(
        start_ms,
        end_ms,
        "document" if arguments.file_type else arguments.kind,
        _author_keys(view, people, arguments.author, authors) if arguments.author else None,
        _usernames(view, people, arguments.mentions) if arguments.mentions else None,
        arguments.pinned,
        reaction_names(arguments.reaction) if arguments.reaction else None,
        file_type_named(arguments.file_type) if arguments.file_type else None,
    )
    if arguments.after or arguments.before:
        view.period = filters
    return filters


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


def _authors_of(sources: list[OpenSource]) -> dict[tuple[str, int], Author]:
    return {
        (source.index.department, key): author
        for source in sources
        for key, author in source.index.authors.of(source.row.key).items()
    }


def _is_me(written: str) -> bool:
    return fold(written) in ("me", "나", "저", "본인")


def _asker(view: View, argument: str) -> str:
    if not view.caller.asker:
        raise UsageError(
            f'`{argument}` is "me", but this call does not say who is asking; give a name instead.'
        )
    return view.caller.asker


def _asker_among(view: View, people: People, asker: str) -> Match:
    """Under person access, their accounts on other platforms are theirs too."""
    ids = [facts.account.id for facts in view.caller.viewer.chats.values() if facts.account]
    return Match(list(dict.fromkeys(one for key in ids or [asker] for one in people.account(key))))


def _note(view: View, argument: str, match: Match, warning: str | None) -> None:
    view.people[argument] = sorted(map(str, match.people))[:MOST_NAMED]
    if warning:
        view.warnings.append(warning)


def _author_keys(
    view: View, people: People, written: str, keys: dict[tuple[str, int], Author]
) -> dict[str, list[int]]:
    if _is_me(written):
        match = _asker_among(view, people, _asker(view, "author"))
        _note(view, "author", match, None if match.people else _UNKNOWN_ASKER)
    else:
        match, present = people.find(written), set(keys.values())
        # Of namesakes, those who wrote in the sources asked for.
        if here := [one for one in match.people if not present.isdisjoint(one.authors)]:
            match = match._replace(people=here)
        _note(view, "author", match, people.warning(written, match))
    meant = {author for one in match.people for author in one.authors}
    by_department: dict[str, list[int]] = {}
    for (department, key), author in keys.items():
        if author in meant:
            by_department.setdefault(department, []).append(key)
    return by_department


def _usernames(view: View, people: People, written: str) -> frozenset[str]:
    """Somebody who has never written is known only by their user name or an alias."""
    names = {fold(written).lstrip("@")}
    if _is_me(written):
        names = {fold(asker := _asker(view, "mentions"))}
        match = _asker_among(view, people, asker)
        warning = None if match.people else _UNKNOWN_ASKER
    elif written.startswith("@"):
        match, warning = Match(people.with_username(written)), None
    else:
        match = people.find(written)
        warning = people.warning(written, match)
        if not match.people and (aliased := people.aliased(written)):
            names, warning = aliased, f"`{written}` was taken to mean @{some_of(sorted(aliased))}."
    _note(view, "mentions", match, warning)
    if match.people:
        return frozenset(name for one in match.people for name in one.usernames)
    return frozenset(name for name in names if len(name.split()) == 1)
