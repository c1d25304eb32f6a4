"""Who is asking: the true person, or nobody.

Hermes names the account whose message began the turn. That is the wrong person when a webhook
posted as its owner, or when somebody else's message has joined the turn since. So the plugin notes
who really sent each message, and names an asker only if they sent all that the turn may hold.
"""

import threading
from collections import OrderedDict, deque
from typing import Any, NamedTuple

from .context import field_of, session_value

MOST_CONVERSATIONS = 2000
MOST_MESSAGES = 200  # in one; a turn that began before them has no asker

_CONFIRMING_PLATFORMS = ("mattermost", "slack")
# Mattermost marks what a program posts under a person's account.
_AUTOMATED = ("from_webhook", "from_plugin", "from_oauth_app")
_WATCHED = "_backscroll_watched"

Conversation = tuple[str, str, str]  # platform, channel and thread


class Asker(NamedTuple):
    id: str = ""  # empty for nobody
    direct: bool = False  # alone with the bot


class _Message(NamedTuple):
    id: str
    account: str
    by_person: bool
    begins_turn: bool = False


_lock = threading.Lock()
_messages: OrderedDict[Conversation, deque[_Message]] = OrderedDict()
_watched_platforms: set[str] = set()


def current_asker() -> Asker:
    """Cron jobs, the command line and, on Hermes 0.19, subagents have no account."""
    account, (platform, channel, _) = session_value("USER_ID"), _current_conversation()
    if not account or not _sent_whole_turn(account):
        return Asker()
    if platform and platform not in _CONFIRMING_PLATFORMS:
        return Asker(f"{platform}:{account}")  # or it could pass for somebody's user name
    return Asker(account, is_one_to_one(platform, current_chat_type(), channel))


def current_chat_type() -> str:
    return session_value("CHAT_TYPE") or "".join(session_value("KEY").split(":")[3:4])


def is_one_to_one(platform: str, chat_type: str, channel: str) -> bool:
    """Hermes also calls a Slack group message `dm`."""
    if platform == "slack":
        return chat_type == "dm" and channel.startswith("D")
    return chat_type == "dm" and platform == "mattermost"


def platform_of(event: Any) -> str:
    platform = field_of(field_of(event, "source"), "platform")
    return str(getattr(platform, "value", platform))


def is_by_person(event: Any) -> bool:
    post = field_of(event, "raw_message", None)
    if not isinstance(post, dict):
        return True
    props = post.get("props") or {}
    return not (post.get("bot_id") or any(props.get(mark) in (True, "true") for mark in _AUTOMATED))


def note_message(event: Any, gateway: Any = None, **_: Any) -> None:
    """Note a message that Hermes is about to answer."""
    # A command is passed on even during a turn, and only a skill's begins one.
    command = str(field_of(event, "text", "")).startswith("/")
    _note(event, begins_turn=not command or event.text.startswith("/rag_search"))
    find_adapter = getattr(gateway, "_adapter_for_source", None)
    if adapter := find_adapter and find_adapter(event.source):
        _watch(adapter)
        _watched_platforms.add(platform_of(event))


def note_turn(sender_id: str = "", **_: Any) -> None:
    """On Hermes 0.19 this hook alone names a person who has interrupted."""
    if sender_id and (account := session_value("USER_ID")) and sender_id != account:
        _add(_current_conversation(), _Message("", account, by_person=False))


def _watch(adapter: Any) -> None:
    """Wrap the adapter's entry, as no hook is told of a message that arrives during a turn."""
    watchers = vars(adapter).setdefault(_WATCHED, set())
    if id(_messages) in watchers:  # each profile, and each reload, has a copy of this module
        return
    handle = adapter.handle_message

    async def handle_message(event: Any, *arguments: Any, **options: Any) -> Any:
        if not field_of(event, "internal", False):
            _note(event, begins_turn=False)
        return await handle(event, *arguments, **options)

    adapter.handle_message = handle_message
    watchers.add(id(_messages))


def _note(event: Any, *, begins_turn: bool) -> None:
    source = field_of(event, "source")
    channel, thread, account = (
        str(field_of(source, name, None) or "") for name in ("chat_id", "thread_id", "user_id")
    )
    message_id = str(field_of(event, "message_id", None) or "")
    message = _Message(message_id, account, is_by_person(event), begins_turn)
    _add((platform_of(event), channel, thread), message)


def _add(conversation: Conversation, message: _Message) -> None:
    with _lock:
        messages = _messages.setdefault(conversation, deque(maxlen=MOST_MESSAGES))
        known = [at for at, one in enumerate(messages) if message.id and one.id == message.id]
        if known:  # by the adapter, and then by the hook
            messages[known[0]] = message
        else:
            messages.append(message)
        _messages.move_to_end(conversation)
        if len(_messages) > MOST_CONVERSATIONS:
            _messages.popitem(last=False)


def _current_conversation() -> Conversation:
    return session_value("PLATFORM"), session_value("CHAT_ID"), session_value("THREAD_ID")


def _sent_whole_turn(account: str) -> bool:
    conversation, key = _current_conversation(), session_value("KEY")
    platform, channel, _ = conversation
    watched = platform in _watched_platforms
    with _lock:
        messages = list(_messages.get(conversation, ()))
    if key.endswith(f":{account}"):  # each person has a session of their own here
        messages = [one for one in messages if one.account == account]
    elif key and not watched and not is_one_to_one(platform, current_chat_type(), channel):
        return False  # anybody may have joined the turn unseen
    if first_id := session_value("MESSAGE_ID"):
        starts = [at for at, one in enumerate(messages) if one.id == first_id]
    else:  # Slack's sessions name no message
        starts = [at for at, one in enumerate(messages) if one.begins_turn]
    if not starts:  # unless Hermes has passed no message on, the one that began the turn is lost
        return not (first_id or watched)
    return all(one.by_person and one.account == account for one in messages[starts[-1] :])
