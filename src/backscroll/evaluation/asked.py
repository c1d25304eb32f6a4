"""The logged calls whose questions a view may show to other people."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from backscroll.clock import DAY_MS, now_ms
from backscroll.config.platforms import is_chat
from backscroll.index.audit import Call
from backscroll.index.ledger import ForgetRule, Ledger, key_hash
from backscroll.index.messages import Post
from backscroll.index.opening import open_store
from backscroll.lookup.sources import OpenSource
from backscroll.records import Author, Source
from backscroll.retrieval.view import View
from backscroll.scope.identities import ItemKeys, author_keys
from backscroll.scope.redaction import Redactor

MOST_CALLS = 20_000  # the latest ones
MOST_POSTS_READ = 200  # after a question, in search of its answer
ANSWER_WINDOW_MS = 900_000  # after a turn's last call
QUESTION_WINDOW_MS = 600_000  # how long before a call its asker's message may have been posted


class Turn(NamedTuple):
    """One question, and the calls made to answer it."""

    calls: list[Call]  # oldest first
    source: OpenSource | None = None  # the channel that it was asked in
    question: Post | None = None  # once it is indexed
    answer: Sequence[Post] = ()  # the bot's, likewise

    @property
    def searches(self) -> list[Call]:
        """Return the calls that asked for the first page of a query."""
        return [call for call in self.calls if call.query]


class Asked(NamedTuple):
    turns: list[Turn]  # oldest first
    days: int  # the period asked for, or `audit_days` if that is shorter
    warnings: list[str]


def read_asked(view: View, days: int) -> Asked:
    """Return the turns of the view's own department, with today's redaction applied."""
    settings, department = view.settings, view.caller.department
    days = min(days, settings.service.audit_days)
    channels, redactor = _open_channels(view), Redactor(settings.redact)
    turns: dict[object, Turn] = {}
    with open_store(settings, "read") as store, closing(store.audit()) as log:
        since_ms = now_ms() - days * DAY_MS
        calls = log.listed(department, channels, since_ms, MOST_CALLS) if days else []
        rules = store.ledger.rules()
        for number, call in enumerate(calls):
            source = channels.get(call.channel or "")
            if _is_erased(view, call, source, rules, store.ledger):
                continue
            if call.query:
                redacted = {"query": redactor.redact(call.query)}
                call = call._replace(arguments=call.arguments | redacted)
            question = _question(call, source) if source else None
            message = question.id if question else call.message
            key = (call.channel, message) if message else number
            turns.setdefault(key, Turn([], source, question)).calls.append(call)
    warnings = []
    if not days:
        warnings.append("No calls are logged, as `service.audit_days` is 0.")
    if len(calls) == MOST_CALLS:
        warnings.append(f"Only the latest {MOST_CALLS:,} calls were read; ask for fewer days.")
    return Asked(_with_answers(list(turns.values())), days, warnings)


def _open_channels(view: View) -> dict[str, OpenSource]:
    """Return, by id, the view's public channels and the one that the caller is inside."""
    channels: dict[str, OpenSource] = {}
    for source in view.sources:
        channel = source.row.source
        ids = {channel.id, channel.current_id} - {""}
        is_open = (channel.public and not source.restricted) or view.caller.channel in ids
        if is_open and is_chat(channel.platform):
            channels |= dict.fromkeys(ids, source)
    return channels


def _is_erased(
    view: View, call: Call, source: OpenSource | None, rules: list[ForgetRule], ledger: Ledger
) -> bool:
    """Whether the asker is forgotten, or the question's message is forgotten or deleted."""
    departments, handle, keys = {call.department}, "", []
    if source:
        departments.add(source.index.department)
        handle = source.row.handle
        if call.message:
            keys = ItemKeys(handle, source.row.source).of_id(call.message)
            if ledger.is_buried(keys):
                return True
    if not rules:
        return False
    if call.asker:
        settings = view.settings
        for platform in {settings.platform(one.connection) for _, one in settings.selectors()}:
            keys += author_keys(Source(platform, "", "", ""), Author(call.asker, call.asker))
    hashes = set(map(key_hash, keys))
    return any(
        rule.reaches(department, handle) and not hashes.isdisjoint(rule.hashes)
        for rule in rules
        for department in departments
    )


def _question(call: Call, source: OpenSource) -> Post | None:
    """Find the message that the call names, or failing that the asker's latest before it."""
    index, key = source.index, source.row.key
    if call.message:
        return index.messages.post(key, call.message)
    if not call.asker:
        return None
    recent = index.messages.between(key, call.time_ms - QUESTION_WINDOW_MS, call.time_ms + 1)
    own = [row for row in recent if index.authors.get(row.author).id == call.asker]
    return index.messages.post(key, max(own, key=lambda row: row.time_ms).id) if own else None


def _with_answers(turns: list[Turn]) -> list[Turn]:
    questions = {turn.question for turn in turns if turn.question}
    return [turn._replace(answer=_answer(turn, questions)) for turn in turns]


def _answer(turn: Turn, questions: set[Post]) -> list[Post]:
    """Look in the question's thread, then in the channel, where a bot may answer instead."""
    source, question = turn.source, turn.question
    if source is None or question is None:
        return []
    messages, key = source.index.messages, source.row.key
    end = (turn.calls[-1].time_ms + ANSWER_WINDOW_MS, "")
    thread = messages.thread(key, question.root_id or question.id)
    replies = [post for post in thread if question.position < post.position < end]
    if question.root_id or any(post.own_bot for post in replies):
        return _bot_run(replies, questions)
    return _bot_run(messages.top_level(key, question.position, end, MOST_POSTS_READ)[1:], questions)


def _bot_run(posts: list[Post], questions: set[Post]) -> list[Post]:
    """Return the first unbroken run of the bot's posts, unless another question precedes it."""
    run: list[Post] = []
    for post in posts:
        if post.own_bot:
            run.append(post)
        elif run or post in questions:
            break
    return run
