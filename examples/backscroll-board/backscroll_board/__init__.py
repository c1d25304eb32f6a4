"""A fictional notice board as a platform. Every command loads this, so it imports no client."""

import re

from backscroll.extension import ConnectionTable, Platform


class BoardConnection(ConnectionTable):
    url: str
    token_env: str
    timeout_seconds: float = 30


def linked_note(url):
    match = re.search(r"/boards/([\w-]+)/notes/(\w+)$", url)
    return (match[2], match[1]) if match else None


BOARD = Platform(
    name="board",
    connector="backscroll_board.connector:BoardConnector",
    settings=BoardConnection,
    linked_item=linked_note,
)
