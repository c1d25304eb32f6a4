"""What became of stored posts that a listing did not show."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from backscroll.connectors.mattermost.api import Api, Posts, id_batches
from backscroll.connectors.mattermost.render import Json
from backscroll.connectors.protocol import StoredMessage
from backscroll.errors import BackscrollError

_CONTROL_TRIES = 3


@dataclass
class Findings:
    posts: list[Json] = field(default_factory=list)  # alive or soft-deleted
    erased: set[str] = field(default_factory=set)  # gone without trace, and not by a plan's limit


def investigate(
    api: Api, channel_id: str, stored: Sequence[StoredMessage], control_id: str | None = None
) -> Findings:
    """Ask for each post by id. `control_id` names one that was alive a moment ago."""
    findings = Findings()
    times = {message.id: message.time_ms for message in stored}
    for batch in id_batches(list(times)):
        answer = _controlled_look_up(api, channel_id, {i: times[i] for i in batch}, control_id)
        found = {post["id"]: post for post in answer.posts if post["channel_id"] == channel_id}
        for post_id in batch:
            if post_id in found:
                findings.posts.append(found[post_id])
            elif times[post_id] > answer.hidden_until_ms:
                findings.erased.add(post_id)
    return findings


def _controlled_look_up(
    api: Api, channel_id: str, times: dict[str, int], control_id: str | None
) -> Posts:
    """A forbidden post is left out just as an erased one is, so access must be proved too."""
    for _ in range(_CONTROL_TRIES):
        answer = api.posts_by_ids(list(times) if control_id is None else [*times, control_id])
        if any(post["channel_id"] == channel_id for post in answer.posts):
            return answer
        newest = api.page(channel_id, size=1)  # raises if access is lost
        if newest.posts:
            control_id = newest.posts[0]["id"]
            continue
        # An emptied channel has no control, and empty answers prove nothing.
        hidden_ms = max(answer.hidden_until_ms, newest.hidden_until_ms)
        elsewhere = {post["id"] for post in answer.posts}
        absent = [i for i, time_ms in times.items() if time_ms > hidden_ms and i not in elsewhere]
        if not absent or api.has_none_of(absent):
            return Posts(answer.posts, hidden_ms)
    raise BackscrollError(
        "Mattermost will not confirm by id which posts it has, so nothing was removed; run again."
    )
