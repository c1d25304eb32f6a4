"""A post's mentions, reactions and author's title, alike from the API and from an export.

None of them is worth losing a post for, so a malformed value counts as absent.
"""

import re
from collections import Counter

from backscroll.connectors.mattermost.render import Json
from backscroll.records import Author
from backscroll.text import clean

# Code mentions nobody. Korean may touch a name on either side, so only ASCII makes it an address.
_CODE_OR_MENTION = re.compile(
    r"^ {0,3}(```|~~~)(?s:.*?)(?:\1|\Z)|`[^`\n]*`|(?<![\w./@-])@(?P<name>[a-z0-9][\w.-]*)",
    re.ASCII | re.IGNORECASE | re.MULTILINE,
)
_EVERYONE = ("all", "channel", "here")


def mentions(text: str) -> tuple[str, ...]:
    """The user names after `@`, each once. A group's name looks the same, and is included."""
    if "@" not in text:
        return ()
    written = (match["name"] for match in _CODE_OR_MENTION.finditer(text))
    names = dict.fromkeys(name.lower().rstrip(".-") for name in written if name)
    return tuple(name for name in names if name not in _EVERYONE)


def reactions(listed: object) -> tuple[tuple[str, int], ...]:
    """Each emoji's name and count, from a list with an entry for each person's reaction."""
    if not isinstance(listed, list):
        return ()
    names = (each.get("emoji_name") for each in listed if isinstance(each, dict))
    counts = Counter(clean(name) for name in names if isinstance(name, str))
    return tuple(sorted((name, count) for name, count in counts.items() if name))


def with_title(author: Author, post: Json, user: Json) -> Author:
    """Add the account's `position`, unless a webhook posted under that account."""
    props, position = post.get("props"), user.get("position")
    from_webhook = isinstance(props, dict) and props.get("from_webhook") in ("true", True)
    if from_webhook or not position or not isinstance(position, str):
        return author
    return author._replace(title=clean(position).strip())
