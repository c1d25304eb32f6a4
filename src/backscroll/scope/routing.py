"""Which department a source belongs to. The configuration alone decides, with no network."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from backscroll.config import Selector, Settings, matches_pattern
from backscroll.records import Source
from backscroll.text import fold

_PASTED_URLS = (
    (re.compile(r"/([^/]+)/channels/([^/?#]+)"), r"\1/\2"),
    (re.compile(r"/(?:archives|folders|client/\w+)/([\w-]+)"), r"\1"),
)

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
    wanted = {fold(path).lstrip("#~"), fold(path), fold(posixpath.normpath(path))}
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
        self._named: dict[Selector, list[Source]] = {}
        self._selectors = list(settings.selectors())

    def route(self, connection: str, source: Source) -> Route:
        claims = [claim for claim in self._selectors if self._claims(claim[1], connection, source)]
        winners = [claim for claim in claims if not claim[1].is_pattern] or claims
        departments = tuple(dict.fromkeys(department for department, _ in winners))
        restricted = any(
            str(selector) in self._settings.departments[department].restricted
            for department, selector in claims
            if department in departments
        )
        return Route(departments, tuple(selector for _, selector in winners), restricted)

    def _claims(self, selector: Selector, connection: str, source: Source) -> bool:
        if self._settings.platform(selector.connection) != source.platform:
            return False
        bound = self._bindings.get(str(selector))
        if selector.is_pattern:
            reached = connection == selector.connection or source.id in (bound or ())
            return source.public and reached and matches_pattern(selector.path, source.name)
        if bound and source.id:
            return source.id in bound  # a stored id beats a reused name
        return connection == selector.connection and source in self._named_by(selector)

    def _named_by(self, selector: Selector) -> list[Source]:
        if selector not in self._named:
            near = [source for via, source in self._known if via == selector.connection]
            if selector.connection == "folder":  # only its whole path names a folder
                path = self._settings.path(selector.path).resolve()
                named = [
                    source for source in near if self._settings.path(source.id).resolve() == path
                ]
            else:
                named = named_by(selector.path, dict.fromkeys(near))
            self._named[selector] = named if len({source.name for source in named}) == 1 else []
        return self._named[selector]
