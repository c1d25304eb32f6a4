"""All that a package may import to add a platform. docs/connectors.md describes each name."""

from backscroll.config.connections import ConnectionTable
from backscroll.config.platforms import Platform
from backscroll.connectors.protocol import Connected, Disconnected, Gap, ItemChanged, SourceChanged
from backscroll.errors import AccessLost, BackscrollError
from backscroll.records import (
    Author,
    Checkpoint,
    Failure,
    File,
    ListedFiles,
    ListedMessages,
    Message,
    Removal,
    Source,
)

__all__ = [
    "AccessLost",
    "Author",
    "BackscrollError",
    "Checkpoint",
    "Connected",
    "ConnectionTable",
    "Disconnected",
    "Failure",
    "File",
    "Gap",
    "ItemChanged",
    "ListedFiles",
    "ListedMessages",
    "Message",
    "Platform",
    "Removal",
    "Source",
    "SourceChanged",
]
