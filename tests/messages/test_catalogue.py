"""The catalogue and the source agree, so that rewording a message cannot lose its translation."""

import json
import re
from collections import Counter
from pathlib import Path
from string import Formatter

import pytest

from backscroll.messages import describe, translate
from backscroll.messages.catalogue import CATALOGUE_FILE, entries
from tests.messages.source_texts import is_prose, source_texts

CATALOGUE = json.loads(CATALOGUE_FILE.read_bytes())
ENGLISH_ONLY = set(json.loads(Path(__file__).with_name("english_only.json").read_bytes()))
REMEDY = (
    "Add or correct the entry in src/backscroll/messages/catalogue.json, keeping its code. List "
    "a text that is no message in tests/messages/english_only.json. See CONTRIBUTING.md."
)


@pytest.fixture(scope="module")
def modules():
    """Where each shape of text is in the source."""
    return {shape: module for module, shape, _ in source_texts()}


def shapes(entry):
    return CATALOGUE[entry.code].get("from", ["{}".join(entry.literals)])


def test_every_message_has_an_entry(modules):
    known = ENGLISH_ONLY.union(*map(shapes, entries()))
    missing = [f"{modules[s]}: {s!r}" for s in modules if is_prose(s) and s not in known]
    assert not missing, "\n".join([REMEDY, *missing])


def test_every_entry_is_used(modules):
    unused = [f"{e.code}: {s!r}" for e in entries() for s in shapes(e) if s not in modules]
    assert not unused, "\n".join(["The source lacks these texts. " + REMEDY, *unused])


def test_both_languages_have_the_same_parameters():
    for entry in entries():
        korean = {name for _, name, _, _ in Formatter().parse(entry.korean) if name is not None}
        assert sorted(korean) == sorted(name for name, _ in entry.parameters), entry.code
        assert {kind for _, kind in entry.parameters} <= {"", "message", "list"}, entry.code


def test_commands_and_keys_stay_as_they_are():
    for code, texts in CATALOGUE.items():
        kept = re.findall(r"`[^`]+`|--[a-z-]+", texts["en"])
        assert [one for one in kept if one not in texts["ko"]] == [], code


def test_no_code_is_written_twice():
    pairs = json.loads(CATALOGUE_FILE.read_bytes(), object_pairs_hook=list)
    assert [code for code, count in Counter(code for code, _ in pairs).items() if count > 1] == []


def test_every_entry_is_recognised_with_its_parameters():
    inner = {"code": "cli.never", "params": {}}
    for entry in entries():
        text, english, korean = entry.literals[0], {}, {}
        for (name, kind), literal in zip(entry.parameters, entry.literals[1:], strict=True):
            value = "never" if kind else f"값{{{len(english)}}}"
            english[name] = {"": value, "message": inner, "list": [inner]}[kind]
            korean[name] = translate(value, "ko")
            text += value + literal
        assert describe(text) == {"code": entry.code, "params": english}
        assert translate(text, "ko") == entry.korean.format_map(korean)
