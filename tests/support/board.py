"""The fictional notice board that the example package connects to."""

from itertools import count

from tests.support.loopback import LoopbackServer, Response


class BoardWorld(LoopbackServer):
    source = "board:dev"
    threaded = False

    def __init__(self, tmp_path):
        super().__init__()
        self.connection = (
            f'[connections.board]\nurl = "{self.origin}"\ntoken_env = "BOARD_TOKEN"\n'
            "timeout_seconds = 5\n"
        )
        self.env = {"BOARD_TOKEN": "fake-board-token"}
        self._notes, self._numbers, self._readable = {}, count(1), True

    def respond(self, request):
        if request.headers.get("Authorization") != "Bearer fake-board-token":
            return Response("who are you?", 401)
        if request.path == "/boards":
            return Response(["dev"] if self._readable else [])
        return Response(list(self._notes.values())) if self._readable else Response("closed", 403)

    def add(self, text):
        number = next(self._numbers)
        note = {"id": f"n{number}", "time_ms": 1_780_000_000_000 + number * 60_000, "user": "mina"}
        self._notes[note["id"]] = note | {"text": text}
        return note["id"]

    def edit(self, item, text):
        self._notes[item]["text"] = text

    def delete(self, item):
        del self._notes[item]

    def shuffle(self, rng):
        self._notes = dict(rng.sample(list(self._notes.items()), len(self._notes)))

    def truth(self):
        return {key: note["text"] for key, note in self._notes.items()}

    def set_readable(self, readable):
        self._readable = readable
