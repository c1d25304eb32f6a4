"""The few Mattermost calls that Backscroll makes. None of them changes anything."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import IO, Any, NamedTuple
from urllib.parse import quote

from backscroll.config import MattermostConnection
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.mattermost.transport import Refused, Transport, UnknownRoute, make_driver
from backscroll.errors import BackscrollError

PAGE_SIZE = 200  # the most that the server gives
_IDS_PER_REQUEST = 999  # of the server's 1,000, one is kept for a control
_LOGIN_RETRY_SECONDS = 60


class Posts(NamedTuple):
    posts: list[Json]  # newest first
    hidden_until_ms: int  # the newest post that a plan's limit kept out of this answer, or 0


def id_batches(ids: Sequence[str]) -> Iterable[list[str]]:
    size = _IDS_PER_REQUEST
    return (list(ids[start : start + size]) for start in range(0, len(ids), size))


def _has(record: object, **types: type) -> bool:
    return isinstance(record, dict) and all(type(record.get(k)) is types[k] for k in types)


def _placeable(posts: list[Any]) -> list[Json]:
    """Leaving out a post that cannot be placed would make its stored copy look deleted."""
    if not all(_has(post, id=str, channel_id=str, create_at=int) for post in posts):
        raise BackscrollError(
            "Mattermost listed a post without its id, channel or time, so nothing was removed; "
            "check any proxy, and run again."
        )
    return posts


class Api:
    """Any call may raise `Refused`, unless it says what a refusal gives."""

    def __init__(
        self,
        connection: MattermostConnection,
        token: str,
        *,
        before_request: Callable[[], None] | None = None,
    ) -> None:
        self._driver = make_driver(connection, token)
        self._transport: Transport = self._driver.client
        self._transport.before_request = before_request
        self._users: dict[str, Json] = {}
        self._login_error: BackscrollError | None = None
        self._login_retry_at = 0.0

    def forget_users(self, ids: set[str] | None) -> None:
        """None stands for all. A read that is under way keeps the users that it was given."""
        if ids is None or ids:
            self._users = {k: v for k, v in self._users.items() if ids and k not in ids}

    def forget_login_error(self) -> None:
        self._login_error = None

    def close(self) -> None:
        self._transport.close()

    def server_time_ms(self) -> int:
        _ = self.me  # so that there has been an answer to take the time from
        return self._transport.server_time_ms()

    @cached_property
    def me(self) -> Json:
        # A server that is down is waited for once, not once for each of its channels.
        if self._login_error is None or time.monotonic() > self._login_retry_at:
            try:
                return self._expect(self._driver.users.get_user("me"), "username")
            except BackscrollError as error:
                self._login_error = BackscrollError(str(error))
                self._login_retry_at = time.monotonic() + _LOGIN_RETRY_SECONDS
        raise self._login_error

    def users(self, ids: Iterable[str]) -> dict[str, Json]:
        """Every user met so far, now including these. An erased account has only its id."""
        for batch in id_batches(sorted(set(ids) - self._users.keys())):
            found = self._list(self._driver.users.get_users_by_ids(batch))
            self._users |= {user_id: {"id": user_id} for user_id in batch}
            self._users |= {user["id"]: user for user in found if _has(user, id=str)}
        return self._users

    def user(self, written: str, *, by: str | None = None) -> Json | None:
        """By id, `username` or `email`, and never cached. A server may refuse to go by e-mail."""
        try:
            path = f"/users/{by}/" if by else "/users/"
            return self._expect(self._transport.get(path + quote(written, safe="@")), "username")
        except Refused as refusal:
            if refusal.status == 404 or by == "email":
                return None
            raise

    def team_members(self, team_id: str, user_ids: list[str]) -> list[Json]:
        return self._list(self._transport.post(f"/teams/{team_id}/members/ids", user_ids))

    def channel_members(self, channel_id: str, user_ids: list[str] | None) -> list[Json]:
        """Those of `user_ids`, or else the first page. Only a member of the channel may ask."""
        endpoint = f"/channels/{channel_id}/members"
        if user_ids:
            return self._list(self._transport.post(f"{endpoint}/ids", user_ids))
        return self._list(self._transport.get(endpoint, params={"page": 0, "per_page": PAGE_SIZE}))

    def client_settings(self) -> Json:
        """The settings that the server shows to every user, as strings; none if it will not."""
        try:
            answer = self._transport.get("/config/client", params={"format": "old"})
        except (Refused, UnknownRoute):
            return {}
        return answer if isinstance(answer, dict) else {}

    def my_teams(self) -> list[Json]:
        return self._list(self._driver.teams.get_user_teams(self.me["id"]))

    def team(self, team_id: str) -> Json:
        return self._expect(self._driver.teams.get_team(team_id), "name")

    def channel(self, channel_id: str) -> Json:
        return self._expect(self._driver.channels.get_channel(channel_id), "name")

    def my_channels(self, team_id: str) -> list[Json]:
        """Asked team by team, since the listing across teams ends in broken JSON when empty."""
        endpoint = f"/users/{self.me['id']}/teams/{team_id}/channels"
        try:
            return self._list(self._transport.get(endpoint, params={"include_deleted": "true"}))
        except Refused:  # how the server says "none"
            return []

    def listed_channels(self, team_id: str) -> list[Json]:
        """A team's public and archived channels. A guest is refused, and so has none."""
        channels = self._driver.channels
        public = self._every_page(channels.get_public_channels, team_id)
        try:
            return public + self._every_page(channels.get_deleted_channels, team_id)
        except UnknownRoute:
            return public

    def page(
        self, channel_id: str, *, before: str | None = None, number: int = 0, size: int = PAGE_SIZE
    ) -> Posts:
        return self._channel_posts(channel_id, per_page=size, page=number, before=before)

    def since(self, channel_id: str, time_ms: int) -> Posts:
        return self._channel_posts(channel_id, since=time_ms)

    def posts_by_ids(self, ids: list[str]) -> Posts:
        """Soft-deleted posts come too. Erased, forbidden and hidden ones are silently left out."""
        try:
            posts = self._list(self._transport.post("/posts/ids", ids))
        except Refused as refusal:
            if refusal.status != 404:  # which says that none of them exists
                raise
            return Posts([], 0)
        hidden = self._transport.last_headers.get("First-Inaccessible-Post-Time")
        return Posts(_placeable(posts), int(hidden or 0))

    def has_none_of(self, ids: list[str]) -> bool:
        """Whether the server says that none of these posts exists, rather than just omits them."""
        try:
            self._transport.post("/posts/ids", ids)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return True
        return False

    def thread(self, post_id: str) -> Posts:
        """The live posts of the thread that holds this one."""
        return self._post_list(self._transport.get(f"/posts/{quote(post_id, safe='')}/thread"))

    def file_info(self, file_id: str) -> Json:
        return self._expect(self._driver.files.get_file_metadata(file_id), "name")

    def download(self, file_id: str, sink: IO[bytes]) -> None:
        self._transport.download(f"/files/{file_id}", sink)

    def _channel_posts(self, channel_id: str, **params: object) -> Posts:
        params["skipFetchThreads"] = "true"
        return self._post_list(self._driver.posts.get_posts_for_channel(channel_id, params))

    def _post_list(self, listing: object) -> Posts:
        answer = self._expect(listing, "order")
        # `posts` also holds the roots of threads, which are no part of the page.
        posts = [answer["posts"].get(post_id) for post_id in answer["order"] or ()]
        return Posts(_placeable(posts), answer.get("first_inaccessible_post_time") or 0)

    def _every_page(self, fetch: Callable[[str, Json], Any], team_id: str) -> list[Json]:
        found: list[Json] = []
        for number in count():
            try:
                page = self._list(fetch(team_id, {"page": number, "per_page": PAGE_SIZE}))
            except Refused:
                break
            found += page
            if len(page) < PAGE_SIZE:
                break
        return found

    def _expect(self, answer: object, key: str) -> Json:
        if not isinstance(answer, dict) or key not in answer:
            raise self._transport.not_mattermost()
        return answer

    def _list(self, answer: object) -> list[Json]:
        if answer is not None and not isinstance(answer, list):  # Go writes no rows as null
            raise self._transport.not_mattermost()
        return answer or []
