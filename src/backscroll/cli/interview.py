"""`init` in a terminal: the questions, each asked again until its answer can be used."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from zoneinfo import available_timezones

import typer

from backscroll.cli.common import tell
from backscroll.cli.printing import print_table
from backscroll.errors import BackscrollError, UsageError
from backscroll.setup.draft import KEY_VARIABLE, Draft, system_timezone
from backscroll.setup.proposals import Proposals
from backscroll.setup.servers import Server, check_secret
from backscroll.setup.starting import Wishes, claim, name_server
from backscroll.text import clean

T = TypeVar("T")

DEFAULT_MODEL = "text-embedding-3-small"


def interview(draft: Draft, wishes: Wishes) -> None:
    if draft.is_new:
        _begin(draft, wishes)
    else:
        print(f"Adding to {draft.file}, which has {', '.join(draft.departments)}.")
    if wishes.home:
        _offer_profiles(draft, wishes, wishes.home)
        return
    titles = _retry(lambda: _choose_sources(draft, wishes))
    name = wishes.department or _retry(
        lambda: draft.check_name(_ask("A name for the department that searches these"))
    )
    reads = wishes.reads or _retry(lambda: _choose_reads(draft))
    draft.add_department(name, titles, reads)


def print_channels(draft: Draft, server: Server) -> None:
    owners = draft.owners(server)
    print(clean(f"Signed in as {server.identity}."))
    print_table(
        ("No.", "Channel", "Name", "Access", "Department"),
        [
            (
                number,
                one.name,
                one.title,
                "public" if one.public else "private",
                owners.get(one, ""),
            )
            for number, one in enumerate(server.channels, 1)
        ],
    )


def _ask(question: str, default: str | None = None, *, secret: bool = False) -> str:
    answer = typer.prompt(question, default=default, hide_input=secret, show_default=bool(default))
    return clean(str(answer)).strip()


def _retry(step: Callable[[], T]) -> T:
    while True:
        try:
            return step()
        except BackscrollError as error:
            tell(f"  {error}")


def _split(answer: str) -> list[str]:
    return [part.strip() for part in answer.split(",") if part.strip()]


def _begin(draft: Draft, wishes: Wishes) -> None:
    def ask_zone() -> str:
        if (zone := _ask("Time zone", system_timezone())) not in available_timezones():
            raise UsageError("That is no time zone; use a name such as Asia/Seoul.")
        return zone

    def ask_key() -> str:
        check_secret(key := _ask("OpenAI API key (not shown)", secret=True))
        return key

    zone = wishes.timezone or _retry(ask_zone)
    model, key = wishes.embedding_model, draft.secret(KEY_VARIABLE)
    if not model and typer.confirm("Search by meaning too? It sends all indexed text to OpenAI"):
        model = DEFAULT_MODEL
    if model and not key and not wishes.embedding_url:
        key = _retry(ask_key)
    draft.begin(zone, model, wishes.embedding_url, key)


def _offer_profiles(draft: Draft, wishes: Wishes, home: Path) -> None:
    proposals = Proposals(draft, home, wishes.profiles, wishes.site_url)
    for bot in proposals.offered:
        print(clean(f"\nThe {bot.profile.name} profile is {bot.server.identity}. It answers in:"))
        print_table(("Channel", "Name"), [(one.name, one.title) for one in bot.channels])
        if typer.confirm(f"Add the department {bot.profile.name}?", default=True):
            proposals.accept(bot, wishes.reads)
    proposals.finish()


def _choose_sources(draft: Draft, wishes: Wishes) -> dict[str, str]:
    kind = wishes.platform or _ask("Read from mattermost, slack or folder", "mattermost").lower()
    if kind == "folder":
        return draft.folder_entry(Path(_ask("The folder's path")))
    if kind not in ("mattermost", "slack"):
        raise UsageError("Type mattermost, slack or folder.")
    wishes = replace(wishes, platform="slack" if kind == "slack" else "mattermost")
    server = _retry(lambda: _sign_in(draft, wishes))
    print_channels(draft, server)
    return _retry(lambda: _choose_channels(draft, server))


def _sign_in(draft: Draft, wishes: Wishes) -> Server:
    if wishes.platform == "mattermost":
        wishes.url = _ask("Mattermost's address", name_server(draft, wishes).url)
    server = name_server(draft, wishes)
    variable = server.connection.token_env  # a wrong address is refused before a token is asked for
    hint = f"; Enter takes {variable}" if server.token else ""
    typed = _ask(f"Token (not shown{hint})", "" if server.token else None, secret=True)
    server.token = typed or server.token
    server.look()
    if not server.channels:
        raise UsageError("That token can read no channel; add its account to some.")
    return server


def _choose_channels(draft: Draft, server: Server) -> dict[str, str]:
    answer = _ask("Channels, by number, name or pattern, with commas")
    numbered = {str(number): one.id for number, one in enumerate(server.channels, 1)}
    parts = re.findall(r"\d+", answer) if re.fullmatch(r"[\d,\s]+", answer) else _split(answer)
    if not parts:
        raise UsageError("Choose at least one channel.")
    return claim(draft, server, [numbered.get(part, part) for part in parts])


def _choose_reads(draft: Draft) -> list[str]:
    if draft.settings is None:
        return []
    question = (
        f"Departments that it may search too ({', '.join(draft.departments)}; Enter for none)"
    )
    names = _split(_ask(question, ""))
    for name in names:
        draft.settings.department(name)
    return names
