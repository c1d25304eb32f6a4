"""The files in config/, as far as they can be checked without a Docker engine."""

import json
import re
import shlex
import subprocess
import tomllib

import pytest
import typer.main
from ruamel.yaml import YAML

from backscroll import config
from backscroll.cli.app import app
from backscroll.cli.serve import DEFAULT_PORT
from backscroll.config.settings import Postgres, Reranker, Service
from backscroll.scheduler import Schedule
from backscroll.setup.template import RECOMMENDED_EXCLUDE
from tests.support.deployment import DATABASE_VARIABLE, POSTGRES_LINE
from tests.support.postgres import PASSWORD, shared_cluster
from tests.support.shared import CHECKOUT

EXAMPLE = (CHECKOUT / "config/backscroll.example.toml").read_text("utf-8")
DOCKERFILE = (CHECKOUT / "config/Dockerfile").read_text("utf-8")
COMPOSE = YAML(typ="safe").load(CHECKOUT / "config/compose.yaml")


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def parse(arguments):
    """Raises unless this is a command with its own options. Nothing is run."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command.make_context("backscroll", arguments).params


def test_the_example_loads_and_has_every_key(deploy):
    uncommented = re.sub(
        r"^# (url =|subject =|\[postgres|url_env =)", r"\1", EXAMPLE, flags=re.MULTILINE
    )
    settings, values = deploy(uncommented).settings, tomllib.loads(uncommented)
    tables = {
        config.Settings: values,
        config.Embedding: values["embedding"],
        Reranker: values["reranker"],
        config.Files: values["files"],
        Service: values["service"],
        Postgres: values["postgres"],
        config.MattermostConnection: values["connections"]["mattermost"],
        config.SlackConnection: values["connections"]["slack"],
        config.DriveConnection: values["connections"]["drive"],
        config.Department: values["departments"]["sales"],
    }
    assert [key for model in tables for key in model.model_fields if key not in tables[model]] == []
    assert settings.exclude == [pattern for row in RECOMMENDED_EXCLUDE for pattern in row]
    for expression in re.findall(r'schedule = "(.*?)"', EXAMPLE):
        Schedule(expression, settings.zone)


def test_env_example_has_the_examples_variables_and_no_value():
    lines = re.findall(r"^\w+=.*", (CHECKOUT / "config/env.example").read_text(), re.MULTILINE)
    assert set(lines) == {f"{name}=" for name in re.findall(r'_env = "(\w+)"', EXAMPLE)}


def test_the_image_is_not_root_and_is_built_from_no_secret():
    assert int(instruction("USER").partition(":")[0]) > 0
    assert json.loads(instruction("ENTRYPOINT")) == ["backscroll"]
    assert parse(json.loads(instruction("CMD")))["host"] == "0.0.0.0"
    rules = [
        line for line in (CHECKOUT / ".dockerignore").read_text().splitlines() if line[0] != "#"
    ]
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    copied = {path for line in copies for path in line.split()}
    assert rules[0] == "*" and {rule[1:] for rule in rules if rule[0] == "!"} == copied
    assert all((CHECKOUT / path).exists() for path in copied)


def test_compose_keeps_the_index_and_secrets_from_hermes():
    services, folder = COMPOSE["services"], instruction("WORKDIR")
    own = [f"./site:{folder}", f"index:{folder}/{config.Settings.model_fields['data_dir'].default}"]
    assert services["backscroll"]["volumes"] == own and "index" in COMPOSE["volumes"]
    assert services["setup"]["volumes"][:2] == own and services["setup"]["profiles"]
    assert services["backscroll"]["ports"] == [f"127.0.0.1:{DEFAULT_PORT}:{DEFAULT_PORT}"]
    for name in ("hermes", "hermes-dev"):
        [mount] = services[name]["volumes"]
        assert mount.startswith("${HERMES_") and mount.endswith(":/opt/data")
    parse(services["setup"]["command"])


def test_the_postgres_profile_adds_a_replica_and_a_database_that_is_not_published():
    services = COMPOSE["services"]
    assert {name for name, one in services.items() if "profiles" not in one} == {
        "backscroll",
        "hermes",
    }
    first, second, database = (services[one] for one in ("backscroll", "backscroll-2", "postgres"))
    assert second["profiles"] == database["profiles"] == ["postgres"]
    assert {key for key in {*first, *second} if first.get(key) != second.get(key)} == {
        "profiles",
        "networks",
        "ports",
    }
    assert second["networks"] == {name: {"aliases": ["backscroll"]} for name in first["networks"]}
    assert all(port.startswith("127.0.0.1:") for port in second["ports"])
    assert not {"ports", "networks"} & database.keys()  # so no bot with a terminal reaches it
    assert all(value == f"${{{name}:-}}" for name, value in database["environment"].items())
    assert "postgres" in re.search(r'"\.\[(.*)\]"', DOCKERFILE)[1].split(",")


def test_the_databases_script_makes_a_role_that_can_sync(deploy):
    cluster, service = shared_cluster(), COMPOSE["services"]["postgres"]
    script = CHECKOUT / "config" / service["volumes"][1].partition(":")[0]
    passwords = dict.fromkeys(service["environment"], "fake-compose-password")
    psql = [cluster.programs / "psql", "-h", "127.0.0.1", "-p", str(cluster.port), "-U", "postgres"]
    subprocess.run(
        [*psql, "--quiet", "--set", "ON_ERROR_STOP=1", "--file", script],
        env=passwords | {"PGPASSWORD": PASSWORD},
        check=True,
    )
    url = f"postgresql://backscroll:fake-compose-password@127.0.0.1:{cluster.port}/backscroll"
    site = deploy(
        f'{POSTGRES_LINE}[departments.dev]\nsources = ["folder:notes"]', {DATABASE_VARIABLE: url}
    )
    (site.root / "notes").mkdir()
    (site.root / "notes/map.txt").write_text("harbour map")
    assert site.sync().ok and site.found("harbour", "dev")
    assert cluster.run("SELECT rolsuper FROM pg_roles WHERE rolname = 'backscroll'") == [(False,)]


def test_compose_defaults_to_the_hermes_release_that_is_tested():
    tags = {"0.19.0": "v2026.7.20"}  # images are tagged by the release's date
    pinned = re.search(r"hermes-agent==(\S+)", (CHECKOUT / "requirements/hermes.txt").read_text())
    assert COMPOSE["services"]["hermes"]["image"].endswith(f":-{tags[pinned[1]]}}}")


@pytest.mark.parametrize(
    "page", ["config/crontab.example", "docs/docker.md", "docs/quickstart.ko.md", "docs/setup.md"]
)
def test_the_commands_shown_exist(page):
    text = re.sub(r"(?m)^ +", "", (CHECKOUT / page).read_text("utf-8").replace("\\\n", " "))
    start = (
        r"^(?:|.*\* |docker compose exec backscroll )backscroll |^docker compose run --rm setup "
    )
    commands = re.findall(rf"(?:{start})([^>\n]+)", text, re.MULTILINE)
    assert commands
    for command in commands:
        parse(shlex.split(command, comments=True))
