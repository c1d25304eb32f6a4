"""Which department a source belongs to. The configuration alone decides, with no network."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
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


class Route(NamedTuple):
    departments: tuple[str, ...] = ()  # more than one is a configuration error
    selectors: tuple[Selector, ...] = ()
    restricted: bool = False

    @property
    def department(self) -> str | None:
        return self.departments[0] if len(self.departments) == 1 else None


def named_by(path: str, known: Iterable[Source]) -> list[Source]:
    """The sources that a person means by `path`: by id or name if any is, else by a looser name."""
    if "://" in path:
        for pattern, form in _PASTED_URLS:
            if match := pattern.search(unquote(path)):
                path = match.expand(form)
                break
    wanted = set(map(fold, (path, _CHANNEL_MARK.sub("", path), posixpath.normpath(path)))) - {""}
    sources = list(known)
    exact = [source for source in sources if wanted & {fold(source.id), fold(source.name)}]
    return exact or [source for source in sources if wanted & _loose_names(source)]


def _loose_names(source: Source) -> set[str]:
    team, _, channel = source.name.rpartition("/")
    return set(map(fold, (channel, source.title, f"{team}/{source.title}")))


class Routing:
    def __init__(
        self, settings: Settings, bindings: Mapping[str, Sequence[str]], known: Iterable[Known]
    ) -> None:
        """`bindings` are the ids that each entry stood for when its platform was last asked."""
        self._settings = settings
        self._bindings = bindings
        self._known = list(known)
        self._named: dict[tuple[Selector, bool], list[Source]] = {}
        self._selectors = list(settings.selectors())
        self._restricted = [
            (name, Selector.parse(entry))
            for name, department in settings.departments.items()
            for entry in department.restricted
        ]
        # Every search routes every source, so bound entries are looked up, not tried in turn.
        self._by_id: dict[str, list[int]] = {}
        self._unbound: list[int] = []
        for number, (_, selector) in enumerate(self._selectors):
            ids = () if selector.is_pattern else bindings.get(str(selector), ())
            for source_id in ids:
                self._by_id.setdefault(source_id, []).append(number)
            if not ids:
                self._unbound.append(number)

    def route(self, connection: str, source: Source) -> Route:
        entries = self._selectors
        if source.id:
            entries = [entries[n] for n in sorted(self._by_id.get(source.id, []) + self._unbound)]
        claims = [entry for entry in entries if self._claims(entry[1], connection, source)]
        named = [claim for claim in claims if not claim[1].is_pattern]
        departments = tuple(dict.fromkeys(department for department, _ in named or claims))
        restricted = any(
            (department, selector) in claims or self._may_mean(selector, connection, source)
            for department, selector in self._restricted
            if department in departments or not named
        )
        return Route(departments, tuple(selector for _, selector in named or claims), restricted)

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
            near = [one for via, one in self._known if self._same_server(via, selector.connection)]
            if selector.connection == "folder":  # only its whole path names a folder
                path = self._settings.path(selector.path).resolve()
                named = [one for one in near if self._settings.path(one.id).resolve() == path]
            else:
                named = named_by(selector.path, near)
            if anywhere and not named:
                named = named_by(selector.path, (one for _, one in self._known))
            self._named[selector, anywhere] = named
        return self._named[selector, anywhere]
