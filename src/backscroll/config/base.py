"""What every table of the configuration shares."""

import difflib
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator


def nearest(word: str, known: list[str]) -> str:
    """The closest of `known`, however far."""
    return difflib.get_close_matches(word, known, n=1, cutoff=0)[0]


class Table(BaseModel):
    """A TOML table in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key `{key}`; did you mean `{nearest(key, known)}`?")
        return values


def _check_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a whole address, such as https://chat.example.com")
    if parts.username or parts.password:
        raise ValueError("an address must hold no credentials; keep them in the environment")
    return url


def _check_variable(name: str) -> str:
    # The value is not repeated: it may be the secret itself, pasted in the wrong place.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("name an environment variable in capitals, and put the secret in .env")
    return name


Url = Annotated[str, AfterValidator(_check_url)]
VariableName = Annotated[str, AfterValidator(_check_variable)]
