"""What the commands share: options, the configuration, and printing."""

import codecs
import json
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from backscroll.config import Settings

_chosen: dict[str, Path] = {}


def _choose_config(path: Path | None) -> None:
    if path is not None:
        _chosen["config"] = path


def _composed(name: str | None) -> str | None:
    """A Korean name copied from a Mac's file name is decomposed."""
    from backscroll.text import clean

    return name and (clean(name) or "?")


def _complete_department(context: typer.Context, incomplete: str) -> list[str]:
    from backscroll.errors import UsageError

    try:
        return [name for name in settings().departments if name.startswith(incomplete)]
    except UsageError:
        return []


# Declared by every command that reads the configuration, so that it may come before or after it.
ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        callback=_choose_config,
        help="The configuration file. Default: $BACKSCROLL_CONFIG, or ./backscroll.toml.",
        show_default=False,
    ),
]
DepartmentOption = Annotated[
    str,
    typer.Option(
        "--department",
        "-d",
        help="The department.",
        callback=_composed,
        autocompletion=_complete_department,
    ),
]
OnlyDepartmentOption = Annotated[
    str | None,
    typer.Option(
        "--department",
        "-d",
        help="Only this department.",
        callback=_composed,
        autocompletion=_complete_department,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def config_file() -> Path:
    from backscroll.config import find_config

    return find_config(_chosen.get("config"))


def settings() -> "Settings":
    from backscroll.config import load_settings

    return load_settings(config_file())


def example(*commands: str) -> str:
    """A command's `epilog`."""
    return "\n\n".join(f"Example: backscroll {command}" for command in commands)


def print_json(value: Any, max_chars: int | None = None) -> None:
    """Escaped where the locale is not UTF-8, which would turn Korean into question marks."""
    from backscroll.messages import with_codes

    escaped = codecs.lookup(sys.stdout.encoding).name != "utf-8"
    print(json.dumps(with_codes(value, max_chars), ensure_ascii=escaped, indent=2))


@cache
def _configured_language(file: Path) -> str | None:
    """Found without parsing the file, so that an error in it is told in its language too."""
    from backscroll.config.loading import read_text
    from backscroll.errors import UsageError

    try:
        top_level = re.split(r"(?m)^[ \t]*\[\w", read_text(file))[0] if file.is_file() else ""
    except (UsageError, OSError):
        return None
    match = re.search(r"""(?m)^[ \t]*language[ \t]*=[ \t]*["'](en|ko)["']""", top_level)
    return match[1] if match else None


def localised(message: str) -> str:
    """In the configured language, or else the locale's, if the terminal can show it."""
    from backscroll.messages import locale_language, translate

    language = _configured_language(config_file()) or locale_language(os.environ)
    if language == "ko" and "한".encode(sys.stdout.encoding or "utf-8", "ignore"):
        return translate(message, "ko")
    return message


def say(message: str) -> None:
    """Print a message of ours that is part of the result."""
    from backscroll.text import clean

    print(clean(localised(message)))


def tell(message: str) -> None:
    """Progress and trouble go to standard error."""
    from backscroll.text import clean

    print(clean(localised(message)), file=sys.stderr, flush=True)
