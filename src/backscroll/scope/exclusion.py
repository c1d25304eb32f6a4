"""Which files stay out of the index, decided by path before anything is downloaded."""

import re
from collections.abc import Sequence

from backscroll.text import fold

# These name files only: a folder called `.env` or `vendor.key` says nothing of what it holds.
# `*.key` also takes Keynote presentations, which could not be read anyway.
KEY_FILES = (
    *(".env", ".env.*", "*.env", ".envrc"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *(".netrc", ".pgpass", ".npmrc", ".pypirc", ".htpasswd", ".git-credentials"),
    *("credentials.json", "client_secret*.json", "service?account*.json", "*.tfstate"),
)
KEY_FOLDERS = (".ssh", ".gnupg", ".aws", "NPKI", "GPKI")  # the last two hold Korean certificates


class Exclusion:
    """Patterns in which only `*` and `?` are wildcards, since `[대외비]` is a common name."""

    def __init__(
        self, patterns: Sequence[str], *, keys: bool, exceptions: Sequence[str] = ()
    ) -> None:
        self._patterns = _any_of(patterns)
        self._key_folders = _any_of(KEY_FOLDERS if keys else ())
        self._key_files = _any_of(KEY_FILES if keys else ())
        self._excepted_names = _any_of([one for one in exceptions if _is_name(one)])
        self._excepted_paths = _any_of([one for one in exceptions if not _is_name(one)])

    def excludes(self, path: str, container: str = "") -> bool:
        """Whether a pattern matches the file at `path`, or a folder above it, at any depth.

        The archive or mail that holds it counts both as a folder and as a root of its own.
        """
        if not (own := _parts(path)):
            return False
        places = [_parts(container) + own, own] if container else [own]
        name = _joined(own[-1:])
        if self._key_files.match(name) or _matches(self._key_folders, places):
            return True
        if _matches(self._excepted_paths, places[:1]):
            return False
        if self._excepted_names.match(name):  # a name alone opens no excluded folder
            places = [parts[:-1] for parts in places]
        return _matches(self._patterns, places)


def _joined(parts: list[str]) -> str:
    return f"/{'/'.join(parts)}/"


def _matches(patterns: re.Pattern[str], places: list[list[str]]) -> bool:
    return any(patterns.match(_joined(parts)) for parts in places if parts)


def _is_anchored(pattern: str) -> bool:
    return pattern.strip().replace("\\", "/").startswith(("/", "./"))


def _is_name(pattern: str) -> bool:
    return len(_parts(pattern)) == 1 and not _is_anchored(pattern)


def _parts(path: str) -> list[str]:
    parts = (part.strip() for part in fold(path).replace("\\", "/").split("/"))
    return [part for part in parts if part not in ("", ".")]


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    expressions = [_expression(pattern) for pattern in patterns if _parts(pattern)]
    return re.compile("|".join(expressions) or "(?!)", re.DOTALL)


def _expression(pattern: str) -> str:
    """Matches the start of `/a/b/c/`, up to one of its slashes."""
    parts = _parts(pattern)
    anchored = _is_anchored(pattern)
    if _is_name(pattern):
        return ".*?/" + _wildcards(f"{parts[0]}/", star="[^/]*?")
    # In a path `*` crosses folders, so that `hr/*.pdf` does not let `hr/2024/a.pdf` through.
    # `/**/` may be a single slash, so it becomes a slash, `*`, and a look back for a slash.
    path = re.sub(r"/(?:\*\*/)+(?=.)", "/*\0", _joined(parts))
    return _wildcards(path if anchored else f"*{path}", star=".*?").replace("\0", "(?<=/)")


def _wildcards(pattern: str, *, star: str) -> str:
    first, *rest = (re.escape(piece).replace(r"\?", "[^/]") for piece in pattern.split("*"))
    # The earliest match is always as good as any, so atomic groups spare all backtracking.
    return first + "".join(f"(?>{star}{piece})" for piece in rest)
