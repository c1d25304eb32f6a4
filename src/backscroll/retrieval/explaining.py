"""Why an item or a source is, or is not, shown to a caller. It is for the operator alone."""

from typing import Any, NamedTuple

from backscroll.config import Settings
from backscroll.errors import NotFound
from backscroll.index.files import FileRow
from backscroll.index.ledger import ForgetRule
from backscroll.index.messages import Post
from backscroll.index.opening import open_store
from backscroll.lookup.refs import find_targets
from backscroll.lookup.sources import OpenSource, sources_named
from backscroll.scope.access import Caller
from backscroll.scope.decision import Rule, by_person, call_rule, decide
from backscroll.scope.forgotten import hidden_items, is_forgotten
from backscroll.scope.grants import file_verdict
from backscroll.scope.routing import Route, Routing


class Verdict(NamedTuple):
    shown: bool
    rule: str
    reason: str  # completes "shown, because" or "not shown, because"


def explain(settings: Settings, caller: Caller, written: str) -> dict[str, Any]:
    """`written` is a ref, a permalink, an item's id, or a source's name or pattern."""
    with open_store(settings, "read") as store:
        bindings, rules = store.ledger.bindings(), store.ledger.rules()
        sources: list[OpenSource] = []
        routes: dict[OpenSource, Route] = {}
        for department in settings.departments:
            index = store.index(department)
            rows = index.sources.all()
            routing = Routing(settings, bindings, [(row.connection, row.source) for row in rows])
            for row in rows:
                sources.append(OpenSource(index, row))
                routes[sources[-1]] = routing.route(row.connection, row.source)
        found: list[tuple[OpenSource, Post | FileRow | None]] = [
            (target.source, target.item) for target in find_targets(written, sources)
        ]
        found = found or [(source, None) for source in sources_named(written, sources)]
        if not found:
            raise NotFound("No stored item or source is called that; check it, or run a sync.")
        verdicts = [
            {"source": source.row.label, "item": item and item.id}
            | _verdict(settings, caller, source, item, routes[source], rules)._asdict()
            for source, item in found
        ]
    accounts = {name: facts.account for name, facts in caller.viewer.chats.items()}
    return {
        "rule": call_rule(settings, caller),
        "accounts": [
            {"connection": name, "id": one.id, "username": one.username}
            | {"guest": one.guest, "outside": one.outside}
            for name, one in accounts.items()
            if one
        ],
        "emails": sorted(caller.viewer.emails),
        "verdicts": verdicts,
    }


def _verdict(
    settings: Settings,
    caller: Caller,
    source: OpenSource,
    item: Post | FileRow | None,
    route: Route,
    rules: list[ForgetRule],
) -> Verdict:
    row, holder = source.row, source.index.department
    if holder not in caller.departments(settings):
        reason = f"it belongs to {holder}, which {caller.department} does not read"
        return Verdict(False, "other_department", reason)
    if route.department != holder:
        return Verdict(False, "not_configured", f"it is not among {holder}'s `sources` alone")
    if is_forgotten(row, rules) or (item and _is_hidden(source, item, rules)):
        return Verdict(False, "forgotten", "it was forgotten")
    if row.withdrawn:
        return Verdict(False, "withdrawn", "Backscroll's own access to it was lost")
    personal = by_person(settings, caller, holder)
    rule = decide(personal, caller, row, route, row.connection in settings.connections)
    shown, reason = rule.shows, rule.reason
    if rule is Rule.BY_GRANT and isinstance(item, FileRow):
        shown, reason = file_verdict(settings, source.index, item, caller.viewer.emails)
    return Verdict(shown, rule.name.lower(), reason)


def _is_hidden(source: OpenSource, item: Post | FileRow, rules: list[ForgetRule]) -> bool:
    hidden = hidden_items(source.index, [source.row], rules)
    if isinstance(item, FileRow):
        return item.key in hidden.files
    return (source.row.key, item.id) in hidden.messages
