"""`[connections.NAME]`: one table for each platform."""

from typing import Annotated, Literal

from pydantic import Field

from backscroll.config.base import Table, Url, VariableName


class MattermostConnection(Table):
    type: Literal["mattermost"]
    url: Url
    token_env: VariableName
    site_url: Url | None = None  # for permalinks, when `url` is an internal address
    timeout_seconds: float = Field(default=30, gt=0)
    retries: int = Field(default=4, ge=0)


class SlackConnection(Table):
    type: Literal["slack"]
    token_env: VariableName
    url: Url = "https://slack.com/api/"
    team_id: str | None = Field(default=None, pattern=r"^T[A-Z0-9]+$")  # Enterprise Grid
    timeout_seconds: float = Field(default=30, gt=0)
    retries: int = Field(default=4, ge=0)
    thread_budget: int = Field(default=500, ge=0)  # unchanged threads reread in a channel's scan
    history_days: int | None = Field(default=None, gt=0)  # older absence is never deletion


class DriveConnection(Table):
    type: Literal["drive"]
    credentials_file: str
    url: Url | None = None
    subject: str | None = None
    follow_shortcuts: bool = False
    timeout_seconds: float = Field(default=60, gt=0)
    retries: int = Field(default=4, ge=0)


Connection = Annotated[
    MattermostConnection | SlackConnection | DriveConnection, Field(discriminator="type")
]
