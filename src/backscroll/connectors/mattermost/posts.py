"""Posts to records, with their authors and uploads."""

from collections.abc import Iterator
from functools import partial
from typing import IO

from backscroll.connectors.mattermost.api import Api
from backscroll.connectors.mattermost.render import Json, post_author, post_text
from backscroll.connectors.mattermost.transport import Refused
from backscroll.errors import BackscrollError, Unreadable
from backscroll.links import permalink
from backscroll.records import Author, File, Message, Removal, Source


class Converter:
    def __init__(self, api: Api, source: Source) -> None:
        self._api = api
        self._source = source
        self._own_bot_id = api.me["id"] if api.me.get("is_bot") else None
        self._authors: dict[str, Author] = {}

    def records(self, posts: list[Json]) -> Iterator[Message | Removal]:
        """Oldest first, from posts that are newest first."""
        users = self._api.users(post["user_id"] for post in posts)
        for post in reversed(posts):
            text = post_text(post)
            # A row of edit history is marked deleted, yet the post that it names is alive.
            if text is None or post.get("original_id"):
                continue
            author = self._author(post, users[post["user_id"]])
            if post.get("delete_at"):
                yield Removal("message", post["id"], post["create_at"], author.username or None)
                continue
            yield Message(
                post["id"],
                post["create_at"],
                author,
                text,
                post.get("root_id") or None,
                tuple(self._files(post, author)) if post.get("file_ids") else (),
                post.get("edit_at") or 0,
            )

    def _author(self, post: Json, user: Json) -> Author:
        if post.get("props"):  # which may name another author
            return post_author(post, user, own_bot_id=self._own_bot_id)
        if user["id"] not in self._authors:
            self._authors[user["id"]] = post_author(post, user, own_bot_id=self._own_bot_id)
        return self._authors[user["id"]]

    def _files(self, post: Json, author: Author) -> Iterator[File]:
        described = {info["id"]: info for info in (post.get("metadata") or {}).get("files") or ()}
        url = permalink(self._source, post["id"], None)
        file = partial(File, time_ms=post["create_at"], author=author, url=url)
        for file_id in post["file_ids"]:
            try:
                info = described.get(file_id) or self._api.file_info(file_id)
            except Refused:
                # Without its name `exclude` cannot be applied, so it must not be fetched.
                yield file(file_id, file_id, "undescribed", download=_fail_undescribed)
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
            if refusal.status == 404:
                raise BackscrollError(
                    "Mattermost cannot find this upload's content; check its file storage, "
                    "or delete the post."
                ) from None
            # Had we just lost the whole channel, this raises, and the file is tried again.
            self._api.page(self._source.id, size=1)
            raise Unreadable("forbidden", "a Mattermost policy or plugin withholds it") from None


def _fail_undescribed(sink: IO[bytes]) -> None:
    raise BackscrollError(
        "Mattermost does not describe this upload; run again, or delete the post."
    )
