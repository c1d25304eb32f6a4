"""`[erp]`: live, read-only tools. Whatever can be wrong in a declaration is found here."""

import re
from collections.abc import Iterator
from datetime import date, time
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import SchemaError

from backscroll.clock import parse_moment
from backscroll.config.base import Table, Url, VariableName, nearest
from backscroll.text import clean

BUILT_IN_NAMES = ("asker", "limit", "today")
SECRET_PREFIX = "env."

_FILTERS = ("base64", "compact", "like")
_BRACES = re.compile(r"(\{\{|\}\}|\{[\w.:|]+\}|[{}])")
# What SQLAlchemy takes for a bound parameter, even inside quotes or a comment.
_BOUND = re.compile(r"(?<![:\w\\]):(\w+)(?!:)")
_SQL_ASIDE = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_ECOUNT_URL = re.compile(r"https://oapi[^./]*\.ecount\.com/", re.IGNORECASE)  # not its test servers
_ECOUNT_LIMITS = {"login_interval_seconds": 600, "call_interval_seconds": 1}
_READ_ONLY_DIALECTS = ("sqlite", "postgresql", "mysql", "mariadb")


class Placeholder(NamedTuple):
    names: tuple[str, ...]  # several are joined by colons, as in Basic authentication
    filter: str
    quote: str  # the quotation mark that it stands between, if any


def parse_template(template: str) -> list[str | Placeholder]:
    pieces = _BRACES.split(template)
    parts: list[str | Placeholder] = []
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            parts += [piece] if piece else []
        elif piece in ("{{", "}}"):
            parts.append(piece[0])
        elif len(piece) == 1:
            raise ValueError("a brace is not part of a `{name}`; double it to send it as it is")
        else:
            names, _, filter_name = piece[1:-1].partition("|")
            if filter_name and filter_name not in _FILTERS:
                raise ValueError(f"no filter is called `{filter_name}`; use {', '.join(_FILTERS)}")
            before, after = "".join(pieces[:index]), "".join(pieces[index + 1 :])
            quote = next((mark for mark in "\"'" if before.count(mark) % 2 and mark in after), "")
            parts.append(Placeholder(tuple(names.split(":")), filter_name, quote))
    return parts


def placeholders(value: Any) -> Iterator[Placeholder]:
    """Those in a text, or anywhere in nested arrays and tables."""
    if isinstance(value, str):
        yield from (part for part in parse_template(value) if isinstance(part, Placeholder))
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from placeholders(member)


def names_in(value: Any) -> set[str]:
    return {name for placeholder in placeholders(value) for name in placeholder.names}


def _check_known(place: str, used: set[str], known: set[str]) -> None:
    for name in sorted(used - known):
        if not re.fullmatch(re.escape(SECRET_PREFIX) + r"[A-Z_][A-Z0-9_]*", name):
            choices = ", ".join([*sorted(known), f"{SECRET_PREFIX}VARIABLE"])
            raise ValueError(f"{place} has the unknown placeholder `{name}`; use one of {choices}")


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise ValueError("name it with up to 48 ASCII letters, digits and `_`, a letter first")
    return name


def _check_value_name(name: str) -> str:
    if name in BUILT_IN_NAMES:
        raise ValueError(f"`{name}` is filled in by Backscroll; choose another name")
    return _check_name(name)


def _check_no_query(address: str) -> str:
    if "?" in address or "#" in address:
        raise ValueError("this cannot hold `?` or `#`; move what follows into `query`")
    return address


def _read_text(value: Any) -> Any:
    # A model often sends a code such as 12404 as a number.
    return clean(str(value)).strip() if type(value) in (str, int) else value


def _read_date(value: Any) -> date:
    try:
        moment = parse_moment(str(value))
        if moment.tzinfo or moment.time() != time():
            raise ValueError  # dropping the time could ask about another day
        return moment.date()
    except ValueError:
        raise ValueError("write a date as YYYY-MM-DD") from None


ValueName = Annotated[str, AfterValidator(_check_value_name)]
BaseUrl = Annotated[Url, AfterValidator(_check_no_query)]
Text = Annotated[str, Field(min_length=1)]
Bound = Annotated[int | float, Field(ge=-(2**63), lt=2**63)]


class Parameter(Table):
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    description: str | None = None
    default: Any = None
    max_length: int | None = Field(default=None, gt=0, le=2000)
    pattern: str | None = None
    choices: list[str] | None = Field(default=None, min_length=1)
    minimum: Bound | None = None
    maximum: Bound | None = None

    @property
    def is_free_text(self) -> bool:
        return self.type == "string" and not self.choices

    def annotation(self) -> Any:
        """The type, with its bounds, that pydantic checks an argument against."""
        if self.choices:
            return Annotated[Literal[tuple(self.choices)], BeforeValidator(_read_text)]
        if self.type == "string":
            bounds = Field(
                min_length=0 if self.default == "" else 1,
                max_length=self.max_length,
                pattern=self.pattern and f"^(?:{self.pattern})$",
            )
            return Annotated[str, bounds, BeforeValidator(_read_text)]
        if self.type == "date":
            return Annotated[date, BeforeValidator(_read_date)]
        if self.type == "boolean":
            return bool
        kind = int if self.type == "integer" else float
        return Annotated[kind, Field(ge=self.minimum, le=self.maximum)]

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        allowed = {"type", "description", "default"}
        if self.type == "string":
            allowed |= {"choices"} if self.choices else {"max_length", "pattern"}
            if not (self.choices or self.max_length):
                raise ValueError("a string needs a bound; add `max_length` or `choices`")
        elif self.type in ("integer", "number"):
            allowed |= {"minimum", "maximum"}
            if self.minimum is None or self.maximum is None or self.minimum > self.maximum:
                raise ValueError("a number needs bounds; add a `minimum` and a larger `maximum`")
        for key in sorted(self.model_fields_set - allowed):
            raise ValueError(f"`{key}` has no effect on this kind of parameter; remove it")
        try:
            adapter = TypeAdapter(self.annotation())
            if self.default is not None:
                adapter.validate_python(self.default)
        except SchemaError:
            raise ValueError(
                "a bound is unusable; give an integer whole bounds, and write `pattern` as a "
                "regular expression without look-around"
            ) from None
        except ValidationError:
            raise ValueError("`default` is outside the type or bounds; correct it") from None
        return self


class Request(Table):
    """A GET, or a POST if it has a `body` or `form`. No other method can be declared."""

    path: Annotated[str, AfterValidator(_check_no_query)] = ""
    query: dict[str, JsonValue] = {}
    body: JsonValue = None
    form: dict[str, JsonValue] | None = None

    @property
    def templates(self) -> list[Any]:
        return [self.path, self.query, self.body, self.form]

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if self.body is not None and self.form is not None:
            raise ValueError("a request has a `body` or a `form`; remove one")
        if not isinstance(self.body, dict | list | None):
            raise ValueError("write `body` as a TOML table or array, which is sent as JSON")
        names_in(self.templates)  # raises for a malformed template
        return self


class LoginStep(Request):
    url: BaseUrl | None = None
    headers: dict[str, str] = {}
    keep: dict[ValueName, Text] = {}


class HttpConnection(Table):
    type: Literal["http"]
    url: BaseUrl
    headers: dict[str, str] = {}
    query: dict[str, JsonValue] = {}
    login: list[LoginStep] = []
    errors: list[Text] = []
    expired: list[Text] = []
    ca_file: str | None = None
    login_interval_seconds: float = Field(default=0, ge=0, le=86_400)
    call_interval_seconds: float = Field(default=0, ge=0, le=3600)

    @model_validator(mode="before")
    @classmethod
    def _default_to_known_limits(cls, values: Any) -> Any:
        if isinstance(values, dict) and _ECOUNT_URL.match(str(values.get("url"))):
            return _ECOUNT_LIMITS | values
        return values

    @property
    def kept_names(self) -> set[str]:
        return {name for step in self.login for name in step.keep}

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        kept: set[str] = set()
        for number, step in enumerate(self.login, 1):
            used = names_in([step.url or self.url, step.headers, step.templates])
            _check_known(f"log-in step {number}", used, kept)
            kept |= step.keep.keys()
        _check_known("the connection", names_in([self.url, self.headers, self.query]), kept)
        if self.expired and not (self.login and self.errors):
            raise ValueError("`expired` needs `login` and `errors`; add them or remove it")
        return self


class SqlConnection(Table):
    type: Literal["sql"]
    url: str
    password_env: VariableName | None = None
    read_only_account: bool = False

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if not (scheme := re.match(r"(\w+)(\+\w+)?://", self.url)):
            raise ValueError("write `url` as SQLAlchemy does, such as postgresql://user@host/erp")
        if re.search(r"(?i)^[^/]*//[^/:@]*:[^@]*@|(password|passwd|pwd)(=|%3D)", self.url):
            raise ValueError("`url` must hold no password; name its variable in `password_env`")
        if scheme[1] not in _READ_ONLY_DIALECTS and not self.read_only_account:
            raise ValueError(
                f"a transaction on {scheme[1]} cannot be made read-only from here; use an account "
                "that can only read, and confirm that with `read_only_account = true`"
            )
        return self


class Tool(Request):
    connection: str
    description: Text
    departments: list[str] = Field(min_length=1)
    parameters: dict[ValueName, Parameter] = {}
    fields: list[Text] = Field(min_length=1)
    max_rows: int = Field(default=20, gt=0, le=1000)
    timeout_seconds: float = Field(default=10, gt=0, le=120)
    cache_seconds: float = Field(default=0, ge=0, le=3600)
    rows: str = ""
    statement: str | None = None

    @property
    def names_used(self) -> set[str]:
        return set(_BOUND.findall(self.statement)) if self.statement else names_in(self.templates)

    @field_validator("statement")
    @classmethod
    def _check_statement(cls, statement: str) -> str:
        statement = statement.strip().removesuffix(";")
        # Dialects disagree on where a literal ends, so a semicolon is refused even inside one.
        if ";" in statement:
            raise ValueError("only one statement is allowed; remove every `;`")
        if not re.match(r"(?i)[\s(]*(select|with)\b", _SQL_ASIDE.sub(" ", statement)):
            raise ValueError("a tool can only read; begin with SELECT or WITH")
        if any(_BOUND.search(aside) for aside in _SQL_ASIDE.findall(statement)):
            raise ValueError(
                "a `:name` cannot stand in quotes or a comment; join it on, as in "
                "CONCAT('%', :name, '%'), or write a plain colon as `\\:`"
            )
        if re.search(r"(?<![:\w\\]):\w+::", statement):
            raise ValueError("`:name::type` is not bound; write CAST(:name AS type)")
        return statement

    def check_against(self, place: str, connection: HttpConnection | SqlConnection) -> None:
        known = {*self.parameters, *BUILT_IN_NAMES}
        if isinstance(connection, SqlConnection):
            if not self.statement or self.model_fields_set & {"rows", *Request.model_fields}:
                raise ValueError(f"{place} is on SQL; give it a `statement` and no HTTP keys")
            for name in sorted(self.names_used - known):
                raise ValueError(f"{place} has the unknown placeholder `:{name}`; declare it")
        else:
            if self.statement:
                raise ValueError(f"{place} is on HTTP; replace its `statement` with a `path`")
            for name in sorted(connection.kept_names & self.parameters.keys()):
                raise ValueError(f"{place} and its log-in both define `{name}`; rename one")
            for key in sorted(connection.query.keys() & self.query.keys()):
                raise ValueError(f"{place} and its connection both send `{key}`; remove one")
            _check_known(place, self.names_used, known | connection.kept_names)
            self._check_quoting(place)
        for name in sorted(self.parameters.keys() - self.names_used):
            raise ValueError(f"{place} never uses its parameter `{name}`; use it or remove it")

    def _check_quoting(self, place: str) -> None:
        """Refuse a place where free text would be read as part of an expression."""
        free = {"asker", *(name for name, each in self.parameters.items() if each.is_free_text)}
        for placeholder in placeholders(self.templates):
            if placeholder.quote == '"' and free.intersection(placeholder.names):
                raise ValueError(
                    f"{place} puts `{placeholder.names[0]}` between double quotes; write that "
                    "value as a TOML array or table, which is sent as JSON"
                )
        odata = [value for key, value in self.query.items() if re.match(r"\$|filter$", key)]
        expressions = [text for text in odata if isinstance(text, str)]
        for placeholder in placeholders([expressions, re.findall(r"\([^/]*\)", self.path)]):
            if not placeholder.quote and free.intersection(placeholder.names):
                name = placeholder.names[0]
                raise ValueError(
                    f"{place} puts `{name}` bare in an OData expression; write '{{{name}}}' in "
                    "single quotes, or give it `choices`"
                )


class Erp(Table):
    connections: dict[
        str, Annotated[HttpConnection | SqlConnection, Field(discriminator="type")]
    ] = Field(min_length=1)
    tools: dict[Annotated[str, AfterValidator(_check_name)], Tool] = {}

    def departments_named(self) -> set[str]:
        return {name for tool in self.tools.values() for name in tool.departments}

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        for name, tool in self.tools.items():
            if name.lower().startswith("rag_"):
                raise ValueError(f"names that begin with `rag_` are reserved; rename `{name}`")
            if tool.connection not in self.connections:
                guess = nearest(tool.connection, list(self.connections))
                raise ValueError(
                    f"tool `{name}` names the unknown connection `{tool.connection}`; "
                    f"did you mean `{guess}`?"
                )
            tool.check_against(f"tool `{name}`", self.connections[tool.connection])
        return self
