"""Whether each file's sharing can be read, as person access needs."""

from collections.abc import Iterator
from contextlib import closing

from backscroll.config import Settings
from backscroll.config.platforms import is_chat
from backscroll.connectors import connect
from backscroll.connectors.grants import ReadsGrants
from backscroll.findings import Finding, guarded
from backscroll.index.opening import open_store
from backscroll.records import Source
from backscroll.scope.grants import is_current, needs_grants
from backscroll.scope.routing import Known, Routing
from backscroll.sync.grants import grant_warnings


def check_grants(settings: Settings, routing: Routing, known: list[Known]) -> Iterator[Finding]:
    """`known` are the sources that were found on the platforms just now."""
    for connection, source in dict.fromkeys(known):
        if source.platform == "folder" or is_chat(source.platform):
            continue
        department = routing.route(connection, source).department
        if department and needs_grants(settings, department):
            subject = f"sharing of {connection}:{source.name}"
            yield from guarded(subject, _source(settings, department, connection, source, subject))


def _source(
    settings: Settings, department: str, connection: str, source: Source, subject: str
) -> Iterator[Finding]:
    connector = connect(settings, connection)
    assert connector is not None
    with closing(connector):
        if not isinstance(connector, ReadsGrants):
            problem = "Its platform cannot say who may read a file, so no asker is shown any."
            yield Finding("warning", subject, problem)
            return
        warnings = connector.check_grants(source)
    yield from (Finding("warning", subject, one) for one in warnings)  # even if the store is down
    stored = ["It has not been read lately, so no asker is shown a file; run `backscroll sync`."]
    with open_store(settings, "read") as store:
        index = store.index(department)
        row = index.sources.by_id(source)
        if row and (read := index.grants.last_read(row.key)) and is_current(settings, row, read):
            stored = grant_warnings(index, row.key)
    yield from (Finding("warning", subject, one) for one in stored if one not in warnings)
    if not (warnings or stored):
        yield Finding("ok", subject, "each file's grants and each group's members are known")
