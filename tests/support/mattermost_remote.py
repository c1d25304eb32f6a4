"""Mattermost for the connector contract suite, changed through its REST API alone."""

import os
import secrets
from contextlib import ExitStack

import pytest
import requests

from tests.support.loopback import LoopbackServer, Response
from tests.support.mattermost_admin import AdministeredServer

URL_VARIABLE = "BACKSCROLL_TEST_MATTERMOST_URL"
TOKEN_VARIABLE = "BACKSCROLL_TEST_MATTERMOST_ADMIN_TOKEN"
TIMEOUT_SECONDS = 30


class Relay(LoopbackServer):
    """Stands between the connector and the server, so that faults can be injected."""

    def __init__(self, url):
        self._url = url
        super().__init__()

    def respond(self, request):
        sent = ("Authorization", "Content-Type")
        answer = requests.request(
            request.method,
            self._url + request.handler.path,
            data=request.body,
            headers={name: request.headers[name] for name in sent if name in request.headers},
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
        )
        passed = ("Content-Type", "Date", "Retry-After", "First-Inaccessible-Post-Time")
        headers = {name: answer.headers[name] for name in passed if name in answer.headers}
        return Response(answer.content, answer.status_code, headers)


class _ApiWorld:
    """A new team with a private channel, which an administrator writes and a member reads."""

    threaded = True

    def __init__(self, url, admin_token, cleanup):
        self._url, self._token, self.close = url.rstrip("/"), admin_token, cleanup.close
        self._texts, self._roots, self._readable = {}, {}, False
        name, password = f"backscroll-{secrets.token_hex(5)}", f"Aa1!{secrets.token_hex(12)}"
        self._admin = self._call("GET", "/users/me").json()["id"]
        team = self._make("/teams", name=name, display_name=name, type="I")
        cleanup.callback(self._call, "DELETE", f"/teams/{team}")
        self._reader = self._make(
            "/users", username=name, email=f"{name}@example.com", password=password
        )
        cleanup.callback(self._call, "DELETE", f"/users/{self._reader}")
        self._call("POST", f"/teams/{team}/members", team_id=team, user_id=self._reader)
        self._channel = self._make(
            "/channels", team_id=team, name="dev", display_name="개발팀", type="P"
        )
        self.set_readable(True)
        session = self._call("POST", "/users/login", token=False, login_id=name, password=password)
        relay = cleanup.enter_context(Relay(self._url))
        self.source, self.inject = f"mattermost:{name}/dev", relay.inject
        self.env = {"MATTERMOST_TOKEN": session.headers["Token"]}
        self.connection = (
            f'[connections.mattermost]\nurl = "{relay.origin}"\ntoken_env = "MATTERMOST_TOKEN"\n'
            "timeout_seconds = 5\nretries = 2\n"
        )

    def add(self, text, root=""):
        post = self._make("/posts", channel_id=self._channel, message=text, root_id=root)
        self._texts[post], self._roots[post] = text, root or post
        return post

    def reply(self, root, text):
        return self.add(text, self._roots[root])

    def edit(self, item, text):
        self._call("PUT", f"/posts/{item}/patch", message=text)
        self._texts[item] = text

    def delete(self, item):
        self._call("DELETE", f"/posts/{item}")
        live = self._texts.items()
        self._texts = {post: text for post, text in live if item not in (post, self._roots[post])}

    def shuffle(self, rng):
        if not self._texts:
            return
        post, deed = rng.choice(list(self._texts)), rng.choice(["pin", "unpin", "react"])
        if deed == "react":
            self._call("POST", "/reactions", user_id=self._admin, post_id=post, emoji_name="eyes")
        else:
            self._call("POST", f"/posts/{post}/{deed}")

    def truth(self):
        """What was written and not deleted, by our own record and not by the server's listing."""
        return dict(self._texts)

    def set_readable(self, readable):
        members = f"/channels/{self._channel}/members"
        if readable and not self._readable:
            self._call("POST", members, user_id=self._reader)
        elif self._readable and not readable:
            self._call("DELETE", f"{members}/{self._reader}")
        self._readable = readable

    def _make(self, path, **body):
        return self._call("POST", path, **body).json()["id"]

    def _call(self, method, path, *, token=True, **body):
        answer = requests.request(
            method,
            f"{self._url}/api/v4{path}",
            json=body or None,
            headers={"Authorization": f"Bearer {self._token}"} if token else {},
            timeout=TIMEOUT_SECONDS,
        )
        assert answer.ok, f"{method} {path} gave {answer.status_code}: {answer.text[:300]}"
        return answer


class RealMattermostWorld(_ApiWorld):
    """The disposable server that the environment names."""

    def __init__(self, tmp_path):
        if not os.environ.get(URL_VARIABLE):
            pytest.skip(f"{URL_VARIABLE} names no disposable Mattermost server")
        if not os.environ.get(TOKEN_VARIABLE):
            pytest.fail(f"Set {TOKEN_VARIABLE} to a system administrator's token.")
        super().__init__(os.environ[URL_VARIABLE], os.environ[TOKEN_VARIABLE], ExitStack())


class RemoteMattermostWorld(_ApiWorld):
    """The test server, driven as a real one would be, which keeps that path working."""

    def __init__(self, tmp_path):
        cleanup = ExitStack()
        server = cleanup.enter_context(AdministeredServer())
        super().__init__(server.url, server.admin_token, cleanup)
