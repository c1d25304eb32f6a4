"""TOML to typed settings."""

from backscroll.config.connections import DriveConnection, MattermostConnection, SlackConnection
from backscroll.config.loading import find_config, load_settings
from backscroll.config.selectors import Selector, is_pattern, matches_pattern
from backscroll.config.settings import Department, Embedding, Files, Settings

__all__ = [
    "Department",
    "DriveConnection",
    "Embedding",
    "Files",
    "MattermostConnection",
    "Selector",
    "Settings",
    "SlackConnection",
    "find_config",
    "is_pattern",
    "load_settings",
    "matches_pattern",
]
