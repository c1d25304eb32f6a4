"""Telling a malformed record at its source, where it can be reported without stopping the rest."""

import re

from backscroll.records import Author, File, Message, Removal

# What is raised on the way through a record that is not shaped as its platform shapes them.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_ID = 1000
_INTEGERS = range(-(2**62), 2**62)  # well within what SQLite holds


def check(record: object) -> None:
    """Raise `ValueError` for a message, file or removal that could not be stored.

    Texts and names need only be strings, since `sync` cleans them. Ids are stored as they are.
    """
    if isinstance(record, Message):
        sound = _is_message(record)
    elif isinstance(record, File):
        sound = _is_file(record)
    elif isinstance(record, Removal):
        sound = is_id(record.id) and _is_integer(record.time_ms or 0)
        sound = sound and isinstance(record.username or "", str)
    else:
        return
    if not sound:
        raise ValueError("a field is malformed")


def is_id(value: object) -> bool:
    return type(value) is str and 0 < len(value) <= _LONGEST_ID and value.isprintable()


def checked_id(value: object) -> str:
    if not is_id(value):
        raise ValueError("not an id")
    return str(value)


def is_storable(value: object) -> bool:
    """Whether it is a string that UTF-8 can hold."""
    return type(value) is str and not _SURROGATE.search(value)


def _is_message(message: Message) -> bool:
    return (
        is_id(message.id)
        and (message.root_id is None or is_id(message.root_id))
        and isinstance(message.text, str)
        and _is_integer(message.time_ms)
        and _is_integer(message.edited_ms)
        and _is_author(message.author)
        and all(map(_is_file, message.files))
    )


def _is_file(file: File) -> bool:
    return (
        is_id(file.id)
        and isinstance(file.path, str)
        and is_storable(file.fingerprint)
        and is_storable(file.url or "")
        and _is_integer(file.time_ms)
        and (file.size_bytes is None or _is_integer(file.size_bytes))
        and (file.author is None or _is_author(file.author))
    )


def _is_author(author: Author) -> bool:
    return (
        type(author.id)
        is type(author.username)
        is type(author.full_name)
        is type(author.nickname)
        is str
    )


def _is_integer(value: object) -> bool:
    return type(value) is int and value in _INTEGERS
