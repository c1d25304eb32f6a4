"""Posts to records, with their authors and uploads."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from backscroll.connectors.mattermost.annotations import mentions, reactions, with_title
from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.render import Json, post_author, post_text
from backscroll.connectors.mattermost.transport import Refused
from backscroll.connectors.validation import MALFORMED, check
from backscroll.errors import BackscrollError, Unreadable
from backscroll.links import permalink
from backscroll.records import Author, Failure, File, Message, Removal, Source
from backscroll.text import clean

_HIDDEN_BY_PLAN = "app.file.cloud.get.app_error"
_FILE_ID = re.compile(r"[\w-]+", re.ASCII)  # it goes into an address
_MOST_UPLOADS = 100  # of one post; the server allows ten


class Converter:
    def __init__(self, api: Api, source: Source) -> None:
        self._api = api
        self._source = source
        self._own_bot_id = api.me["id"] if api.me.get("is_bot") else None
        self._authors: dict[str, Author] = {}
        self._vanished: list[str] = []  # uploads that were gone when downloaded

    def records(self, posts: list[Json]) -> Iterator[Message | Removal | Failure]:
        """Oldest first, from posts that are newest first."""
        user_ids = (post.get("user_id") for post in posts)
        users = self._api.users(each for each in user_ids if isinstance(each, str))
        for post in reversed(posts):
            try:
                record = self._record(post, users)
                check(record)
            except MALFORMED:
                reason = "Mattermost sent it malformed; edit or delete the post."
                yield Failure(f"post {clean(post['id'])}", reason)
                continue
            if record:
                yield record
            while self._vanished:
                yield Removal("file", self._vanished.pop())

    def _record(self, post: Json, users: dict[str, Json]) -> Message | Removal | None:
        text = post_text(post)
        # A row of edit history is marked deleted, yet the post that it names is alive.
        if text is None or post.get("original_id"):
            return None
        author = self._author(post, users[post["user_id"]])
        if deleted_ms := post.get("delete_at"):
            if type(deleted_ms) is not int:
                raise TypeError("not a time")
            return Removal("message", post["id"], post["create_at"], author.username or None)
        metadata = post.get("metadata") or {}
        has_files = post.get("file_ids") or metadata.get("redacted_file_count")
        return Message(
            post["id"],
            post["create_at"],
            author,
            text,
            post.get("root_id") or None,
            tuple(self._files(post, metadata, author)) if has_files else (),
            post.get("edit_at") or 0,
            mentions=mentions(text),
            pinned=post.get("is_pinned") is True,
            reactions=reactions(metadata.get("reactions")),
        )

    def _author(self, post: Json, user: Json) -> Author:
        plain = not post.get("props")  # which may name another author
        if plain and user["id"] in self._authors:
            return self._authors[user["id"]]
        author = with_title(post_author(post, user, own_bot_id=self._own_bot_id), post, user)
        if plain:
            self._authors[user["id"]] = author
        return author

    def _files(self, post: Json, metadata: Json, author: Author) -> Iterator[File]:
        described = {info["id"]: info for info in metadata.get("files") or ()}
        url = permalink(self._source, post["id"], None)
        file = partial(File, time_ms=post["create_at"], author=author, url=url)
        withheld = partial(file, fingerprint="withheld", download=_refuse_withheld)
        # A policy that denies downloads takes even the ids out of a post, and leaves a count.
        for number in range(1, min(metadata.get("redacted_file_count") or 0, _MOST_UPLOADS) + 1):
            yield withheld(f"{post['id']}-{number}", f"upload {number} of post {post['id']}")
        file_ids = post.get("file_ids") or []
        if not (isinstance(file_ids, list) and all(map(_FILE_ID.fullmatch, file_ids))):
            raise ValueError("not file ids")
        for file_id in file_ids:
            try:
                info = described.get(file_id) or self._api.file_info(file_id)
            except Refused as refusal:
                if refusal.no_such_file:
                    continue  # retention removes a file and leaves its id in the post
                if refusal.status == 403 and refusal.error_id != _HIDDEN_BY_PLAN:
                    self._confirm_channel_access()
                    yield withheld(file_id, f"upload {file_id} of post {post['id']}")
                else:  # without its name `exclude` cannot be applied, so it must not be fetched
                    hidden = refusal.error_id == _HIDDEN_BY_PLAN
                    yield file(
                        file_id, file_id, "undescribed", download=_fail_undescribed, hidden=hidden
                    )
                continue
            yield file(
                file_id,
                info["name"],
                file_id,  # an upload's content never changes
                download=partial(self._download, file_id),
                size_bytes=info.get("size"),
                hidden=bool(info.get("archived")),
            )

    def _download(self, file_id: str, sink: IO[bytes]) -> None:
        try:
            self._api.download(file_id, sink)
        except Refused as refusal:
            if refusal.status == 403:
                self._confirm_channel_access()
                _refuse_withheld(sink)
            if self._is_gone(file_id):
                self._vanished.append(file_id)
                raise Unreadable("forbidden", "deleted during the sync") from None
            raise BackscrollError(
                "Mattermost cannot find this upload's content; check its file storage, "
                "or delete the post."
            ) from None

    def _is_gone(self, file_id: str) -> bool:
        """A download's 404 may be a storage failure, which leaves the file's description."""
        try:
            self._api.file_info(file_id)
        except Refused as refusal:
            return refusal.no_such_file
        return False

    def _confirm_channel_access(self) -> None:
        """Raise if the whole channel has just been closed to us, and not only one file."""
        self._api.page(self._source.id, size=1)


def _refuse_withheld(sink: IO[bytes]) -> None:
    raise Unreadable("forbidden", "a Mattermost policy or plugin withholds it")


def _fail_undescribed(sink: IO[bytes]) -> None:
    raise BackscrollError(
        "Mattermost does not describe this upload; run again, or delete the post."
    )
