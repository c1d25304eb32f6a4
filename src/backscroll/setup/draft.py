"""A configuration and its `.env` while a command changes them. Only `save` writes."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable
from itertools import chain, count
from pathlib import Path

from pydantic import ValidationError

from backscroll.config import (
    MattermostConnection,
    Selector,
    Settings,
    SlackConnection,
    load_settings,
)
from backscroll.config.loading import explain, read_dotenv
from backscroll.errors import UsageError
from backscroll.records import Source
from backscroll.scope.routing import Route, Routing
from backscroll.setup import template, toml_lists
from backscroll.setup.access_checks import drive_advice, has_own_grants
from backscroll.setup.saving import TextFile, new_token
from backscroll.setup.servers import Server, check_secret
from backscroll.text import clean, fold, some_of

KEY_VARIABLE = "OPENAI_API_KEY"


def system_timezone() -> str:
    from tzlocal import get_localzone_name  # APScheduler brings it

    try:
        return get_localzone_name() or "UTC"
    except (KeyError, OSError):
        return "UTC"


class Draft:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.is_new = not file.exists()
        self.settings = None if self.is_new else load_settings(file)
        self._dotenv = read_dotenv(file.with_name(".env"))
        self._config, self._env = TextFile(file), TextFile(file.with_name(".env"))
        self._unchanged, self._unchanged_env = self._config.text, self._env.text
        self._connections: dict[tuple[str, str, str], str] = {}
        self._connection_names = set(self.settings.connections if self.settings else ())
        self._private: set[str] = set()  # entries that stand for private channels
        self.added: dict[str, list[str]] = {}  # each new department's sources
        self.notes: list[str] = []
        self.access: str | None = None  # of new departments, if the operator chose it

    @property
    def departments(self) -> list[str]:
        return list(self.settings.departments) if self.settings else []

    def secret(self, variable: str) -> str | None:
        return (os.environ.get(variable) or self._dotenv.get(variable, "")).strip() or None

    def servers(self) -> dict[str, Server]:
        """The chat connections that are configured already, and have their tokens."""
        return {
            name: Server(one.type, one.url, token, one.token_env)
            for name, one in (self.settings.connections if self.settings else {}).items()
            if isinstance(one, MattermostConnection | SlackConnection)
            if (token := self.secret(one.token_env))
        }

    def owners(self, server: Server) -> dict[Source, str]:
        """The server's channels that a department names already. A pattern gives way to a name."""
        return {
            channel: route.departments[0]
            for channel, route in self._claims(server)
            if route.restricted or any(not selector.is_pattern for selector in route.selectors)
        }

    def _claims(self, server: Server) -> list[tuple[Source, Route]]:
        if self.settings is None:
            return []
        known = [(name, one) for name in self.settings.connections for one in server.channels]
        routing = Routing(self.settings, {}, known)
        routes = ((channel, routing.route(name, channel)) for name, channel in known)
        return [(channel, route) for channel, route in routes if route.departments]

    def begin(
        self, timezone: str, model: str | None, base_url: str | None, key: str | None
    ) -> None:
        """The top of a new file."""
        self._config.append(template.head(timezone, embeds=model is not None))
        if model is not None:
            if not (key or base_url):
                raise UsageError(f"{KEY_VARIABLE} is not set; export it, or leave out the model.")
            variable = self._keep(KEY_VARIABLE, key) if key else None
            values = {"model": model, "base_url": base_url, "api_key_env": variable}
            comment = "All indexed text is sent to this provider, less the secrets that are found."
            self._config.append(template.table(("embedding",), values, comment))

    def entries(self, server: Server, titles: dict[str, str], label: str = "") -> dict[str, str]:
        """Channels as entries of `sources`. The server gets a connection unless it has one."""
        if not titles:
            return {}
        self.notes += [
            f"{channel.name} leaves {route.departments[0]}, which had it by a pattern; use `reads` "
            "if that department still needs it."
            for channel, route in self._claims(server)
            if channel.name in titles
        ]
        identity = _identity(server)
        configured = {_identity(one): name for name, one in self.servers().items()}
        if not (name := (configured | self._connections).get(identity)):
            wanted = "-".join(filter(None, (server.platform, label)))
            name = _first_free(wanted, "-", self._connection_names.__contains__)
            values = server.keys | {"token_env": self._keep(server.variable, server.token)}
            if name == server.platform:
                del values["type"]
            comment = f"Reads as {server.identity}."
            self._config.append(template.table(("connections", name), values, comment))
            self._connections[identity] = name
            self._connection_names.add(name)
        self._private.update(f"{name}:{one.name}" for one in server.channels if not one.public)
        return {
            f"{name}:{path}": "" if title == path.rpartition("/")[2] else title
            for path, title in titles.items()
        }

    def folder_entry(self, folder: Path) -> dict[str, str]:
        folder = Path(os.path.normpath(folder.expanduser().absolute()))
        if not os.path.isdir(folder):  # noqa: PTH112 - unlike Path.is_dir, it never raises
            raise UsageError(f"{folder} is not a folder; check the path.")
        if folder.is_relative_to(self.file.parent):
            folder = folder.relative_to(self.file.parent)
        return {f"folder:{folder}": ""}

    def check_name(self, name: str) -> str:
        name = clean(name).strip()
        if fold(name) in map(fold, self.departments):
            raise UsageError(
                f"There is a department `{name}` already; choose another name, or edit {self.file}."
            )
        try:
            Settings.model_validate({"departments": {name: {}}})
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        return name

    def add_department(
        self, name: str, titles: dict[str, str], reads: Iterable[str] = (), *, token: bool = True
    ) -> None:
        name, variable = self.check_name(name), None
        comment = "No bot has this department's token. Others search it through `reads`."
        if token:
            variable = self._keep(variable_name("BACKSCROLL", name), new_token())
            comment = "Whoever has this token can search these sources, and those in `reads`."
        private = [entry for entry in titles if entry in self._private]
        reads = list(reads) if token else []
        values = {
            "token_env": variable,
            "access": self.access or "department",
            "reads": reads if token else None,
        }
        self._config.append(
            template.table(("departments", name), values, comment, titles=titles, private=private)
        )
        if private and self.access != "person":
            self.notes.append(
                f"Private, so under `restricted` and searched only from inside: {some_of(private)}."
            )
        self.settings = settings = self._load()
        if self.access is None:
            if private:
                self.notes.append(
                    f'`access = "person"` is recommended for {name}: each asker then gets what '
                    "they could read themselves, private channels too. Set it in the file, or give "
                    "--access person next time."
                )
            if any(
                settings.department(other).access != "person" and has_own_grants(settings, other)
                for other in reads
            ):
                self.notes.append(drive_advice(name))
        self.added[name] = list(titles)

    def add_bots(self, usernames: Iterable[str]) -> None:
        listed = {fold(name).lstrip("@") for name in self._load().bots}
        if not (new := [name for name in dict.fromkeys(usernames) if fold(name) not in listed]):
            return
        config = self._config
        if "bots" not in self._load().model_fields_set:  # at the top, where it splits no comment
            config.text = f"bots = []{config.newline}{config.text}"
        for name in new:
            toml_lists.add_entry(config, ("bots",), name)
        self.settings = self._load()

    def existing(self, department: str) -> Settings:
        """Return the settings, which must have this department."""
        if self.settings is None:
            raise UsageError(f"There is no {self.file}; run `backscroll init` first.")
        self.settings.department(department)
        return self.settings

    def add_entry(self, department: str, key: str, entry: str, title: str) -> None:
        toml_lists.add_entry(self._config, ("departments", department, key), entry, title)
        self.settings = self._load()

    def remove_entries(self, department: str, entries: set[Selector]) -> None:
        for key in ("sources", "restricted", "share_private"):
            path = ("departments", department, key)
            toml_lists.remove_entries(
                self._config, path, lambda one: Selector.parse(one) in entries
            )
        self.settings = self._load()

    def save(self) -> bool:
        """Whether there was anything to write."""
        if self._config.text == self._unchanged:
            return False
        self._load()
        if self._env.text != self._unchanged_env:
            self._env.save(private=True)  # first, so that `serve` never meets a name with no value
        self._config.save()
        load_settings(self.file)
        return True

    def _keep(self, wanted: str, secret: str) -> str:
        """Put a secret in `.env`, under a name that holds no other and that nothing else uses."""
        check_secret(secret)
        used = set(re.findall(r"^[^#\n]*_env\s*=\s*[\"'](\w+)", self._config.text, re.MULTILINE))

        def taken(name: str) -> bool:
            values = {self.secret(name), self._dotenv.get(name)} - {None}
            return values != {secret} if values else name in used

        variable = _first_free(wanted, "_", taken)
        if variable not in self._dotenv:
            if not self._env.text:
                self._env.append("# Backscroll's secrets. Keep this file out of version control.\n")
            self._env.set_variable(variable, secret)
            self._dotenv[variable] = secret
        return variable

    def _load(self) -> Settings:
        try:
            return Settings.build(tomllib.loads(clean(self._config.text)), self.file, self._dotenv)
        except ValidationError as error:
            raise UsageError(f"Nothing was written, as {explain(error)}") from None
        except tomllib.TOMLDecodeError:
            raise UsageError(
                f"{self.file} cannot be added to, as it has its departments or connections in an "
                "inline table; give each a [table] of its own."
            ) from None


def variable_name(prefix: str, name: str) -> str:
    """A variable's name cannot hold Hangul."""
    return f"{prefix}_{'_'.join(re.findall('[A-Z0-9]+', name.upper())) or 'DEPARTMENT'}_TOKEN"


def _identity(server: Server) -> tuple[str, str, str]:
    return server.platform, server.connection.url.rstrip("/"), server.token


def _first_free(name: str, separator: str, taken: Callable[[str], bool]) -> str:
    names = chain([name], (f"{name}{separator}{number}" for number in count(2)))
    return next(each for each in names if not taken(each))
