"""`doctor`'s checks of a connected profile: is the plugin whole, in force and loaded?"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from backscroll.config import Settings
from backscroll.hermes import advice, installer
from backscroll.hermes.plugin.files import PLUGIN_FOLDER, TOOLS_FILE, read_state
from backscroll.hermes.plugin.presence import fingerprint, holder, loaded_by
from backscroll.hermes.profiles import CONFIG_FILE, Profile, read_config
from backscroll.hermes.settings import WORKING_FOLDER
from backscroll.hermes.yaml_text import lookup

Result = tuple[Literal["ok", "warning", "failed"], str]

_GATEWAY_LOCK = "gateway.lock"  # Hermes keeps it locked, with its process id inside
_GATEWAY_STATUS = "gateway_state.json"


def check_plugin(settings: Settings, home: Path, profile: Profile) -> Iterator[Result]:
    """The profile must have a department."""
    config, state = read_config(profile.path), read_state(profile.path)
    remedy = f"run `backscroll hermes install` with --profile {profile.name}"
    own_gateway = holder(profile.path / _GATEWAY_LOCK)
    gateway = own_gateway or holder(home / _GATEWAY_LOCK)
    loaded = loaded_by(profile.path, gateway.get("pid")) if gateway else None
    shared = not own_gateway and bool(loaded or (gateway and _is_served(home, profile)))

    if isolated := advice.host_isolation(config):
        yield "failed" if profile.locked_down else "warning", isolated
    personal = advice.is_personal(settings, profile.department or "")
    if personal and (threads := advice.own_shared_threads(config)):
        yield "failed", threads
    separates = personal or profile.locked_down
    if separates and not own_gateway and (threads := advice.shared_threads(home)):
        yield "failed" if shared else "warning", threads
    if lookup(config, ("memory", "provider")) and (memory := advice.memory_off(config, state)):
        yield "warning", memory
    yield from _check_installation(settings, home, profile, remedy)

    restart = f"restart it: {advice.restart_commands(profile.name)}."
    if not own_gateway and not shared:
        yield "warning", "No running gateway was seen for it, so it is not loaded; start one."
    elif not loaded:
        yield "failed", f"The gateway has not loaded the plugin or its guards; {restart}"
    elif loaded.get("fingerprint") != fingerprint(profile.path):
        yield "failed", f"The gateway loaded an earlier plugin or earlier settings; {restart}"
    else:
        yield "ok", "loaded by the running gateway"
    if loaded and profile.locked_down and "terminal" not in state.get("keep", ()):
        seen = Path(loaded["folder"])
        if lookup(config, ("terminal", "cwd")) != str(seen / WORKING_FOLDER):
            option = (
                f" and --mounted-at {seen.parents[1]}" if seen.parent.name == "profiles" else ""
            )
            yield (
                "warning",
                f"`terminal.cwd` is not in {seen}, where Hermes runs; {remedy}{option}.",
            )


def _check_installation(
    settings: Settings, home: Path, profile: Profile, remedy: str
) -> Iterator[Result]:
    """Whatever `install` would change is out of date."""
    assert profile.department
    changes = installer.install(
        settings,
        home=home,
        profile=profile.name,
        department=profile.department,
        url=profile.backscroll_url or "",
        mounted_at=_installed_mount(profile),
        dry_run=True,
    ).changes

    def changed(start: str | Path) -> list[str]:
        return [line for line in changes if line.startswith(str(start))]

    if files := changed(PLUGIN_FOLDER) + changed(TOOLS_FILE):
        names = ", ".join(Path(line.rpartition(": ")[0]).name for line in files)
        yield "failed", f"The plugin is stale or damaged ({names}); {remedy}."
    if changed(installer.SKILL_FILE):
        yield "warning", f"The skill is missing, stale or edited; {remedy}."
    if changed(f"{CONFIG_FILE}: plugins."):
        yield "failed", f"The plugin is not enabled in {CONFIG_FILE}; {remedy}."
    elif lines := changed(CONFIG_FILE):
        keys = ", ".join(line.split(": ")[1] for line in lines)
        yield "warning", f"Settings differ from what `install` makes ({keys}); {remedy}."


def _installed_mount(profile: Profile) -> Path | None:
    """The home that `terminal.cwd` names, since `doctor` may see it under another path."""
    folder = str(lookup(read_config(profile.path), ("terminal", "cwd")))
    home = folder.removesuffix(f"/profiles/{profile.name}/{WORKING_FOLDER}")
    return Path(home) if home != folder and home.startswith("/") and "$" not in home else None


def _is_served(home: Path, profile: Profile) -> bool:
    """Whether the default profile's gateway says that it runs this profile too."""
    try:
        status = json.loads((home / _GATEWAY_STATUS).read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return profile.name in (lookup(status, ("served_profiles",)) or ())
