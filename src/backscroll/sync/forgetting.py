"""`forget`: a rule in the ledger, which every later sync and import obeys."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

from backscroll.clock import iso_time
from backscroll.config import Settings
from backscroll.errors import NotFound, UsageError
from backscroll.index.audit import AuditLog, Call
from backscroll.index.files import FileRow
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.messages import Origin
from backscroll.index.store import Store
from backscroll.lookup.authors import describe_author, find_authors
from backscroll.lookup.refs import Target, file_ref, find_targets, message_ref
from backscroll.lookup.sources import OpenSource, sources_named
from backscroll.records import Author
from backscroll.scope.identities import (
    ItemKeys,
    author_keys,
    content_keys,
    source_keys,
    source_probes,
)
from backscroll.sync.context import Run, start_run
from backscroll.sync.placing import settle, stored_sources
from backscroll.sync.report import Report
from backscroll.sync.rules import Rules
from backscroll.text import clean

Kind = Literal["source", "author", "item"]

EXAMPLES = 5
EXAMPLE_CHARS = 80
ELSEWHERE = (
    "the original on its platform, and messages that quote it",
    "earlier backups of the data folder, and export files",
    "the bots' own sessions and memories, and answers that they have posted",
    "questions in the audit log, until `service.audit_days` have passed",
    "the embedding provider's and the chat model's logs",
)


@dataclass
class Affected:
    department: str
    source: str
    messages: int = 0
    documents: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Forgetting:
    label: str
    affected: list[Affected]
    shown: list[Call]
    report: Report
    rule_id: int | None = None  # None in a preview


def forget(
    settings: Settings, kind: Kind | None, name: str, *, department: str | None, confirmed: bool
) -> Forgetting:
    """`department` only narrows where `name` is looked up: the rule holds for all of them."""
    with start_run(settings, dry_run=not confirmed) as run:
        everywhere = [OpenSource(index, row) for index, row in stored_sources(run)]
        near = [source for source in everywhere if department in (None, source.index.department)]
        name = clean(name).strip()
        kind = kind or ("item" if any(find_targets(name, near)) else "source")
        label, keys = _RULE_MAKERS[kind](name, near)
        rule = ForgetRule(0, kind, label, run.started_ms, frozenset(map(key_hash, keys)))
        refs: list[str] = []
        affected = [_affected(run, rule, source, refs) for source in everywhere]
        with closing(AuditLog(settings.data_path, "read")) as audit:
            shown = audit.showing(refs)
        outcome = Forgetting(label, [one for one in affected if one], shown, run.report)
        if confirmed:
            outcome.rule_id = run.store.ledger.add_rule(rule)
            settle(run)
            run.scrub()
        return outcome


def list_rules(settings: Settings) -> list[dict[str, object]]:
    with Store(settings.data_path, "read") as store:
        return [
            {
                "id": rule.id,
                "kind": rule.kind,
                "what": rule.label,
                "since": iso_time(rule.created_ms, settings.zone),
            }
            for rule in store.ledger.rules()
        ]


def lift(settings: Settings, rule_id: int) -> str:
    with start_run(settings) as run:
        for rule in run.store.ledger.rules():
            if rule.id == rule_id:
                run.store.ledger.remove_rule(rule_id)
                return rule.label
    raise UsageError(f"There is no rule {rule_id}; `backscroll forget --list` shows them.")


def _source_rule(name: str, sources: list[OpenSource]) -> tuple[str, set[str]]:
    named = sources_named(name, sources)
    if not named:
        raise NotFound(
            "No stored source, message or document has that name, ref or link; `backscroll status` "
            "lists the sources, and `backscroll search` gives refs."
        )
    keys = {key for source in named for key in source_keys(source.row.source)}
    return ", ".join(source.row.label for source in named), keys


def _author_rule(name: str, sources: list[OpenSource]) -> tuple[str, set[str]]:
    authors: dict[tuple[int, int], Author] = {
        (number, key): author
        for number, source in enumerate(sources)
        for key, author in source.index.authors.of(source.row.key).items()
    }
    found, doubt = find_authors(name, authors)
    if doubt:
        raise UsageError(f"{doubt} Give one user name.")
    keys = {k for at in found for k in author_keys(sources[at[0]].row.source, authors[at])}
    author = authors[found[0]]
    return f"@{author.username}" if author.username else describe_author(author), keys


def _item_rule(name: str, sources: list[OpenSource]) -> tuple[str, set[str]]:
    targets = list(find_targets(name, sources))
    if not targets:
        raise NotFound("No stored item has that ref or link; `backscroll search` gives refs.")
    refs = [_ref(target) for target in targets]
    if len(set(refs)) > 1:
        raise UsageError(f"That names several items; give one of {', '.join(refs)}.")
    return refs[0], {key for target in targets for key in _item_keys(target)}


def _ref(target: Target) -> str:
    item = target.item
    return file_ref(item) if isinstance(item, FileRow) else message_ref(target.source, item.id)


def _item_keys(target: Target) -> Iterable[str]:
    index, row, item = target.source.index, target.source.row, target.item
    keys = ItemKeys(row.handle, row.source)
    if isinstance(item, FileRow):
        files = [item]
    else:
        username, provisional = (
            index.authors.get(item.author).username,
            item.origin == Origin.PROVISIONAL,
        )
        yield from keys.of_message(item.id, item.time_ms, username, provisional=provisional)
        files = index.files.uploads(row.key, item.id)  # an upload's link is its message's
    for file in files:
        yield from keys.of_id(file.id) + content_keys(file.bytes_hash, file.text_hash)


_RULE_MAKERS = {"source": _source_rule, "author": _author_rule, "item": _item_rule}


def _affected(run: Run, rule: ForgetRule, source: OpenSource, refs: list[str]) -> Affected | None:
    """What the rule takes from one source. Adds the refs of all of it to `refs`."""
    index, row = source.index, source.row
    rules = Rules(run.settings, index.department, [rule])
    editor = run.editor(index, row)
    whole = rules.forgets(source_probes(row.source))
    affected = Affected(index.department, row.label)
    removed = set()
    for message in index.messages.scan(row.key):
        author = editor.author(message.author)
        if whole or rules.forgets_message(editor, message, author):
            affected.messages += 1
            removed.add(message.id)
            refs += [message_ref(source, one) for one in (message.id, message.alias) if one]
            if len(affected.examples) < EXAMPLES:
                text = " ".join(message.text.split())[:EXAMPLE_CHARS]
                affected.examples.append(f"{author.label}: {text}")
    for file in index.files.of(row.key):
        if file.state != "forgotten" and (
            whole
            or file.message_id in removed
            or rules.forgets_file(
                editor, file.id, None if file.author is None else editor.author(file.author)
            )
            or rules.forgets(content_keys(file.bytes_hash, file.text_hash))
        ):
            affected.documents += 1
            refs.append(file_ref(file))
            if len(affected.examples) < EXAMPLES:
                affected.examples.append(file.path)
    return affected if whole or affected.messages or affected.documents else None
