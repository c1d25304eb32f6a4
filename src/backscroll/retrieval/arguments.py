"""The arguments of `rag_search`, `rag_read` and `rag_count`, which the command line shares."""

from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from backscroll.errors import UsageError
from backscroll.text import clean

Model = TypeVar("Model", bound=BaseModel)

MAX_QUERY_CHARS = 2000
MAX_CHARS = 50_000
DEFAULT_READ_CHARS = 12_000
DEFAULT_CHARS_PER_HIT = 1600


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, str_strip_whitespace=True
    )


class PageArguments(Arguments):
    max_chars: int | None = Field(
        default=None, ge=1, le=MAX_CHARS, description="The most text to return."
    )
    max_result_chars: int | None = Field(
        default=None,
        ge=1,
        description="The most JSON to return. The rest follows by `next_cursor`.",
    )
    cursor: str | None = Field(
        default=None,
        max_length=500,
        description="The `next_cursor` of the previous call, whose other arguments you repeat.",
    )


class FilterArguments(Arguments):
    source: str | None = Field(
        default=None, max_length=500, description="Only this channel or folder, by name."
    )
    author: str | None = Field(
        default=None,
        max_length=200,
        description='Only what this person wrote: any name or title, or "me".',
    )
    after: str | None = Field(
        default=None, max_length=40, description="From this date (YYYY-MM-DD) or time, inclusive."
    )
    before: str | None = Field(
        default=None, max_length=40, description="Up to this date (YYYY-MM-DD) or time, exclusive."
    )
    kind: Literal["conversation", "document"] | None = Field(
        default=None, description="Only chat, or only files."
    )
    mentions: str | None = Field(
        default=None,
        max_length=200,
        description='Only messages that @mention this person, or "me".',
    )
    pinned: bool = Field(default=False, description="Only pinned messages.")
    reaction: str | None = Field(
        default=None, max_length=100, description="Only messages with this reaction, such as ✅."
    )
    file_type: str | None = Field(
        default=None, max_length=40, description="Only files of this type: pdf, xlsx, 엑셀, image."
    )

    @property
    def filtered(self) -> bool:
        return any(getattr(self, name) for name in FilterArguments.model_fields)


class SearchArguments(PageArguments, FilterArguments):
    query: str | None = Field(
        default=None,
        max_length=MAX_QUERY_CHARS,
        description="Key words or a question. Leave it out to list a period in order.",
    )
    limit: int = Field(default=10, ge=1, le=100, description="The most hits to return.")
    sort: Literal["relevance", "newest"] = Field(
        default="relevance", description="`newest` puts the latest of the good hits first."
    )
    mode: Literal["hybrid", "keyword", "vector"] = Field(
        default="hybrid", description="`keyword` matches words only, `vector` meaning only."
    )

    @property
    def budget_chars(self) -> int:
        by_limit = max(DEFAULT_READ_CHARS, self.limit * DEFAULT_CHARS_PER_HIT)
        return self.max_chars or min(by_limit, MAX_CHARS)


class ReadArguments(PageArguments):
    ref: str = Field(
        min_length=1, max_length=2000, description="A hit's `ref`, a permalink or a message id."
    )

    @property
    def budget_chars(self) -> int:
        return self.max_chars or DEFAULT_READ_CHARS


class CountArguments(FilterArguments):
    query: str | None = Field(
        default=None, max_length=MAX_QUERY_CHARS, description="Words that each must hold, if any."
    )
    by: Literal["author", "source", "day", "week", "month"] | None = Field(
        default=None, description="Also count in groups."
    )
    limit: int = Field(default=1000, ge=1, le=10_000, description="The most groups to return.")


def check_arguments(model: type[Model], given: Any) -> Model:
    """Any tool's arguments. A null counts as left out, which is how models write it."""
    if not isinstance(given, dict):
        raise UsageError("The arguments must be a JSON object; send one, such as {}.")
    known = [field.alias or name for name, field in model.model_fields.items()]
    for name in given.keys() - set(known):
        raise UsageError(
            f"There is no argument `{clean(name)[:50]}`; use {', '.join(known) or 'none'}."
        )
    try:
        return model.model_validate({k: value for k, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise UsageError(f"`{problem['loc'][0]}` is not accepted. {message}.") from None
