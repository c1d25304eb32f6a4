"""`init`, as its flags direct it. `interview` takes the same steps with questions."""

from dataclasses import dataclass, field
from pathlib import Path

from backscroll.errors import UsageError
from backscroll.setup.draft import KEY_VARIABLE, Draft, system_timezone
from backscroll.setup.proposals import Proposals
from backscroll.setup.servers import ChatPlatform, Server


@dataclass
class Wishes:
    """What the operator asked for."""

    department: str | None = None
    platform: ChatPlatform | None = None
    url: str | None = None
    site_url: str | None = None
    token_env: str | None = None
    channels: list[str] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    home: Path | None = None
    profiles: list[str] = field(default_factory=list)
    timezone: str | None = None
    embedding_model: str | None = None
    embedding_url: str | None = None

    def __post_init__(self) -> None:
        """A source may also be written as in `sources`, with its platform in front."""
        written, self.channels = self.channels, []
        for source in written:
            prefix, _, path = source.partition(":")
            if prefix == "folder":
                self.folders.append(Path(path))
                continue
            self.channels.append(source)
            if prefix == "slack":
                self.platform = self.platform or "slack"

    def check(self, draft: Draft) -> None:
        """Before any question or request. No flag is ever ignored in silence."""
        if self.department is not None:
            draft.check_name(self.department)
        for name in set(self.reads) - set(draft.departments):
            raise UsageError(f"There is no department `{name}` to read; add it first.")
        one_department = (self.department, self.platform, self.url, self.token_env)
        if self.home and (any(one_department) or self.channels or self.folders):
            raise UsageError("--home takes departments from its profiles; add others afterwards.")
        if self.profiles and not self.home:
            raise UsageError("--profile needs --home; give the folder that holds profiles/.")
        if self.embedding_url and not self.embedding_model:
            raise UsageError("--embedding-url needs --embedding-model; name the model too.")
        if settings := draft.settings:
            embedding = settings.embedding
            for given, present in (
                (self.timezone, settings.timezone),
                (self.embedding_model, embedding and embedding.model),
                (self.embedding_url, embedding and embedding.base_url),
            ):
                if given not in (None, present):
                    raise UsageError(
                        f"`init` changes nothing that exists; set the time zone or the embedding "
                        f"model in {draft.file} itself."
                    )


def follow_flags(draft: Draft, wishes: Wishes) -> None:
    if draft.is_new:
        zone, key = wishes.timezone or system_timezone(), draft.secret(KEY_VARIABLE)
        draft.begin(zone, wishes.embedding_model, wishes.embedding_url, key)
    if wishes.home:
        proposals = Proposals(draft, wishes.home, wishes.profiles, wishes.site_url)
        for bot in proposals.offered:
            proposals.accept(bot, wishes.reads)
        proposals.finish()
        return
    if not (wishes.department and (wishes.channels or wishes.folders)):
        raise UsageError(
            "There is nothing to add; give -d with --source or --folder, or give --home, or run "
            "this in a terminal to be asked."
        )
    titles: dict[str, str] = {}
    if wishes.channels:
        server = open_server(draft, wishes)
        titles |= claim(draft, server, wishes.channels)
    for folder in wishes.folders:
        titles |= draft.folder_entry(folder)
    draft.add_department(wishes.department, titles, wishes.reads)


def name_server(draft: Draft, wishes: Wishes) -> Server:
    """The server that the flags mean, perhaps a configured one. Its token may be missing."""
    configured = [
        one for one in draft.servers().values() if wishes.platform in (None, one.platform)
    ]
    same = [one for one in configured if not wishes.url or _same_address(wishes.url, one.url)]
    if same and not wishes.token_env and len(same) == 1:
        return same[0]
    platform = wishes.platform or (same[0].platform if same else "mattermost")
    variable = wishes.token_env or f"{platform.upper()}_TOKEN"
    url = wishes.url or (same[0].url if len({one.url for one in same}) == 1 else None)
    token = draft.secret(variable) or ""
    if not wishes.token_env and not same and any(one.token == token for one in configured):
        token = ""  # it is another server's, and must not be sent to this one
    return Server(platform, url, token, variable, wishes.site_url)


def _same_address(first: str, second: str | None) -> bool:
    return first.strip().rstrip("/").lower() == (second or "").rstrip("/").lower()


def open_server(draft: Draft, wishes: Wishes) -> Server:
    server = name_server(draft, wishes)
    if server.platform == "mattermost" and not server.url:
        raise UsageError("The Mattermost server's address is not known; give it with --url.")
    variable = server.connection.token_env  # checked first, as it may be a pasted secret
    if not server.token:
        raise UsageError(
            f"{variable} holds no token for this server; export the token, and name its variable "
            "with --token-env."
        )
    server.look()
    return server


def claim(draft: Draft, server: Server, written: list[str]) -> dict[str, str]:
    """The entries for these channels, none of which another department may have named."""
    titles = server.choose(written)
    for channel, owner in draft.owners(server).items():
        if channel.name in titles:
            raise UsageError(
                f"{channel.name} belongs to {owner} already; leave it out, and put {owner} in "
                "the new department's `reads`."
            )
    return draft.entries(server, titles)
