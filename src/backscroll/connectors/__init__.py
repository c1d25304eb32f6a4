"""Platforms to records. A platform's client library is imported only when it is used."""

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

            return SlackConnector(connection, settings.secret(connection.token_env))
        case DriveConnection() as connection:
            from backscroll.connectors.drive.connector import DriveConnector

            return DriveConnector(connection, settings.path(connection.credentials_file))
    return None
