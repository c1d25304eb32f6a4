"""The board has no feed of changes, so every read lists all of its notes."""

from urllib.parse import quote

import requests

from backscroll.extension import (
    AccessLost,
    Author,
    BackscrollError,
    ListedMessages,
    Message,
    Source,
)


class BoardConnector:
    def __init__(self, context):
        self._settings = context.connection
        self._session = requests.Session()
        token = context.secret(self._settings.token_env)
        self._session.headers["Authorization"] = f"Bearer {token}"

    def available(self):
        url = self._settings.url
        return [
            Source("board", name, name, name, f"{url}/boards/{name}/notes/", public=True)
            for name in self._get("/boards")
        ]

    def resolve(self, path):
        if found := [source for source in self.available() if source.name == path]:
            return found
        raise AccessLost(f"There is no board {path} that is open to us; check its name.")

    def read(self, source, inventory, *, full):
        notes = self._get(f"/boards/{quote(source.id)}/notes")
        for note in notes:
            author = Author(note["user"], note["user"])
            yield Message(note["id"], note["time_ms"], author, note["text"])
        yield ListedMessages(frozenset(note["id"] for note in notes))

    def check(self):
        return f"{len(self.available())} boards at {self._settings.url}"

    def close(self):
        self._session.close()

    def _get(self, path):
        url = self._settings.url
        try:
            response = self._session.get(url + path, timeout=self._settings.timeout_seconds)
            response.raise_for_status()
            return response.json()
        except requests.RequestException as error:
            raise BackscrollError(f"{url} failed ({type(error).__name__}); run again.") from None
