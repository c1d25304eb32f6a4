"""`feedback`: the thumbs on a bot's answers, tied to the calls behind them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any, NamedTuple

from backscroll.clock import HOUR_MS, iso_time, local_time
from backscroll.evaluation.asked import Turn, read_asked
from backscroll.index.audit import Call
from backscroll.index.files import FileRow
from backscroll.index.messages import Post
from backscroll.lookup.reactions import reaction_names
from backscroll.lookup.refs import Target, file_ref, find_targets, message_ref
from backscroll.retrieval.hits import link_to
from backscroll.retrieval.view import View

Json = dict[str, Any]

MOST_QUESTION_CHARS = 500
_FILTERS = ("after", "before", "kind")  # `author` and `source` may be "me" and "this channel"
_MENTIONS = re.compile(r"\A(?:@\S+\s+)+")
_LINK = re.compile(r"https?://[^\s<>()\[\]|]*[^\s<>()\[\]|.,;]")


class _Answer(NamedTuple):
    turn: Turn
    question: Post
    up: int
    down: int

    @property
    def liked(self) -> bool:
        return self.up > self.down

    @property
    def disliked(self) -> bool:
        return self.down > 0 and not self.liked

    @property
    def asked(self) -> str:
        return " ".join(_MENTIONS.sub("", self.question.text).split())[:MOST_QUESTION_CHARS]


def feedback(view: View, *, days: int, limit: int) -> Json:
    asked = read_asked(view, days)
    answers = _answers(asked.turns)
    disliked = [answer for answer in reversed(answers) if answer.disliked][:limit]
    return _tally(answers) | {
        "weeks": list(_weeks(view, answers)),
        "disliked_questions": [_describe(view, answer) for answer in disliked],
        "days": asked.days,
        "warnings": asked.warnings,
    }


def _answers(turns: Sequence[Turn]) -> list[_Answer]:
    thumbs, answers = (reaction_names("👍"), reaction_names("👎")), []
    for turn in turns:
        if turn.question and turn.answer:
            counts = [pair for post in turn.answer for pair in post.reaction_counts.items()]
            up, down = (sum(n for name, n in counts if name in names) for names in thumbs)
            answers.append(_Answer(turn, turn.question, up, down))
    return answers


def _tally(answers: Sequence[_Answer]) -> Json:
    liked, disliked = sum(one.liked for one in answers), sum(one.disliked for one in answers)
    rate = round(liked / (liked + disliked), 3) if liked or disliked else None
    return {"answers": len(answers), "liked": liked, "disliked": disliked, "rate": rate}


def _weeks(view: View, answers: Sequence[_Answer]) -> Iterator[Json]:
    by_week: dict[date, list[_Answer]] = {}
    for answer in answers:
        day = local_time(answer.turn.calls[0].time_ms, view.settings.zone).date()
        by_week.setdefault(day - timedelta(day.weekday()), []).append(answer)
    if by_week:
        first = min(by_week)
        for days in range(0, (max(by_week) - first).days + 1, 7):
            monday = first + timedelta(days)
            yield {"start": str(monday)} | _tally(by_week.get(monday, []))


def _describe(view: View, answer: _Answer) -> Json:
    turn = answer.turn
    assert turn.source is not None
    return {
        "question": answer.asked,
        "queries": list(dict.fromkeys(call.query for call in turn.searches)),
        "time": iso_time(answer.question.time_ms, view.settings.zone),
        "up": answer.up,
        "down": answer.down,
        "url": link_to(turn.source, turn.answer[-1]),
    }


def export_feedback(view: View, *, days: int) -> str:
    """Return the liked and disliked searches as CSV for `eval`, with a mark that Excel needs."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(("question", "expected", "feedback", "asked", *_FILTERS))
    for answer in _answers(read_asked(view, days).turns):
        searches = [call for call in answer.turn.searches if call.refs] or answer.turn.searches
        if not searches or not (answer.liked or answer.disliked):
            continue
        call, expected = _evidence(view, answer, searches) if answer.liked else (searches[-1], [])
        if answer.liked and call.outcome == "ok" and not expected:
            continue  # what it found has gone since, or is closed to this view
        verdict = "liked" if answer.liked else "disliked"
        filters = (str(call.arguments.get(name) or "") for name in _FILTERS)
        table.writerow(
            map(_cell, (call.query, "|".join(expected), verdict, answer.asked, *filters))
        )
    return "\ufeff" + text.getvalue()


def _evidence(view: View, answer: _Answer, searches: Sequence[Call]) -> tuple[Call, list[str]]:
    """Return the search whose items the answer links to, else the last good one's first item."""
    links = (link for post in answer.turn.answer for link in _LINK.findall(post.text))
    cited = {_ref(target) for link in links for target in find_targets(link, view.sources)}
    for call in searches:
        if found := [ref for ref in dict.fromkeys(call.refs) if ref in cited]:
            return call, found
    for call in reversed(searches):
        if call.outcome == "ok":
            targets = (one for ref in call.refs for one in find_targets(ref, view.sources))
            first = next((one for one in targets if not _is_echo(one, answer)), None)
            return call, [_ref(first)] if first else []
    return searches[-1], []


def _is_echo(target: Target, answer: _Answer) -> bool:
    """Whether an item is the bot's own, or in the chat that led up to the question."""
    post = target.item
    if isinstance(post, FileRow):
        return False
    is_near = abs(post.time_ms - answer.question.time_ms) < HOUR_MS
    return bool(post.own_bot) or (is_near and target.source == answer.turn.source)


def _ref(target: Target) -> str:
    item = target.item
    return file_ref(item) if isinstance(item, FileRow) else message_ref(target.source, item.id)


def _cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
