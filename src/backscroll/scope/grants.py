"""Which files a person is granted, under person access."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from backscroll.clock import HOUR_MS, age_ms, iso_time, now_ms
from backscroll.config import DriveConnection, Settings
from backscroll.index.department import Index
from backscroll.index.files import FileRow
from backscroll.index.grants import GrantRead, GrantTable
from backscroll.index.scope import Granted
from backscroll.index.sources import SourceRow
from backscroll.records import ANYONE

GRANTS_IN_DOUBT = (
    "Some files were left out, as their sharing has not been read lately; an operator should run "
    "`backscroll sync`."
)


def needs_grants(settings: Settings, holder: str) -> bool:
    """Whether any department reads `holder`'s sources under person access."""
    return any(
        table.access == "person" and (name == holder or holder in table.reads)
        for name, table in settings.departments.items()
    )


def max_age_ms(settings: Settings, row: SourceRow) -> float:
    """Return how long a source's grants are trusted. Without its connection, they are not."""
    connection = settings.connections.get(row.connection)
    hours = connection.grants_max_age_hours if isinstance(connection, DriveConnection) else 0
    return hours * HOUR_MS


def is_current(settings: Settings, row: SourceRow, read: GrantRead) -> bool:
    return age_ms(read.checked_ms) < max_age_ms(settings, row)


def principals_of(emails: Collection[str]) -> set[str]:
    domains = {f"domain:{email.rpartition('@')[2]}" for email in emails}
    return {ANYONE, *domains, *(f"user:{email}" for email in emails)} if emails else set()


class FileAccess(NamedTuple):
    granted: Granted  # its sources are those with a file that is granted
    in_doubt: bool  # a file that may be granted was left out


def file_access(
    settings: Settings,
    index: Index,
    table: GrantTable,
    rows: Sequence[SourceRow],
    emails: Collection[str],
) -> FileAccess:
    """Decide for the sources whose files have grants of their own."""
    slots = table.granted(principals_of(emails), now_ms())
    sources, kept, in_doubt = [], 0, False
    for row in rows:
        own = slots & table.source_slots.get(row.key, 0)
        read = index.grants.last_read(row.key)
        if read is None or (own and not is_current(settings, row, read)):
            in_doubt = True
        elif own:
            sources.append(row.key)
            kept |= own
    return FileAccess(Granted(table, frozenset(sources), kept), in_doubt)


def file_verdict(
    settings: Settings, index: Index, file: FileRow, emails: Collection[str]
) -> tuple[bool, str]:
    """Return whether a file is shown, and what completes "shown, because" or its opposite."""
    row = index.sources.get(file.source)
    if (read := index.grants.last_read(row.key)) is None:
        return False, "its source's sharing has not been read yet; run `backscroll sync`"
    if not is_current(settings, row, read):
        when = iso_time(read.checked_ms, settings.zone)
        return False, f"its sharing was last read at {when}, too long ago; run `backscroll sync`"
    if (grants := index.grants.of_file(file.key or 0)) is None:
        return False, "its sharing could not be read; see `backscroll doctor`"
    own, groups = principals_of(emails), index.grants.groups(row.key)
    members = {name: group.members for name, group in groups.items()}
    theirs = [
        grant
        for grant in grants
        if grant.principal in own or not own.isdisjoint(members.get(grant.principal) or ())
    ]
    if theirs:
        best = max(theirs, key=lambda grant: grant.expires_ms)
        holder = best.principal.replace(":", " ", 1)
        if now_ms() < best.expires_ms:
            return True, f"it is shared with {holder}"
        return False, f"its grant to {holder} expired at {iso_time(best.expires_ms, settings.zone)}"
    reason = "it is not shared with them, a group of theirs or their domain, other than by link"
    unread = [g.address for g in grants if g.to_group and members.get(g.principal) is None]
    if unread:
        reason += f"; the members of {', '.join(unread)} could not be read"
    return False, reason
