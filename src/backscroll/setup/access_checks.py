"""Whether the platforms can tell who may read what, as person access needs."""

from collections.abc import Iterator
from contextlib import closing

from backscroll.config import Settings
from backscroll.config.platforms import is_chat
from backscroll.connectors.protocol import Members
from backscroll.deadline import deadline
from backscroll.directory.identifying import member_connections, open_members
from backscroll.findings import Finding, guarded
from backscroll.scope.routing import Known, Routing
from backscroll.text import some_of

DEADLINE_SECONDS = 60


def check_access(settings: Settings, routing: Routing, known: list[Known]) -> Iterator[Finding]:
    """`known` are the sources that were found on the platforms just now."""
    personal = {name for name, one in settings.departments.items() if one.access == "person"}
    governed = personal.union(*(settings.departments[name].reads for name in personal))
    for name in settings.departments:
        if name not in personal and has_own_grants(settings, name):
            yield Finding("ok", f"access {name}", f"by department. {drive_advice(name)}")
    if not personal:
        return
    connections = member_connections(settings)
    if not connections:
        problem = (
            "No connection can confirm an asker, so people get only folders and exported public "
            "channels; add the Mattermost or Slack connection on which the bot is asked."
        )
        yield Finding("failed", "person access", problem)
    used = {one.connection for name, one in settings.selectors() if name in governed}
    for name in sorted(used.intersection(settings.connections).difference(connections)):
        if is_chat(settings.platform(name)):
            problem = "Its platform cannot say who may read a channel, so no asker is shown any."
            yield Finding("warning", f"members of {name}", problem)
    for name in connections:
        channels = [
            source
            for via, source in dict.fromkeys(known)
            if via == name and routing.route(via, source).department in governed
        ]
        titles = {source.current_id: source.name for source in channels}
        subject = f"members of {name}"
        yield from guarded(subject, _connection(settings, name, titles, subject))


def has_own_grants(settings: Settings, department: str) -> bool:
    """Whether it has a source, such as Drive, whose files are each shared with certain people."""
    platforms = {
        settings.platform(one.connection) for one in settings.department(department).selectors
    }
    return any(name != "folder" and not is_chat(name) for name in platforms)


def drive_advice(department: str) -> str:
    return (
        f"Whoever can ask {department}'s bot can learn all its Drive files; "
        '`access = "person"` is recommended.'
    )


def _connection(
    settings: Settings, name: str, titles: dict[str, str], subject: str
) -> Iterator[Finding]:
    with closing(open_members(settings, name)) as members, deadline(DEADLINE_SECONDS):
        warnings = _channel_warnings(members, titles)
        # Addresses matter only where there is another platform to match people with.
        if len(settings.connections) > 1:
            warnings += members.check()
    yield from (Finding("warning", subject, warning) for warning in warnings)
    if not warnings:
        yield Finding("ok", subject, "it can confirm askers and their channels")


def _channel_warnings(members: Members, titles: dict[str, str]) -> list[str]:
    channels, warnings = members.channels(), []
    if missing := [title for key, title in titles.items() if key not in channels]:
        warnings.append(
            f"Nobody is shown {some_of(missing)}, as the platform does not list it to the token; "
            "add its account to the team and the channel."
        )
    unjoined = [
        t for key, t in titles.items() if key in channels and not channels[key].tells_members
    ]
    if unjoined:
        warnings.append(
            f"The token's account is not in {some_of(unjoined)}, so whoever needs to be a member "
            "there, such as a guest, is denied; add it."
        )
    return warnings
