"""A chat server, as one token sees it."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

from pydantic import ValidationError

from backscroll.config import MattermostConnection, Settings, SlackConnection, is_pattern
from backscroll.config.loading import explain
from backscroll.connectors.protocol import Connector
from backscroll.errors import UsageError
from backscroll.records import Source

ChatPlatform = Literal["mattermost", "slack"]

# Someone is waiting, so a server that is down is reported at once.
IMPATIENT = {"retries": 0, "timeout_seconds": 15}


def impatient(settings: Settings) -> Settings:
    connections = {
        name: connection.model_copy(update=IMPATIENT)
        for name, connection in settings.connections.items()
    }
    return settings.model_copy(update={"connections": connections})


@dataclass
class Server:
    platform: ChatPlatform
    url: str | None
    token: str = field(repr=False)
    variable: str  # where the token is to be kept, if that name is free
    site_url: str | None = None
    identity: str = ""
    channels: list[Source] = field(default_factory=list)

    @property
    def keys(self) -> dict[str, str]:
        keys = {"url": self.url, "site_url": self.site_url, "token_env": self.variable}
        return {"type": self.platform} | {key: value for key, value in keys.items() if value}

    @property
    def connection(self) -> MattermostConnection | SlackConnection:
        table = SlackConnection if self.platform == "slack" else MattermostConnection
        try:
            return table.model_validate(self.keys | IMPATIENT)
        except ValidationError as error:
            raise UsageError(explain(error)) from None

    def look(self) -> None:
        """Sign in, and list the channels that the token can read."""
        check_secret(self.token)
        with closing(self._connector()) as connector:
            self.identity, self.channels = connector.check(), connector.available()

    def choose(self, written: list[str]) -> dict[str, str]:
        """Each channel's path for `sources`, with its title. A pattern stays a pattern."""
        chosen = {}
        readable = {channel.id for channel in self.channels}
        with closing(self._connector()) as connector:
            for path in (each.removeprefix(f"{self.platform}:") for each in written):
                found = connector.resolve(path)
                if not found or not all(channel.id in readable for channel in found):
                    raise UsageError(
                        f"This token can read no channel `{path}`; check the name, and add its "
                        "account to the channel."
                    )
                if is_pattern(path):
                    chosen[path] = "every public channel that matches"
                else:
                    chosen[found[0].name] = found[0].title
        return chosen

    def _connector(self) -> Connector:
        connection = self.connection
        if isinstance(connection, SlackConnection):
            from backscroll.connectors.slack.connector import SlackConnector

            return SlackConnector(connection, self.token)
        from backscroll.connectors.mattermost.connector import MattermostConnector

        return MattermostConnector(connection, self.token)


def check_secret(secret: str) -> None:
    """So that it can be sent in a header, and written to `.env` without quotes."""
    if not secret or not all("!" <= each <= "~" and each not in "\"'#\\" for each in secret):
        raise UsageError(
            "The token or key is empty, or holds a space, a quote or a letter that is not English; "
            "copy it again."
        )
