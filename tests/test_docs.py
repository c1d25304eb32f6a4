"""The manual covers everything that is public, and its links lead somewhere."""

import re
import tomllib
import typing

import pytest
import typer.main
from pydantic import BaseModel

from backscroll.cli.app import app
from backscroll.config import DriveConnection, MattermostConnection, Settings, SlackConnection
from backscroll.retrieval.arguments import CountArguments, ReadArguments, SearchArguments
from tests.support.shared import CHECKOUT

PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
# Where a table's keys are documented, when that is not configuration.md.
PAGE_OF_TABLE = {"embedding": "embeddings", "reranker": "reranking", "files": "files", "erp": "erp"}


def page(name):
    return (CHECKOUT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def keys(annotation, path=()):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        for name, field in annotation.model_fields.items():
            yield (*path, field.alias or name)
            yield from keys(field.annotation, (*path, field.alias or name))
    for inner in typing.get_args(annotation):
        yield from keys(inner, path)


@pytest.mark.parametrize("name", dict(commands()))
def test_a_command_has_help_an_example_and_a_row_with_every_option(name):
    command = dict(commands())[name]
    assert command.help and f"backscroll {name}" in command.epilog
    manual = page("commands")
    everywhere = manual.partition("\n## ")[0]
    (row,) = re.findall(rf"^\| `{name}[ `].*", manual, re.MULTILINE)
    for parameter in command.params:
        assert parameter.help, parameter.name
        flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag[0] == "-"]
        written = re.findall(r"(?<![\w-])--?[a-z-]+", row + everywhere)
        assert not flags or set(flags) & set(written), flags


def test_every_configuration_key_is_documented():
    tables = MattermostConnection | SlackConnection | DriveConnection
    found = {*keys(Settings), *keys(tables, ("connections",))}
    assert {("connections", "token_env"), ("erp", "tools", "statement")} < found
    undocumented = [
        path
        for path in found
        if not re.search(
            rf"`\[*(\w+\.)*{path[-1]}\b",
            page(PAGE_OF_TABLE.get(path[0], "configuration") if path[1:] else "configuration"),
        )
    ]
    assert undocumented == []


def test_every_tool_argument_is_documented():
    names = SearchArguments.model_fields | ReadArguments.model_fields | CountArguments.model_fields
    assert [name for name in names if f"`{name}`" not in page("api")] == []


def test_the_readme_lists_every_page_and_package():
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    packages = [path.parent.name for path in CHECKOUT.glob("src/backscroll/*/__init__.py")]
    wanted = [f"(docs/{path.name})" for path in CHECKOUT.glob("docs/*.md")]
    assert [name for name in wanted + [f"`{one}`" for one in packages] if name not in readme] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_toml_examples_parse(path):
    text = path.read_text(encoding="utf-8")
    for example in re.findall(r"^```toml\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        tomllib.loads(example)
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in slugs, f"{target}#{anchor}"
