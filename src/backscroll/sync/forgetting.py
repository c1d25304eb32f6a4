"""`forget`: a rule in the ledger, which every later sync and import obeys."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from backscroll.clock import iso_time
from backscroll.config import Settings, is_pattern
from backscroll.errors import NotFound, StorageError, UsageError
from backscroll.index.audit import Call
from backscroll.index.files import FileRow
from backscroll.index.ledger import ForgetRule, key_hash
from backscroll.index.messages import MessageRow, Origin
from backscroll.index.opening import open_store, storage_of
from backscroll.lookup.authors import People, describe_author, person
from backscroll.lookup.refs import Target, file_ref, find_targets, message_ref
from backscroll.lookup.sources import OpenSource, sources_named
from backscroll.records import Author
from backscroll.scope.forgotten import Forgotten
from backscroll.scope.identities import (
    ItemKeys,
    author_keys,
    content_keys,
    source_keys,
    text_keys,
)
from backscroll.sync.placing import settle, stored_sources
from backscroll.sync.report import Report
from backscroll.sync.writer import Writer, open_writer
from backscroll.text import clean, fold, some_of

Kind = Literal["source", "author", "item"]
WordTest = Callable[[str], bool]  # whether a text holds one word of a search
RuleMaker = Callable[[list[OpenSource]], tuple[Kind, str, set[str]]]  # gives a label and keys

EXAMPLES = 5
EXAMPLE_CHARS = 80
MATCH_CHARS = 400
ELSEWHERE = (
    "the original on its platform, and messages that quote it",
    "earlier backups and export files",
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
    documents_left: dict[str, str] = field(default_factory=dict)  # a search's: paths by ref


def forget(
    settings: Settings,
    kind: Kind | None,
    name: str,
    *,
    department: str | None,
    confirmed: bool,
    keep_files: bool = False,
) -> Forgetting:
    """Preview or add a forget rule. With `department`, it holds in that department alone."""
    name = clean(name).strip()

    def make_rule(sources: list[OpenSource]) -> tuple[Kind, str, set[str]]:
        meant = kind or ("item" if any(find_targets(name, sources)) else "source")
        label, keys = _RULE_MAKERS[meant](name, sources)
        if keep_files and meant == "author":
            return meant, f"{label} (files kept)", set(text_keys(keys))
        return meant, label, keys

    return _forget(settings, make_rule, department, confirmed=confirmed)


def forget_matches(
    settings: Settings, words: Sequence[WordTest], *, department: str | None, confirmed: bool
) -> Forgetting:
    """Forget each stored message that holds all the words. Documents that do are only named."""
    if not words:
        raise UsageError("The search holds no word to look for; give a name or another word.")
    documents: dict[str, str] = {}

    def make_rule(sources: list[OpenSource]) -> tuple[Kind, str, set[str]]:
        # Records and not postings, since withdrawn and half-indexed sources must be covered too.
        targets = [
            Target(source, post)
            for source in sources
            for message in source.index.messages.scan(source.row.key)
            if all(is_in(message.text) for is_in in words)
            if (post := source.index.messages.post(source.row.key, message.id))
        ]
        keys = {key for target in targets for key in _item_keys(target)}
        for source in sources:
            for file in source.index.files.of(source.row.key):
                goes_too = not keys.isdisjoint(content_keys(file.bytes_hash, file.text_hash))
                if not goes_too and _file_holds(source, file, words):
                    documents[file_ref(file)] = file.path
        if not targets:
            named = some_of([f"{path} ({ref})" for ref, path in documents.items()])
            hint = f"forget by ref the documents that do: {named}" if documents else "try fewer"
            raise NotFound(f"No stored message holds all of those words; {hint}.")
        # The label is kept in the ledger, so it must not repeat the words.
        return "item", f"the messages that a search found ({len(targets):,})", keys

    outcome = _forget(settings, make_rule, department, confirmed=confirmed, list_all=True)
    outcome.documents_left = documents
    return outcome


def _file_holds(source: OpenSource, file: FileRow, words: Sequence[WordTest]) -> bool:
    texts = [file.path]
    for section in source.index.files.sections(file.key or 0):
        texts += [*section.headings, section.table_header or "", section.text]
    return all(any(map(is_in, texts)) for is_in in words)


def _forget(
    settings: Settings,
    make_rule: RuleMaker,
    department: str | None,
    *,
    confirmed: bool,
    list_all: bool = False,
) -> Forgetting:
    if department is not None and not storage_of(settings).holds(department):
        settings.department(department)
    with open_writer(settings, bulk=False) if confirmed else _previewing(settings) as writer:
        everywhere = [OpenSource(index, row) for index, row in stored_sources(writer)]
        near = [source for source in everywhere if department in (None, source.index.department)]
        kind, label, keys = make_rule(near)
        rule = ForgetRule(0, kind, label, writer.started_ms, frozenset(map(key_hash, keys)))
        if department is not None and kind != "source":
            label = f"{label} in {department}"
            handles = frozenset(source.row.handle for source in near)
            rule = rule._replace(label=label, department=department, sources=handles)
        refs: list[str] = []
        affected = [_affected(rule, source, refs, list_all=list_all) for source in everywhere]
        shown = []
        try:
            writer.store.check_audit()
        except StorageError as error:
            writer.report.warn(str(error))
        # Trouble with the audit log must not stand in the way of erasing.
        with suppress(StorageError), closing(writer.store.audit()) as audit:
            shown = audit.showing(refs)
        outcome = Forgetting(label, [one for one in affected if one], shown, writer.report)
        if confirmed:
            outcome.rule_id = writer.add_rule(rule)
            settle(writer)
            writer.scrub()
        return outcome


@contextmanager
def _previewing(settings: Settings) -> Iterator[Writer]:
    with open_store(settings, "read") as store:
        writer = Writer(settings, store)
        writer.report.dry_run = True
        yield writer


def list_rules(settings: Settings) -> list[dict[str, object]]:
    with open_store(settings, "read") as store:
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
    with open_writer(settings, bulk=False) as writer:
        for rule in writer.store.ledger.rules():
            if rule.id == rule_id:
                writer.store.ledger.remove_rule(rule_id)
                return rule.label
    raise UsageError(f"There is no rule {rule_id}; `backscroll forget --list` shows them.")


def _source_rule(name: str, sources: list[OpenSource]) -> tuple[str, set[str]]:
    named = [source for source in sources if fold(source.row.label) == fold(name)]
    if not named:
        # One by one, since an exact name would otherwise hide another source's short name.
        whole = name.partition(":")[0] in {source.row.connection for source in sources}
        named = (
            sources_named(name, sources)
            if whole
            else [source for source in sources if sources_named(name, [source])]
        )
    if not named:
        raise NotFound(
            "No stored source, message or document has that name, ref or link; `backscroll status` "
            "lists the sources, and `backscroll search` gives refs."
        )
    distinct = {source.row.handle: source.row for source in named}.values()
    if len(distinct) > 1 or (is_pattern(name) and fold(named[0].row.label) != fold(name)):
        labels = some_of([f"{row.label} ({row.source.id or 'no id'})" for row in distinct])
        raise UsageError(f"`{name}` is not one source's name or id; give one of {labels}.")
    return named[0].row.label, {key for one in named for key in source_keys(one.row.source)}


def _author_rule(name: str, sources: list[OpenSource]) -> tuple[str, set[str]]:
    authors = [
        (source.row.source, author)
        for source in sources
        for author in source.index.authors.of(source.row.key).values()
    ]
    meant = _exactly_named(name, [author for _, author in authors])
    people, ids = {person(one) for one in meant}, {one.id for one in meant if one.id}
    keys = {
        key
        for source, author in authors
        if (author.username and person(author) in people) or author.id in ids or author in meant
        for key in author_keys(source, author)
    }
    return f"@{meant[0].username}" if meant[0].username else describe_author(meant[0]), keys


def _exactly_named(name: str, authors: list[Author]) -> list[Author]:
    """Find one person by user name, id or whole name. Erasing must not guess."""
    wanted, distinct = fold(name).lstrip("@"), sorted(set(authors))
    meant = [one for one in distinct if wanted and wanted in (fold(one.username), fold(one.id))]
    if not meant and not name.startswith("@"):
        meant = [one for one in distinct if "".join(wanted.split()) in _whole_names(one)]
    accounts = {one.id or person(one) for one in meant}
    if len(accounts) == 1 or (len({person(one) for one in meant}) == 1 and meant[0].username):
        return meant
    guessed = People(distinct).find(name)
    near = list(dict.fromkeys(map(describe_author, meant))) or list(map(str, guessed.people))
    hint = f", such as that of {some_of(near)}" if near else ""
    trouble = "fits several authors" if meant else "is no author's exact name"
    raise UsageError(f"`{name}` {trouble}; give one user name{hint}.")


def _whole_names(author: Author) -> set[str]:
    """Return an author's whole name, with the family name first and last."""
    words = fold(author.full_name or author.nickname).split()
    return {"".join(words), "".join(words[::-1])} - {""}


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


def _affected(
    rule: ForgetRule, source: OpenSource, refs: list[str], *, list_all: bool
) -> Affected | None:
    """Count what the rule takes from one source, and add those items' refs to `refs`."""
    index, row = source.index, source.row
    forgotten = Forgotten([rule], index.department, row)
    affected = Affected(index.department, row.label)
    for item in forgotten.stored_items(index):
        if isinstance(item, FileRow):
            affected.documents += 1
            refs.append(file_ref(item))
        else:
            affected.messages += 1
            refs += [message_ref(source, one) for one in (item.id, item.alias) if one]
        if list_all:
            ref = file_ref(item) if isinstance(item, FileRow) else message_ref(source, item.id)
            affected.examples.append(f"{ref} {_example(source, item, MATCH_CHARS)}")
        elif len(affected.examples) < EXAMPLES:
            affected.examples.append(_example(source, item, EXAMPLE_CHARS))
    return affected if forgotten.whole_source() or affected.messages or affected.documents else None


def _example(source: OpenSource, item: MessageRow | FileRow, chars: int) -> str:
    if isinstance(item, FileRow):
        return item.path
    text = " ".join(item.text.split())[:chars]
    return f"{source.index.authors.get(item.author).label}: {text}"
