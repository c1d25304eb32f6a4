"""Finding and reading `backscroll.toml` and the `.env` beside it."""

import io
import os
import tomllib
from pathlib import Path

from pydantic import ValidationError

from backscroll.config.settings import Settings
from backscroll.errors import UsageError
from backscroll.text import clean, decode

MAX_CONFIG_BYTES = 1_000_000


def find_config(given: Path | None) -> Path:
    return Path(given or os.environ.get("BACKSCROLL_CONFIG") or "backscroll.toml").absolute()


def load_settings(file: Path) -> Settings:
    if not file.exists():
        raise UsageError(f"{file} does not exist; run `backscroll init`, or pass --config.")
    try:
        values = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{file} is not valid TOML: {error}; correct that line, with straight quotes around "
            "text, single quotes around a backslash, and plain spaces rather than no-break ones."
        ) from None
    try:
        return Settings.build(values, file, read_dotenv(file.with_name(".env")))
    except ValidationError as error:
        raise UsageError(f"{file}: {explain(error)}") from None


def read_dotenv(file: Path) -> dict[str, str]:
    if not file.is_file():
        return {}
    from dotenv import dotenv_values

    # A `$` in a password is a dollar sign.
    values = dotenv_values(stream=io.StringIO(read_text(file)), interpolate=False)
    return {name: value for name, value in values.items() if value}


def explain(error: ValidationError) -> str:
    """The first problem as a sentence. It never repeats the value, which may be a secret."""
    problem = error.errors()[0]
    place = ".".join(dict.fromkeys(map(str, problem["loc"])))
    if problem["type"] == "missing":
        return f"`{place}` is missing; add it."
    if problem["type"] == "union_tag_invalid":
        return f"`{place}` needs a `type`; set it to one of {problem['ctx']['expected_tags']}."
    message = problem["msg"].removeprefix("Value error, ")
    sentence = f"`{place}`: {message[0].lower()}{message[1:]}" if place else message
    return sentence if sentence.endswith("?") else f"{sentence}."


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise UsageError(f"{file} is over {MAX_CONFIG_BYTES:,} bytes; is it the right file?")
        return clean(decode(file.read_bytes()))
    except OSError as error:
        raise UsageError(f"{file} cannot be read ({error.strerror}); check its owner.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is in an unknown encoding; save it as UTF-8.") from None
