"""Slack's Socket Mode: single-use addresses, envelopes, and each event to one connection."""

from itertools import count

from tests.support.events import Events

APP_TOKEN = "fake-slack-app-token"


class SlackEvents(Events):
    def __init__(self):
        super().__init__()
        self.unacknowledged = {}  # envelopes that were sent, by id
        self._tickets = set()
        self._numbers = count(1)

    def address(self, origin):
        self._tickets.add(ticket := f"ticket{next(self._numbers)}")
        return f"ws{origin.removeprefix('http')}/link/?ticket={ticket}"

    def publish(self, event):
        if self.muted or not self.wires:
            return
        payload = {
            "type": "event_callback",
            "event_id": f"Ev{next(self._numbers)}",
            "authorizations": [{"user_id": "UBOT", "is_bot": True}],
            "event": event,
        }
        attempts = count()
        self.deliver(lambda: self.send(payload, next(attempts)))

    def send(self, payload, attempt=0):
        if wires := list(self.wires):
            number = next(self._numbers)
            envelope = {
                "type": "events_api",
                "envelope_id": f"envelope{number}",
                "payload": payload,
                "accepts_response_payload": False,
                "retry_attempt": attempt,
            }
            self.unacknowledged[envelope["envelope_id"]] = envelope
            wires[number // 2 % len(wires)].send(envelope)

    def dismiss(self, reason="refresh_requested"):
        for wire in list(self.wires):
            wire.send({"type": "disconnect", "reason": reason})

    def serve(self, wire):
        ticket = wire.request.query.get("ticket")
        if ticket not in self._tickets:
            return
        self._tickets.remove(ticket)
        wire.accept()
        with self._lock:
            self.wires[:] = [each for each in self.wires if not each.silent]
            self.wires.append(wire)
            wire.send({"type": "hello", "num_connections": len(self.wires)})
        for message in wire.messages():
            self.unacknowledged.pop(message["envelope_id"], None)
