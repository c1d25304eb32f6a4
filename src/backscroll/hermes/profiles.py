"""Reading the profiles of a Hermes home, and which of them can take another's token."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from backscroll.errors import UsageError
from backscroll.hermes.plugin.files import (
    NAME,
    TOKEN_VARIABLE,
    is_own,
    read_env,
    read_state,
    split_list,
)
from backscroll.hermes.settings import Config, platform_value, platforms
from backscroll.hermes.yaml_text import lookup, parse

CONFIG_FILE = Path("config.yaml")
DEFAULT_PROFILE = "default"
MAX_FILE_BYTES = 1_000_000
_CRON_JOBS_FILE = Path("cron", "jobs.json")
_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
# Any other toolset, including one that a later Hermes adds, counts as able to open files.
_FILELESS_TOOLSETS = frozenset(
    {NAME, "no_mcp", "memory", "skills", "todo", "clarify", "web", "search", "session_search"}
)


@dataclass(frozen=True)
class Profile:
    name: str
    path: Path
    mattermost_url: str | None = None
    mattermost_token: str | None = field(default=None, repr=False)
    allowed_channels: tuple[str, ...] = ()  # ids; empty means every channel that the bot is in
    backscroll_url: str | None = None
    backscroll_token: str | None = field(default=None, repr=False)
    department: str | None = None  # None, beside a token, if that was inherited by cloning
    locked_down: bool = False
    reach: tuple[str, ...] = ()  # its ways of opening other profiles' files
    problem: str | None = None  # why it could not be read


@dataclass(frozen=True)
class Exposure:
    """One bot, and the profiles whose tokens it can take."""

    reader: str
    holders: tuple[str, ...]
    ways: tuple[str, ...]

    def __str__(self) -> str:
        remedy = "give it a container of its own"
        if self.reader == DEFAULT_PROFILE:
            remedy += " if anyone but you can talk to it"
        else:
            remedy += ", or install it with --lockdown and no terminal"
        return (
            f"The {self.reader} bot can read the Backscroll token of {', '.join(self.holders)} "
            f"through {' and '.join(self.ways)}; {remedy}."
        )


def profile_folders(home: Path) -> dict[str, Path]:
    """The named profiles, which leaves out the default one: the home itself."""
    if home.absolute().parent.name == "profiles":
        root = home.absolute().parents[1]
        raise UsageError(f"{home} is one profile; give the folder that holds them all, {root}.")
    try:
        if not (home / CONFIG_FILE).exists() and not (home / "profiles").is_dir():
            raise UsageError(f"{home} is not a Hermes home; give the folder that holds profiles/.")
        folders = sorted((home / "profiles").iterdir()) if (home / "profiles").is_dir() else []
        return {
            folder.name: folder
            for folder in folders
            if _PROFILE_NAME.fullmatch(folder.name)
            and folder.name != DEFAULT_PROFILE
            and folder.is_dir()
        }
    except OSError as error:
        raise unreadable(home, error) from None


def read_profiles(home: Path) -> list[Profile]:
    """Every profile, the default one first."""
    profiles = []
    for name, folder in ({DEFAULT_PROFILE: home} | profile_folders(home)).items():
        try:
            config = read_config(folder)
            profiles.append(describe(name, folder, config, read_env(folder), read_state(folder)))
        except (UsageError, OSError) as error:
            problem = unreadable(folder, error) if isinstance(error, OSError) else error
            profiles.append(_describe_broken(name, folder, str(problem)))
    return profiles


def describe(
    name: str, folder: Path, config: Config, env: dict[str, str], state: dict[str, object]
) -> Profile:
    def mattermost(key: str) -> object:
        return env.get(f"MATTERMOST_{key.upper()}") or platform_value(config, "mattermost", key)

    def text(value: object) -> str | None:
        return str(value) if value else None

    own = state if is_own(state, folder) else {}
    return Profile(
        name=name,
        path=folder,
        mattermost_url=text(mattermost("url")),
        mattermost_token=text(mattermost("token")),
        allowed_channels=tuple(split_list(mattermost("allowed_channels"))),
        backscroll_url=text(own.get("url")),
        backscroll_token=text(env.get(TOKEN_VARIABLE)),
        department=text(own.get("department")),
        locked_down=bool(own.get("lockdown")),
        reach=tuple(dict.fromkeys(_ways_to_files(folder, config, env))),
    )


def exposures(profiles: list[Profile]) -> list[Exposure]:
    """Which bot can reach whose token, supposing that all run on this one volume."""
    found = []
    for reader in profiles:
        others = [other for other in profiles if other is not reader and other.backscroll_token]
        foreign = [other for other in others if other.backscroll_token != reader.backscroll_token]
        if reader.reach and foreign:
            found.append(Exposure(reader.name, _names(foreign), reader.reach))
        sources = [other for other in others if other not in foreign and other.department]
        if sources and not reader.department:
            found.append(Exposure(reader.name, _names(sources), ("the copy in its own .env",)))
    return found


def read_config(folder: Path) -> Config:
    return parse(read_text(folder / CONFIG_FILE), folder / CONFIG_FILE)


def read_text(file: Path) -> str:
    """A file's text, exactly; empty if there is no file."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{file} is over {MAX_FILE_BYTES:,} bytes; is it the right file?")
        data = file.read_bytes()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise unreadable(file, error) from None
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise UsageError(f"{file} is in another encoding; save it as UTF-8.") from None


def unreadable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"{path} cannot be read ({error.strerror}); run this as its owner or root.")


def _describe_broken(name: str, folder: Path, problem: str) -> Profile:
    """Hermes falls back to its defaults, with every tool, and the token is still there."""
    try:
        token = read_env(folder).get(TOKEN_VARIABLE)
    except OSError:
        token = None
    reach = ("settings that could not be checked",)
    return Profile(name, folder, backscroll_token=token, reach=reach, problem=problem)


def _names(profiles: list[Profile]) -> tuple[str, ...]:
    return tuple(profile.name for profile in profiles)


def _ways_to_files(folder: Path, config: Config, env: dict[str, str]) -> Iterator[str]:
    disabled = split_list(lookup(config, ("agent", "disabled_toolsets")))
    has_jobs = (folder / _CRON_JOBS_FILE).exists()
    for chat in platforms(config, env) + ["cron"] * has_jobs:
        listed = lookup(config, ("platform_toolsets", chat))
        if not isinstance(listed, list):
            yield "its cron jobs" if chat == "cron" else "Hermes' default tools (terminal, file)"
            continue
        toolsets = [name for name in split_list(listed) if name not in disabled]
        if opening := [name for name in toolsets if name not in _FILELESS_TOOLSETS]:
            yield f"its tools ({', '.join(opening)})"
        if config.get("mcp_servers") and "no_mcp" not in toolsets:
            yield "its MCP servers"
        if "skills" in toolsets and lookup(config, ("skills", "inline_shell")):
            yield "skills that run commands"
    strict = lookup(config, ("gateway", "strict"))
    if not strict or lookup(config, ("gateway", "trust_recent_files"), True):
        yield "file uploads in replies"
