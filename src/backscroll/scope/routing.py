"""Which department a source belongs to. The configuration alone decides, with no network."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from backscroll.config import MattermostConnection, Selector, Settings, matches_pattern
from backscroll.records import Source
from backscroll.text import fold

_PASTED_URLS = (
    (re.compile(r"/([^/]+)/channels/([^/?#]+)"), r"\1/\2"),
    (re.compile(r"/(?:archives|folders|client/\w+)/([\w-]+)"), r"\1"),
)
_CHANNEL_MARK = re.compile(r"(?<![^/])[#~]+")

Known = tuple[str, Source]  # a source and the connection that it came through
Entry = tuple[str, Selector]  # an entry of `sources`, after its department

# Two bindings that belong to no entry. They list channels by `channel_key`.
SEEN_PUBLIC = "seen public"
WENT_PRIVATE = "went private"


def channel_key(source: Source) -> str:
    return f"{source.platform}:{source.id}"


class Route(NamedTuple):
    departments: tuple[str, ...] = ()  # more than one is a configuration error
    selectors: tuple[Selector, ...] = ()
    restricted: bool = False
    went_private: bool = False  # restricted for that reason alone

    @property
    def department(self) -> str | None:
        return self.departments[0] if len(self.departments) == 1 else None


def named_by(path: str, known: Iterable[Source]) -> list[Source]:
    """The sources that a person means by `path`: by id or name if any is, else by a looser name."""
    return SourceNames(known).find(path)


@lru_cache(maxsize=8192)
def _spellings(path: str) -> tuple[str, ...]:
    if "://" in path:
        for pattern, form in _PASTED_URLS:
            if match := pattern.search(unquote(path)):
                path = match.expand(form)
                break
    forms = map(fold, (path, _CHANNEL_MARK.sub("", path), posixpath.normpath(path)))
    return tuple(filter(None, dict.fromkeys(forms)))


class SourceNames:
    """Sources by their ids, names and titles, so that a look-up does not scan them."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = list(sources)
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        for number, source in enumerate(self._sources):
            team, _, channel = source.name.rpartition("/")
            for name in {source.id, source.current_id, source.name}:
                self._exact[fold(name)].append(number)
            for name in (channel, source.title, f"{team}/{source.title}"):
                self._loose[fold(name)].append(number)

    def find(self, path: str) -> list[Source]:
        return self._look_up(self._exact, path) or self._look_up(self._loose, path)

    def _look_up(self, names: dict[str, list[int]], path: str) -> list[Source]:
        numbers = {number for form in _spellings(path) for number in names.get(form, ())}
        return [self._sources[number] for number in sorted(numbers)]


class _Shortlist:
    """Entries filed under the ids, names and sources that they could mean. None files for all."""

    def __init__(self) -> None:
        self._filed: dict[object, list[tuple[int, Entry]]] = defaultdict(list)
        self._count = 0

    def add(self, entry: Entry, keys: Iterable[object]) -> None:
        self._count += 1
        for key in keys:
            self._filed[key].append((self._count, entry))

    def of(self, source: Source) -> list[Entry]:
        """In the order of the configuration."""
        keys = (None, source.id, fold(source.name), source)
        return [entry for _, entry in sorted({x for key in keys for x in self._filed.get(key, ())})]


class Routes:
    """One configuration's latest routes, kept with all else that decided them. Safe to share."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._latest: dict[str, tuple[object, list[Route]]] = {}

    def of(
        self, department: str, bindings: Mapping[str, Sequence[str]], known: list[Known]
    ) -> list[Route]:
        """Return the route of each source that a department's index holds."""
        inputs, routes = self._latest.get(department, (None, []))
        # A folder's also depends on where the links in its path lead now.
        if inputs != (bindings, known) or any(source.platform == "folder" for _, source in known):
            routing = Routing(self._settings, bindings, known)
            routes = [routing.route(*one) for one in known]
            self._latest[department] = (bindings, known), routes
        return routes


class Routing:
    """Every source is routed at once, so routing one must not try every entry."""

    def __init__(
        self, settings: Settings, bindings: Mapping[str, Sequence[str]], known: Iterable[Known]
    ) -> None:
        """`bindings` are the ids that each entry stood for when its platform was last asked."""
        self._settings = settings
        self._bindings = bindings
        self._known = list(known)
        self._named: dict[tuple[Selector, bool], list[Source]] = {}
        self._names: dict[str | None, SourceNames] = {}
        self._went_private = set(bindings.get(WENT_PRIVATE, ()))
        self._entries, self._restricted, self._shared = _Shortlist(), _Shortlist(), _Shortlist()
        any_without_id = not all(source.id for _, source in self._known)
        for name, department in settings.departments.items():
            for selector in department.selectors:
                self._entries.add((name, selector), self._keys(selector, any_without_id))
            for selector in map(Selector.parse, department.share_private):
                self._shared.add((name, selector), self._keys(selector, any_without_id))
            for selector in map(Selector.parse, department.restricted):
                keys = self._keys(selector, any_without_id)
                keys.append(_CHANNEL_MARK.sub("", fold(selector.path)))
                if not bindings.get(str(selector)):
                    keys += self._named_by(selector, anywhere=True)
                self._restricted.add((name, selector), keys)

    def _keys(self, selector: Selector, any_without_id: bool) -> list[object]:
        if selector.is_pattern:
            return [None]
        ids = self._bindings.get(str(selector), ())
        return [*ids, *(self._named_by(selector) if any_without_id or not ids else ())]

    def route(self, connection: str, source: Source) -> Route:
        claims = [
            one for one in self._entries.of(source) if self._claims(one[1], connection, source)
        ]
        named = [claim for claim in claims if not claim[1].is_pattern]
        departments = tuple(dict.fromkeys(department for department, _ in named or claims))
        restricted = any(
            (department, selector) in claims or self._may_mean(selector, connection, source)
            for department, selector in self._restricted.of(source)
            if department in departments or not named
        )
        went_private = (
            not restricted
            and channel_key(source) in self._went_private
            and not self.shares(departments, connection, source)
        )
        selectors = tuple(selector for _, selector in named or claims)
        return Route(departments, selectors, restricted or went_private, went_private)

    def shares(self, departments: Sequence[str], connection: str, source: Source) -> bool:
        """Whether one of these departments names the source in `share_private`."""
        return any(
            department in departments and self._claims(selector, connection, source)
            for department, selector in self._shared.of(source)
        )

    def _claims(self, selector: Selector, connection: str, source: Source) -> bool:
        if self._settings.platform(selector.connection) != source.platform:
            return False
        bound = self._bindings.get(str(selector))
        if selector.is_pattern:
            reached = connection == selector.connection or source.id in (bound or ())
            return source.public and reached and matches_pattern(selector.path, source.name)
        if bound and source.id:
            return source.id in bound  # a stored id beats a reused name
        if not self._same_server(selector.connection, connection):
            return False
        named = self._named_by(selector)
        return source in named and len({one.name for one in named}) == 1

    def _may_mean(self, selector: Selector, connection: str, source: Source) -> bool:
        """Doubt closes a source: an ambiguous or reused name, or a private channel's pattern."""
        # Until it has been asked, any connection may turn out to lead to the same workspace.
        anywhere = str(selector) not in self._bindings
        if self._settings.platform(selector.connection) != source.platform or not (
            anywhere or self._same_server(selector.connection, connection)
        ):
            return False
        if selector.is_pattern:
            return matches_pattern(selector.path, source.name)
        if self._bindings.get(str(selector)):
            return _CHANNEL_MARK.sub("", fold(selector.path)) == fold(source.name)
        return source in self._named_by(selector, anywhere=anywhere)

    def _same_server(self, connection: str, other: str) -> bool:
        """Slack's workspaces share one address, so only Mattermost's can tell."""
        first, second = map(self._settings.connections.get, (connection, other))
        if isinstance(first, MattermostConnection) and isinstance(second, MattermostConnection):
            return first.url.rstrip("/") == second.url.rstrip("/")
        return connection == other

    def _named_by(self, selector: Selector, *, anywhere: bool = False) -> list[Source]:
        if (selector, anywhere) not in self._named:
            if selector.connection == "folder":  # only its whole path names a folder
                named = self._folders.get(self._settings.path(selector.path).resolve(), [])
            else:
                named = self._names_near(selector.connection).find(selector.path)
            if anywhere and not named:
                named = self._names_near(None).find(selector.path)
            self._named[selector, anywhere] = named
        return self._named[selector, anywhere]

    def _names_near(self, connection: str | None) -> SourceNames:
        """The sources on that connection's server, or on every server."""
        if connection not in self._names:
            self._names[connection] = SourceNames(
                source
                for via, source in self._known
                if connection is None or self._same_server(via, connection)
            )
        return self._names[connection]

    @cached_property
    def _folders(self) -> dict[Path, list[Source]]:
        folders = defaultdict(list)
        for via, source in self._known:
            if via == "folder":
                folders[self._settings.path(source.id).resolve()].append(source)
        return folders
