"""`[connections.NAME]`: one table for each platform."""

from typing import Literal

from pydantic import Field

from backscroll.config.base import Table, Url, VariableName


class ConnectionTable(Table):
    """The keys that every platform's table has."""

    type: str
    live: bool = True  # whether `serve` follows it, by events where it can and else by polling
    poll_seconds: float = Field(default=60, gt=0)  # for the sources that no events cover


class MattermostConnection(ConnectionTable):
    type: Literal["mattermost"]
    url: Url
    token_env: VariableName
    site_url: Url | None = None  # for permalinks, when `url` is an internal address
    members_only: bool = False  # under person access, a public channel is for its members alone
    timeout_seconds: float = Field(default=30, gt=0)
    retries: int = Field(default=4, ge=0)


class SlackConnection(ConnectionTable):
    type: Literal["slack"]
    token_env: VariableName
    app_token_env: VariableName | None = None  # the app-level token, for Socket Mode
    url: Url = "https://slack.com/api/"
    team_id: str | None = Field(default=None, pattern=r"^T[A-Z0-9]+$")  # Enterprise Grid
    timeout_seconds: float = Field(default=30, gt=0)
    retries: int = Field(default=4, ge=0)
    thread_budget: int = Field(default=500, ge=0)  # unchanged threads reread in a channel's scan
    history_days: int | None = Field(default=None, gt=0)  # older absence is never deletion


class DriveConnection(ConnectionTable):
    type: Literal["drive"]
    credentials_file: str
    url: Url | None = None
    subject: str | None = None
    groups_subject: str | None = None  # an administrator to act as, for reading groups' members
    grants_max_age_hours: float = Field(default=26, gt=0)
    follow_shortcuts: bool = False
    timeout_seconds: float = Field(default=60, gt=0)
    retries: int = Field(default=4, ge=0)
