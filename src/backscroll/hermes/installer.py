"""Connecting one Hermes profile to one department, and disconnecting it."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from backscroll.config import Settings
from backscroll.config.base import Url
from backscroll.config.loading import explain
from backscroll.errors import BackscrollError, UsageError
from backscroll.hermes import settings as hermes_settings
from backscroll.hermes.advice import advise
from backscroll.hermes.plugin.files import (
    ENV_FILE,
    PLUGIN_FOLDER,
    STATE_FILE,
    TOKEN_VARIABLE,
    TOOLS_FILE,
    is_own,
    read_env,
    read_state,
)
from backscroll.hermes.profiles import (
    CONFIG_FILE,
    DEFAULT_PROFILE,
    describe,
    exposures,
    profile_folders,
    read_profiles,
    read_text,
)
from backscroll.hermes.settings import KEEPABLE, WORKING_FOLDER, Config
from backscroll.hermes.writing import BACKUP_FOLDER, ProfileWriter
from backscroll.hermes.yaml_text import ABSENT, Keys, lookup, parse, rewrite
from backscroll.retrieval.arguments import CountArguments, ReadArguments, SearchArguments
from backscroll.retrieval.guidance import COUNT_DESCRIPTION, READ_DESCRIPTION, SEARCH_DESCRIPTION

SKILL_FILE = Path("skills", "rag_search", "SKILL.md")
# A user's `@diff` runs git in the working folder, and git would find a repository further up.
_GIT_STOP_FILE = Path(WORKING_FOLDER, ".git")
_TOKEN_LINE = re.compile(
    rf"(?:^|(?<=\A\ufeff))[ \t]*(?:export[ \t]+)?{TOKEN_VARIABLE}[ \t]*=.*\n?", re.MULTILINE
)


@dataclass
class Outcome:
    """What was done, or in a dry run would be. Nothing here holds a secret."""

    changes: list[str] = field(default_factory=list)
    backup: Path | None = None
    warnings: list[str] = field(default_factory=list)


def install(
    settings: Settings,
    *,
    home: Path,
    profile: str,
    department: str,
    url: str,
    lockdown: bool | None = None,
    keep: Collection[str] = (),
    recall: bool | None = None,
    mounted_at: Path | None = None,
    dry_run: bool = False,
) -> Outcome:
    """An option that is None stays as last installed, so a new token never lifts a lockdown."""
    target = _Target(home, profile)
    token, url = _department_token(settings, department), _checked_url(url)
    if lockdown is None:
        lockdown, keep = target.is_locked_down, keep or target.state.get("keep", ())
    _check_keep(keep, lockdown)
    if recall is None:
        recall = is_own(target.state, target.folder) and bool(target.state.get("recall"))
    mount = _checked_mount(mounted_at) if mounted_at else target.state.get("mounted_at")

    own = target.operators_config()
    chats = hermes_settings.platforms(own, target.env)
    changes = dict(hermes_settings.connecting(own, chats))
    if lockdown:
        seen = Path(mount or home.resolve(), "profiles", profile)
        changes |= hermes_settings.locking(own, chats, keep, seen)
    config, records = hermes_settings.apply(own, changes)
    state = {
        "profile": profile,
        "department": department,
        "url": url,
        "timezone": settings.timezone,
        "lockdown": lockdown,
        "keep": sorted(set(keep)),
        "recall": recall,
        "mounted_at": mount,
        "records": records,
    }
    # The record of the settings goes first, so that an interrupted run can still be undone.
    files: dict[Path, str | None] = {
        STATE_FILE: _as_json(state),
        TOOLS_FILE: _as_json(_search_tools()),
        ENV_FILE: _with_token(read_text(target.folder / ENV_FILE), token),
        _GIT_STOP_FILE: "gitdir: none\n" if lockdown else None,
        **target.without_plugin(),
        **_bundled_files(),
    }
    outcome = target.change(files, config, dry_run)

    installed = describe(
        profile, target.folder, config, target.env | {TOKEN_VARIABLE: token}, state
    )
    profiles = [installed if each.name == profile else each for each in read_profiles(home)]
    outcome.warnings += [each.problem for each in profiles if each.problem]
    outcome.warnings += map(str, exposures(profiles))
    outcome.warnings += advise(settings, home, installed, config, state)
    return outcome


def uninstall(*, home: Path, profile: str, dry_run: bool = False) -> Outcome:
    target = _Target(home, profile)
    own = target.operators_config()
    config, _ = hermes_settings.apply(own, dict(hermes_settings.disconnecting(own)))
    files: dict[Path, str | None] = {TOOLS_FILE: None, _GIT_STOP_FILE: None}
    files |= target.without_plugin()
    if target.state or TOKEN_VARIABLE in target.env:
        files[SKILL_FILE] = None
        files[ENV_FILE] = _with_token(read_text(target.folder / ENV_FILE), None)
    return target.change({CONFIG_FILE: None} | files | {STATE_FILE: None}, config, dry_run)


class _Target:
    """The one profile that may be written to."""

    def __init__(self, home: Path, name: str) -> None:
        self.folder = _find_folder(home, name)
        self._writer = ProfileWriter(self.folder)
        self._config_text = read_text(self.folder / CONFIG_FILE)
        self._config = parse(self._config_text, self.folder / CONFIG_FILE)
        for path in (ENV_FILE, STATE_FILE):
            read_text(self.folder / path)  # for its plain refusals
        self.env = read_env(self.folder)
        self.state = read_state(self.folder)

    @property
    def is_locked_down(self) -> bool:
        """Only a lockdown writes the stop file, so it tells when the record is lost."""
        return bool(self.state.get("lockdown", (self.folder / _GIT_STOP_FILE).exists()))

    def operators_config(self) -> Config:
        """The settings as they would be without Backscroll."""
        return hermes_settings.revert(self._config, self.state.get("records", []))

    def without_plugin(self) -> dict[Path, str | None]:
        files = sorted((self.folder / PLUGIN_FOLDER).glob("*"))
        return {file.relative_to(self.folder): None for file in files if file.is_file()}

    def change(self, files: dict[Path, str | None], config: Config, dry_run: bool) -> Outcome:
        """Give each file its text, in order, or remove it for None."""
        files = files | {CONFIG_FILE: rewrite(self._config_text, config, self.folder / CONFIG_FILE)}
        for path in (*files, BACKUP_FOLDER):
            self._writer.check_inside(path)
        old = {path: self._read(path) for path in files}
        changed = {path: text for path, text in files.items() if (text or "") != old[path]}
        outcome = Outcome()
        for path, text in changed.items():
            if path == CONFIG_FILE:
                outcome.changes += (f"{path}: {line}" for line in _compare(self._config, config))
            elif path == ENV_FILE:
                had, has = TOKEN_VARIABLE in self.env, TOKEN_VARIABLE in (text or "")
                verb = "replace" if had and has else "add" if has else "remove"
                outcome.changes.append(f"{path}: {verb} {TOKEN_VARIABLE}")
            else:
                verb = "remove" if text is None else "update" if old[path] else "add"
                outcome.changes.append(f"{path}: {verb}")
        if not dry_run:
            outcome.backup = self._write(changed, old)
        return outcome

    def _read(self, path: Path) -> str:
        try:
            return read_text(self.folder / path)
        except UsageError:
            if path.parent == PLUGIN_FOLDER or path == TOOLS_FILE:
                return "damaged"  # ours alone, so it is replaced
            raise

    def _write(self, files: dict[Path, str | None], old: dict[Path, str]) -> Path | None:
        saved = {path: old[path] for path in (CONFIG_FILE, ENV_FILE, SKILL_FILE) if path in files}
        if ENV_FILE in saved:
            # A token that is being replaced may be another department's.
            saved[ENV_FILE] = _with_token(saved[ENV_FILE], None)
        saved = {path: text for path, text in saved.items() if text}
        try:
            backup = self._writer.back_up(saved) if saved else None
            for path, text in files.items():
                if text is None:
                    self._writer.remove(path)
                else:
                    self._writer.write(path, text)
            if TOKEN_VARIABLE in read_env(self.folder):
                (self.folder / ENV_FILE).chmod(0o600)
        except OSError as error:
            raise BackscrollError(
                f"{self.folder} cannot be written ({error.strerror}); run this again as its owner "
                "or root, with the volume mounted for writing."
            ) from None
        return backup


def _find_folder(home: Path, name: str) -> Path:
    folders = profile_folders(home)
    if name == DEFAULT_PROFILE:
        raise UsageError(
            "The default profile is left alone, since new profiles are cloned from it; make one "
            "for the department with `hermes profile create NAME`."
        )
    if name not in folders:
        remedy = f"choose one of {', '.join(folders)}, or make" if folders else "make"
        raise UsageError(
            f"{home} has no profile `{name}`; {remedy} it with `hermes profile create`."
        )
    folder = folders.pop(name)
    if folder.is_symlink() and folder.resolve() in map(Path.resolve, (home, *folders.values())):
        raise UsageError(f"{folder} is a link to another profile; give it a folder of its own.")
    return folder


def _department_token(settings: Settings, department: str) -> str:
    if (variable := settings.department(department).token_env) is None:
        raise UsageError(
            f"Department {department} has no token; give it a `token_env` in {settings.file}."
        )
    token = settings.secret(variable)
    if not re.fullmatch(r"[!-&(-\[\]-~]+", token):
        raise UsageError(f"{variable} must be ASCII without spaces, ' or \\; choose another token.")
    return token


def _checked_url(url: str) -> str:
    try:
        checked: str = TypeAdapter(Url).validate_python(url)
    except ValidationError as error:
        raise UsageError(f"--url: {explain(error)}") from None
    parts = urlsplit(checked)
    if parts.query or parts.fragment or not re.fullmatch(r"[!-~]+", checked):
        raise UsageError("--url: give only the service's address, such as http://backscroll:8750.")
    return checked.rstrip("/")


def _checked_mount(path: Path) -> str:
    if not path.is_absolute() or "$" in str(path):
        raise UsageError("--mounted-at: write the whole path out, such as /opt/data.")
    return str(path)


def _check_keep(keep: Collection[str], lockdown: bool) -> None:
    for name in keep:
        if name not in KEEPABLE:
            raise UsageError(f"--keep cannot spare `{name}`; choose from {', '.join(KEEPABLE)}.")
    if keep and not lockdown:
        raise UsageError("--keep spares things from a lockdown; add --lockdown.")


def _with_token(env_text: str, token: str | None) -> str:
    if token is None:
        return _TOKEN_LINE.sub("", env_text)
    newline = "\r\n" if "\r\n" in env_text else "\n"
    quote = "" if re.fullmatch(r"[\w.+/=-]+", token) else "'"
    line = f"{TOKEN_VARIABLE}={quote}{token}{quote}{newline}"
    before, *after = _TOKEN_LINE.split(env_text)
    if before.strip("\ufeff") and not before.endswith("\n"):
        before += newline
    return before + line + "".join(after)


def _bundled_files() -> dict[Path, str | None]:
    package = resources.files("backscroll")
    sources = {
        PLUGIN_FOLDER / file.name: file
        for file in sorted((package / "hermes" / "plugin").iterdir(), key=str)
        if file.name.endswith((".py", ".yaml"))
    }
    sources[PLUGIN_FOLDER / "inert.py"] = package / "scope" / "inert.py"
    sources[SKILL_FILE] = package / "hermes" / "SKILL.md"
    return {path: file.read_text("utf-8") for path, file in sources.items()}


def _search_tools() -> list[dict[str, Any]]:
    """For a gateway that starts while the service is down."""
    return [
        {"name": name, "description": description, "parameters": arguments.model_json_schema()}
        for name, description, arguments in (
            ("rag_search", SEARCH_DESCRIPTION, SearchArguments),
            ("rag_read", READ_DESCRIPTION, ReadArguments),
            ("rag_count", COUNT_DESCRIPTION, CountArguments),
        )
    ]


def _compare(old: Any, new: Any, keys: Keys = ()) -> Iterator[str]:
    """Changed settings by name. A diff of the text could show a key on a line nearby."""
    if isinstance(old, dict) or isinstance(new, dict):
        names = [name for table in (old, new) if isinstance(table, dict) for name in table]
        for name in dict.fromkeys(names):
            inner = (lookup(table, (name,), ABSENT) for table in (old, new))
            yield from _compare(next(inner), next(inner), (*keys, name))
    elif old != new and old == old:
        shown = ("unset" if value is ABSENT else json.dumps(value) for value in (old, new))
        yield f"{'.'.join(keys)}: {' -> '.join(shown)}"


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) + "\n"
