"""Taking access away while the configuration does not load."""

from contextlib import closing

import pytest

from backscroll.scope.access import Caller
from backscroll.service.registry import Refusal, Registry
from tests.support.erp import lookup_toml

TOML = """timezone = "Asia/Seoul"
[departments.dev]
token_env = "DEV_TOKEN"
sources = [
    "slack:dev",  # the team's own
    "slack:#proj-*",
]
[departments.sales]
token_env = "SALES_TOKEN"
sources = ["folder:deals", "mattermost:acme/sales"]
reads = ["dev"]
[departments.finance]
token_env = "FINANCE_TOKEN"
sources = ["mattermost:acme/finance", "mattermost:acme/board"]
"""
ENV = {"DEV_TOKEN": "dev-1", "SALES_TOKEN": "sales-1", "FINANCE_TOKEN": "finance-1"}
EVERYONE = {"dev", "sales", "finance"}
TYPOS = ["\n[oops", "\ncolour = 'red'", "\noops", "\n[servce]\naudit_days = 1"]


@pytest.fixture
def site(deploy):
    return deploy(TOML, env=ENV)


@pytest.fixture
def registry(site):
    with closing(Registry(site.config)) as registry:
        yield registry


def closed(registry):
    names = set()
    for name in EVERYONE:
        try:
            result = registry.call(Caller(name), "rag_search", {"after": "2026-01-01"})
        except Refusal as refusal:
            assert refusal.status == 503 and "closed until" in str(refusal)
            names.add(name)
        else:
            assert "has an error" in result["warnings"][-1]
    return names


def holders(registry, *tokens):
    return [registry.department(token) for token in tokens]


@pytest.mark.parametrize("typo", TYPOS)
def test_tokens_follow_the_env_file_past_a_typo(site, registry, typo):
    site.configure(TOML + typo)
    assert closed(registry) == set()
    site.configure(TOML + typo, {"DEV_TOKEN": "dev-2", "FINANCE_TOKEN": "finance-1"})
    tokens = holders(registry, "dev-1", "dev-2", "sales-1", "finance-1")
    assert tokens == [None, "dev", None, "finance"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('    "slack:dev",', '#   "slack:dev",', {"dev", "sales"}),
        ('"folder:deals", ', "", {"sales"}),
        ('reads = ["dev"]', "", {"sales"}),
        ('token_env = "FINANCE_TOKEN"', "", {"finance"}),
        ('", "mattermost:acme/board"]', '"]\nrestricted = ["mattermost:acme/board"]', {"finance"}),
        ('board"]', 'board"]\nrestrictd = ["mattermost:acme/board', {"finance"}),
        ('board"]', 'board"]\nrestricted ["mattermost:acme/board"]', {"finance"}),
        ('board"]', 'board"]\nprivate = [“mattermost:acme/board”]', {"finance"}),
        ('board"]', 'board"]\n[finance]\nrestricted = ["mattermost:acme/board"]', EVERYONE),
        ('board"]', 'board", "slack:proj-audit"]', {"dev", "sales"}),
        ('["dev"]', '["dev"]\nrestricted = ["mattermost:acme/board"]', {"sales", "finance"}),
        ("[departments.finance]", "", {"finance"}),
        ('board"]', 'board", "folder:ledgers]', set()),
        ("reads =", "raeds =", set()),
        ("[departments.sales]", "[departmnts.sales", set()),
        ("Asia/Seoul", "Asia/Soul", set()),
    ],
)
def test_an_edit_that_may_revoke_closes_until_corrected(site, registry, old, new, expected):
    assert TOML.count(old) == 1
    site.configure(TOML.replace(old, new) + TYPOS[0])
    assert closed(registry) == expected
    site.configure(TOML + TYPOS[0])
    assert closed(registry) == set()


def test_inline_tables_are_compared_whole(deploy):
    toml = """[departments]
        dev = { sources = ["slack:a", "slack:b"] }
        sales = { sources = ["slack:c"] }
        finance.sources = ["slack:d", "slack:e"]"""
    site = deploy(toml)
    with closing(Registry(site.config)) as registry:
        edited = toml.replace('a", "slack:b"', 'a"], restricted = ["slack:b"')
        site.configure(edited.replace(', "slack:e"', "") + TYPOS[0])
        assert closed(registry) == {"dev", "finance"}


@pytest.mark.parametrize("content", [None, b"", b"\xff\xff\xff", b'timezone = "Asia/Seoul"'])
def test_a_lost_configuration_closes_every_department(site, registry, content):
    site.config.unlink()
    if content is not None:
        site.config.write_bytes(content)
    assert closed(registry) == EVERYONE


@pytest.mark.parametrize("typo", ["", TYPOS[0]])
@pytest.mark.parametrize("content", [None, b"\xff\xff\xff"])
def test_a_lost_env_file_ends_its_tokens(site, registry, typo, content):
    site.configure(TOML + typo)
    (site.root / ".env").unlink()
    if content:
        (site.root / ".env").write_bytes(content)
    assert holders(registry, *ENV.values()) == [None] * 3
    site.configure(TOML, ENV)
    assert holders(registry, *ENV.values()) == ["dev", "sales", "finance"]


def test_a_shared_token_opens_neither_department(site, registry):
    site.configure(TOML, ENV | {"DEV_TOKEN": "sales-1"})
    assert holders(registry, *ENV.values()) == [None, None, "finance"]


def test_erp_tools_go_only_if_their_tables_changed(site, registry):
    toml = TOML + lookup_toml("http", "http://127.0.0.1:1", "", '["name", "salary"]', "")
    for text, tools in [(toml, 4), (toml + "\n[oops", 4), (toml.replace(', "salary"]', ""), 3)]:
        site.configure(text)
        assert len(registry.tools("sales")) == tools


@pytest.mark.parametrize(
    "line",
    [
        'access = "person"',
        "access = person",
        'acess = "person"',
        'access "person"',
        "access: person",
        "Access person",
        'access = "persons',
    ],
)
def test_a_broken_switch_to_person_access_closes_the_department(site, registry, line):
    site.configure(TOML.replace("[departments.sales]", f"{line}\n[departments.sales]") + TYPOS[0])
    assert closed(registry) == {"dev", "sales"}
    site.configure(f"{TOML}[dev]\n{line}\n")
    assert closed(registry) == EVERYONE


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (', "old@example.com"', "", {"finance"}),
        ("emails =", 'accounts = ["mattermost:abc"]\nemails =', {"finance"}),
        ("[people.mina]", "[people.sora]", {"finance"}),
        ('"CHAT_TOKEN"', '"CHAT_TOKEN"\nmembers_only = true', {"finance"}),
        ('"CHAT_TOKEN"', '"CHAT_TOKEN"\nmembers_only true', {"finance"}),
        ('"CHAT_TOKEN"', '"CHAT_TOKEN"\nmember_only = yes', {"finance"}),
        ('"CHAT_TOKEN"', '"OTHER_TOKEN"', {"finance"}),
        ('"CHAT_TOKEN"', '"CHAT_TOKEN"\nretries = 1', set()),
        ("emails =", 'aliases = ["Min"]\nemails =', set()),
    ],
)
def test_a_broken_edit_of_who_is_who_closes_departments_under_person_access(
    deploy, old, new, expected
):
    toml = (
        f'{TOML}access = "person"\n[connections.mattermost]\nurl = "https://chat.example.com"\n'
        'token_env = "CHAT_TOKEN"\n[people.mina]\nemails = ["a@example.com", "old@example.com"]\n'
    )
    site = deploy(toml, ENV)
    with closing(Registry(site.config)) as registry:
        site.configure(toml.replace(old, new) + TYPOS[0])
        assert closed(registry) == expected
