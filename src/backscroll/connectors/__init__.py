"""Platforms to records. A platform's client library is imported only when it is used."""

import re

from backscroll.config import (
    DriveConnection,
    MattermostConnection,
    Settings,
    SlackConnection,
)
from backscroll.connectors.protocol import Connector


def connect(settings: Settings, name: str) -> Connector | None:
    """The connector behind `NAME:` in `sources`, or None when only `import` fills it."""
    if name == "folder":
        from backscroll.connectors.folder import FolderConnector

        return FolderConnector(settings)
    match settings.connections.get(name):
        case MattermostConnection() as connection:
            from backscroll.connectors.mattermost.connector import MattermostConnector

            return MattermostConnector(connection, settings.secret(connection.token_env))
        case SlackConnection() as connection:
            from backscroll.connectors.slack.connector import SlackConnector

            token = settings.secret(connection.token_env)
            frequent = _is_frequent(settings.schedule)
            return SlackConnector(connection, token, frequent=frequent, secret=settings.secret)
        case DriveConnection() as connection:
            from backscroll.connectors.drive.connector import DriveConnector

            paths = [
                selector.path
                for _, selector in settings.selectors()
                if settings.platform(selector.connection) == "drive"
            ]
            return DriveConnector(connection, settings.path(connection.credentials_file), paths)
    return None


def _is_frequent(schedule: str) -> bool:
    """Whether a cron expression can fire more than once in a day."""
    return not re.match(r"\s*(@(?!hourly)|\d+\s+\d+\s)", schedule, re.IGNORECASE)
