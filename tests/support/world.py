"""What a platform's test server offers the connector contract suite."""

from typing import Protocol

from tests.support.events import Events

FAULTS = ("429", "500", "502", "timeout", "cut")


class World(Protocol):
    """One source on a running test server, changed as its users would change it."""

    source: str  # its entry in `sources`
    connection: str  # the TOML of its connection, with short time-outs; empty for a folder
    env: dict[str, str]
    threaded: bool  # whether `reply` exists
    # Only where the connector `Watches`: `inject`, `kill`, `silence`, `block`, `muted`, `connected`
    events: Events

    def add(self, text: str) -> str:
        """Post a message or save a text file, and return its id as `items` gives it."""

    def reply(self, root: str, text: str) -> str: ...

    def edit(self, item: str, text: str) -> None: ...

    def delete(self, item: str) -> None: ...

    def shuffle(self, rng) -> None:
        """Do one thing peculiar to the platform: let time pass, backdate, hard-delete, move."""

    def truth(self) -> dict[str, str]:
        """Every live item's id and text, from the server's own state."""

    def set_readable(self, readable: bool) -> None:
        """Take away, or give back, our access to the source."""

    def inject(self, faults: list[str | None]) -> None:
        """Answer the coming requests with these `FAULTS` in turn; None is a sound answer."""

    def close(self) -> None: ...
