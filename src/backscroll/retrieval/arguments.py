"""The arguments of `rag_search` and `rag_read`, which the command line shares."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_QUERY_CHARS = 2000
DEFAULT_MAX_CHARS = 8000


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    max_chars: int = Field(
        default=DEFAULT_MAX_CHARS, ge=1, le=50_000, description="The most text to return."
    )
    cursor: str | None = Field(
        default=None,
        max_length=500,
        description="The `next_cursor` of the previous call, whose other arguments you repeat.",
    )


class SearchArguments(Arguments):
    query: str | None = Field(
        default=None,
        max_length=MAX_QUERY_CHARS,
        description="Key words or a question. Leave it out to list a period in order.",
    )
    limit: int = Field(default=10, ge=1, le=100, description="The most hits to return.")
    source: str | None = Field(
        default=None, max_length=500, description="Only this channel or folder, by name."
    )
    author: str | None = Field(
        default=None, max_length=200, description="Only what this person wrote, by any name."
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
    sort: Literal["relevance", "newest"] = Field(
        default="relevance", description="`newest` puts the latest of the good hits first."
    )
    mode: Literal["hybrid", "keyword", "vector"] = Field(
        default="hybrid", description="`keyword` matches words only, `vector` meaning only."
    )


class ReadArguments(Arguments):
    ref: str = Field(
        min_length=1, max_length=2000, description="A hit's `ref`, a permalink or a message id."
    )
