"""The whole configuration, checked."""

import os
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from backscroll.config.base import Table, Url, VariableName, nearest
from backscroll.config.connections import ConnectionTable
from backscroll.config.erp import Erp
from backscroll.config.platforms import connection_table, is_chat, needs_connection
from backscroll.config.selectors import Selector
from backscroll.errors import UsageError
from backscroll.text import fold


def _check_expression(pattern: str) -> str:
    try:
        matches_nothing = re.compile(pattern).fullmatch("")
    except re.error as error:
        raise ValueError(f"not a regular expression ({error}); correct it") from None
    if matches_nothing:
        raise ValueError("this matches empty text; make it need at least one character")
    return pattern


Connection = Annotated[ConnectionTable, BeforeValidator(connection_table)]
SourceEntry = Annotated[str, AfterValidator(lambda text: str(Selector.parse(text)))]
SynonymGroup = Annotated[list[str], Field(min_length=2)]


class Embedding(Table):
    model: str = Field(min_length=1)
    api_key_env: VariableName | None = None
    base_url: Url | None = None
    dimensions: int | None = Field(default=None, gt=0, le=8192)
    query_model: str | None = None
    query_prefix: str = ""
    document_prefix: str = ""
    batch_size: int = Field(default=32, gt=0, le=2048)
    concurrency: int = Field(default=4, gt=0, le=64)
    timeout_seconds: float = Field(default=60, gt=0)
    retries: int = Field(default=4, ge=0)
    max_tokens_per_run: int | None = Field(default=None, gt=0)
    settle_seconds: float = Field(default=600, ge=0)  # of silence, before `serve` embeds a chat

    @property
    def space(self) -> str:
        """Vectors compare only within one space."""
        return f"{self.model}|{self.dimensions or ''}|{self.document_prefix}"


class Reranker(Table):
    url: Url
    model: str | None = None
    api_key_env: VariableName | None = None
    timeout_seconds: float = Field(default=5, gt=0, le=600)


class Postgres(Table):
    url_env: VariableName


class Files(Table):
    ocr: bool = False
    ocr_languages: str = Field(default="kor+eng", pattern=r"^\w+(\+\w+)*$")
    max_megabytes: int = Field(default=200, gt=0)
    timeout_seconds: float = Field(default=300, gt=0)
    memory_megabytes: int = Field(default=384, ge=128)


class Service(Table):
    audit_days: int = Field(default=90, ge=0)
    requests_per_minute: int = Field(default=6000, gt=0)


def _check_email(address: str) -> str:
    if not re.fullmatch(r"[^@\s]+@[^@\s]+", address.strip()):
        raise ValueError("this is no e-mail address; write it like mina@example.com")
    return address.strip().lower()


def _check_account(written: str) -> str:
    connection, _, account = (part.strip() for part in written.partition(":"))
    if not connection or not account:
        raise ValueError("write an account as CONNECTION:ID, like slack:U024BE7LH")
    return f"{connection}:{account.removeprefix('@')}"


class Person(Table):
    aliases: list[str] = []
    emails: list[Annotated[str, AfterValidator(_check_email)]] = []
    accounts: list[Annotated[str, AfterValidator(_check_account)]] = []


class Department(Table):
    token_env: VariableName | None = None
    access: Literal["department", "person"] = "department"
    sources: list[SourceEntry] = []
    restricted: list[SourceEntry] = []
    share_private: list[SourceEntry] = []
    reads: list[str] = []
    exclude: list[str] = []
    exclude_except: list[str] = []
    synonyms: list[SynonymGroup] = []

    @property
    def selectors(self) -> list[Selector]:
        return [Selector.parse(entry) for entry in dict.fromkeys(self.sources + self.restricted)]


class Settings(Table):
    data_dir: str = "data"
    timezone: str = "UTC"
    language: Literal["en", "ko"] | None = None
    schedule: str = "30 3 * * *"
    reconcile_days: float = Field(default=7, gt=0)
    stale_after_hours: float = Field(default=36, gt=0)
    notify_url_env: VariableName | None = None
    exclude: list[str] = []
    exclude_except: list[str] = []
    exclude_keys: bool = True
    redact: list[Annotated[str, AfterValidator(_check_expression)]] = []
    bots: list[str] = []
    synonyms: list[SynonymGroup] = []
    people: dict[str, Person] = {}  # by user name
    embedding: Embedding | None = None
    reranker: Reranker | None = None
    postgres: Postgres | None = None
    files: Files = Field(default_factory=Files)
    service: Service = Field(default_factory=Service)
    connections: dict[str, Connection] = {}
    departments: dict[str, Department] = Field(min_length=1)
    erp: Erp | None = None

    _file: Path = PrivateAttr()
    _dotenv: dict[str, str] = PrivateAttr()

    @classmethod
    def build(cls, values: dict[str, Any], file: Path, dotenv: dict[str, str]) -> Self:
        settings = cls.model_validate(values)
        settings._file, settings._dotenv = file, dotenv
        settings._check_folders()
        return settings

    @property
    def file(self) -> Path:
        return self._file

    @property
    def data_path(self) -> Path:
        return self.path(self.data_dir)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def path(self, written: str) -> Path:
        # Unlike pathlib's, it leaves alone a name such as `~old` that is no user's.
        return self._file.parent / os.path.expanduser(written)  # noqa: PTH111

    def optional_secret(self, variable: str | None) -> str | None:
        if variable is None:
            return None
        return (os.environ.get(variable) or self._dotenv.get(variable, "")).strip() or None

    def secret(self, variable: str) -> str:
        if value := self.optional_secret(variable):
            return value
        raise UsageError(f"{variable} is not set; export it or add it to {self.path('.env')}.")

    def department(self, name: str) -> Department:
        if name not in self.departments:
            known = ", ".join(self.departments)
            raise UsageError(f"There is no department `{name}`; choose one of {known}.")
        return self.departments[name]

    def selectors(self) -> Iterator[tuple[str, Selector]]:
        for name, department in self.departments.items():
            for selector in department.selectors:
                yield name, selector

    def platform(self, connection: str) -> str:
        if connection in self.connections:
            return self.connections[connection].type
        return connection

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"`{name}` is no time zone; use a name such as Asia/Seoul") from None
        return name

    @field_validator("connections", mode="before")
    @classmethod
    def _default_types_to_names(cls, tables: Any) -> Any:
        if not isinstance(tables, dict):
            return tables
        if "folder" in tables:
            raise ValueError("`folder` sources need no connection; remove or rename it")
        return {
            name: {"type": name, **table} if isinstance(table, dict) else table
            for name, table in tables.items()
        }

    @field_validator("departments")
    @classmethod
    def _check_names(cls, departments: dict[str, Department]) -> dict[str, Department]:
        # A department's name is its index file's name, and some file systems ignore case.
        for name in departments:
            if not re.fullmatch(r"\w[\w-]{0,63}", name):
                raise ValueError(f"name `{name}` with letters, digits, `_` and `-` only")
        if len({fold(name) for name in departments}) < len(departments):
            raise ValueError("two names differ only in case; rename one")
        return departments

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        named = {other for department in self.departments.values() for other in department.reads}
        named |= self.erp.departments_named() if self.erp else set()
        for name in sorted(named - self.departments.keys()):
            guess = nearest(name, list(self.departments))
            raise ValueError(f"there is no department `{name}`; did you mean `{guess}`?")
        owners: dict[str, str] = {}
        for name, selector in self.selectors():
            if selector.connection not in self.connections and needs_connection(
                selector.connection
            ):
                raise ValueError(f"{selector} needs a [connections.{selector.connection}]; add it")
            if (owner := owners.setdefault(fold(str(selector)), name)) != name:
                raise ValueError(_overlap(str(selector), owner, name))
        for name, department in self.departments.items():
            for selector in map(Selector.parse, department.restricted):
                if not is_chat(self.platform(selector.connection)):
                    raise ValueError(f"only a channel can be restricted; move {selector} in {name}")
            for selector in map(Selector.parse, department.share_private):
                if selector.is_pattern:
                    raise ValueError(f"`share_private` takes no pattern; name each of {selector}")
        return self

    @model_validator(mode="after")
    def _check_people(self) -> Self:
        chats = [name for name, one in self.connections.items() if is_chat(one.type)]
        owners: dict[str, str] = {}
        for name, person in self.people.items():
            if person.emails and not person.accounts and len(chats) > 1:
                raise ValueError(
                    f"`{name}` may be different people on {' and '.join(chats)}; list the "
                    "`accounts` that its `emails` belong to"
                )
            for account in person.accounts:
                if account.partition(":")[0] not in chats:
                    raise ValueError(f"the account {account} names no chat connection; correct it")
            for entry in person.accounts + person.emails:
                if (owner := owners.setdefault(entry, name)) != name:
                    raise ValueError(f"{entry} belongs to both {owner} and {name}; keep it in one")
        return self

    def _check_folders(self) -> None:
        folders = [
            (name, selector, self.path(selector.path).resolve())
            for name, selector in self.selectors()
            if selector.connection == "folder"
        ]
        for (name, selector, path), (other, _, other_path) in combinations(folders, 2):
            nested = path.is_relative_to(other_path) or other_path.is_relative_to(path)
            if nested and name != other:
                raise UsageError(f"{self._file}: {_overlap(f'part of {selector}', name, other)}.")


def _overlap(source: str, first: str, second: str) -> str:
    return f"{source} belongs to both {first} and {second}; keep it in one and use `reads`"
