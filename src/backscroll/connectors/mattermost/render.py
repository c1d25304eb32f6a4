"""A post's text and author, which must come out the same from the API and from an export."""

from collections.abc import Iterator
from typing import Any

from backscroll.connectors.blocks import BlockReader
from backscroll.records import Author

Json = dict[str, Any]

# A burn-on-read post is blank until it is revealed, and revealing it would burn it.
_SKIPPED_TYPES = ("system_", "burn_on_read")
_BLOCK_PROPS = ("mm_blocks", "blocks", "cards")
_BLOCKS = BlockReader()


def post_text(post: Json) -> str | None:
    """The message with its attachments and blocks, or None for a kind that is not indexed.

    Link previews are left out: they carry the text of other channels.
    """
    if (post.get("type") or "").startswith(_SKIPPED_TYPES):
        return None
    message: str = post.get("message") or ""
    if not (props := _props(post)):
        return message
    attachments = _objects(props.get("attachments"))
    lines = [message, *(line for each in attachments for line in _attachment_lines(each))]
    for key in _BLOCK_PROPS:
        said = set(lines)  # an integration may send the same text in several forms
        lines += [line for line in _BLOCKS.lines(props.get(key)) if line not in said]
    return "\n".join(filter(None, lines))


def post_author(post: Json, user: Json, *, own_bot_id: str | None = None) -> Author:
    """`user` is the account behind the post, with whichever fields are known."""
    user_id, username = user.get("id") or "", user.get("username") or ""
    props = _props(post)
    from_webhook = props.get("from_webhook") in ("true", True)
    if from_webhook and (shown := _scalar(props.get("override_username"))):
        return Author(user_id, username, shown)
    own_bot = user_id == own_bot_id and not from_webhook
    return Author(user_id, username, _full_name(user), user.get("nickname") or "", own_bot)


def _full_name(user: Json) -> str:
    first, last = (user.get("first_name") or "").strip(), (user.get("last_name") or "").strip()
    if first and last and all("가" <= letter <= "힣" for letter in first + last):
        # Korean names put the family name first, whichever box people typed it into.
        return first + last if len(first) < len(last) else last + first
    return f"{first} {last}".strip()


def _attachment_lines(attachment: Json) -> Iterator[str]:
    body = [_scalar(attachment.get(key)) for key in ("pretext", "author_name", "title", "text")]
    if body[2] and (link := _scalar(attachment.get("title_link"))):
        body[2] += f" ({link})"
    for field in _objects(attachment.get("fields")):
        pair = (_scalar(field.get("title")), _scalar(field.get("value")))
        body.append(": ".join(filter(None, pair)))
    yield from body
    # The fallback usually repeats the rest, but may be all that there is.
    if (fallback := _scalar(attachment.get("fallback"))) not in "\n".join(body):
        yield fallback
    yield _scalar(attachment.get("footer"))


# Integrations may put any JSON into `props`, so no shape is taken on trust.


def _props(post: Json) -> Json:
    props = post.get("props")
    return props if isinstance(props, dict) else {}


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _scalar(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
