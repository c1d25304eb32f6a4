"""Platforms to records. A platform's client library is imported only when it is used."""

import pkgutil
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from backscroll.config import Settings
from backscroll.config.platforms import find_platform
from backscroll.errors import UsageError

if TYPE_CHECKING:
    from backscroll.connectors.protocol import Connector

_ABILITIES = ("watch", "read_items", "members")


class Context(NamedTuple):
    """What a connector is made from."""

    connection: Any  # its `[connections.NAME]`, as the platform's own `settings` class
    settings: Settings
    frequent: bool  # whether it is read more than once a day

    def secret(self, variable: str) -> str:
        return self.settings.secret(variable)


def connect(settings: Settings, name: str, *, frequent: bool = False) -> "Connector | None":
    """The connector behind `NAME:` in `sources`, or None when only `import` fills it.

    `frequent` says that it is read often whatever the schedule, so that reads should be light.
    """
    platform, connection = find_platform(settings.platform(name)), settings.connections.get(name)
    if platform is None or (platform.settings and connection is None):
        return None
    try:
        make = pkgutil.resolve_name(platform.connector)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"The connector of `{platform.name}` cannot be loaded ({error}); reinstall its package."
        ) from None
    frequent = frequent or _is_frequent(settings.schedule)
    connector: Connector = make(Context(connection, settings, frequent))
    for ability in _ABILITIES:
        if hasattr(connector, ability) != (ability in platform.abilities):
            connector.close()
            raise UsageError(
                f"The platform `{platform.name}` and its connector disagree on the ability "
                f"`{ability}`; tell its author."
            )
    return connector


def _is_frequent(schedule: str) -> bool:
    """Whether a cron expression can fire more than once in a day."""
    return not re.match(r"\s*(@(?!hourly)|\d+\s+\d+\s)", schedule, re.IGNORECASE)
