"""`source add`, `source remove`, and what `doctor` says is left to add."""

import unicodedata

import pytest

from backscroll.errors import BackscrollError, UsageError
from backscroll.setup.draft import Draft
from backscroll.setup.source_checks import check_sources
from backscroll.setup.source_editing import add_source, remove_source

DEV, SALES, SQUARE = (f"mattermost:acme/{name}" for name in ("dev", "sales", "town-square"))
TABLES = f"""# 우리 설정
[departments."영업"]  # ours
sources = [
    # the main one
    "{SALES}",  # 영업팀
]

# About the other department.
[departments.other]
"""


@pytest.fixture
def site(empty, chat):
    empty.configure(chat.connection() + TABLES, chat.env)
    return empty


def edit(site, change, written, department="영업"):
    draft = Draft(site.config)
    said = change(draft, department, written)
    draft.save()
    return " ".join(said)


def test_the_commands_add_and_remove_and_say_what_becomes_of_the_data(site, chat):
    post = chat.post("acme/town-square", "alpaca")
    assert site.cli("source", "add", "-d", "영업", "Town Square").returncode == 0
    assert site.sync().ok and site.found("alpaca", "영업") == [post]
    removed = site.cli("source", "remove", "-d", "영업", "town-square")
    assert f"forget --source {SQUARE}" in removed.stdout
    assert not site.found("alpaca", "영업") and site.holding("alpaca")
    edit(site, add_source, SQUARE, "other")
    assert site.sync().ok and site.found("alpaca", "other") == [post]


@pytest.mark.parametrize(
    ("encoding", "newline", "form"),
    [
        ("utf-8", "\n", "NFD"),
        ("utf-8-sig", "\r\n", "NFC"),
        ("cp949", "\r\n", "NFC"),
        ("utf-16", "\n", "NFC"),
    ],
)
def test_only_the_entry_changes_however_the_file_was_saved(site, encoding, newline, form):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    text = unicodedata.normalize(form, site.config.read_text("utf-8"))
    site.config.write_bytes(saved(text))
    edit(site, add_source, SQUARE)
    added = text.replace("\n]\n", f'\n    "{SQUARE}", # Town Square\n]\n')
    assert site.config.read_bytes() == saved(added)
    assert "Nothing of it is stored" in edit(site, remove_source, SQUARE)
    assert site.config.read_bytes() == saved(text)
    edit(site, add_source, "acme/dev")
    restricted = f'\n]\nrestricted = [\n    "{DEV}", # 개발팀\n]\n'
    assert site.config.read_bytes() == saved(text.replace("\n]\n", restricted))


@pytest.mark.parametrize(
    "tables",
    ["[departments]\nx = {sources = []}\n", "[departments]\nx.reads = []\n", "[departments.x]"],
)
def test_any_form_of_table_can_be_edited(site, chat, tables):
    site.configure(chat.connection() + tables, chat.env)
    for source in (SALES, DEV, f"folder:{site.root}"):
        edit(site, add_source, source, "x")
    edit(site, remove_source, SALES, "x")
    table = site.settings.departments["x"]
    assert (table.sources, table.restricted) == (["folder:."], [DEV])


@pytest.mark.parametrize(
    ("change", "written", "department", "reason"),
    [
        (add_source, "영업팀", "other", "belongs to 영업"),
        (add_source, "acme/nowhere", "other", "nowhere"),
        (add_source, "typo:acme/dev", "other", "no connection"),
        (add_source, "folder:nowhere", "other", "not a folder"),
        (add_source, DEV, "nobody", "no department"),
        (remove_source, SQUARE, "영업", SALES),
    ],
)
def test_a_mistake_changes_nothing(site, change, written, department, reason):
    before = site.config.read_bytes()
    with pytest.raises(BackscrollError, match=reason):
        edit(site, change, written, department)
    assert "already" in edit(site, add_source, "영업팀")
    assert site.config.read_bytes() == before


def test_removing_never_lets_a_pattern_open_a_restricted_channel(site, chat):
    table = f'sources = ["mattermost:acme/*", "{SALES}"]\nrestricted = ["{SQUARE}"]\n'
    site.configure(f"{chat.connection()}[departments.x]\n{table}", chat.env)
    assert site.sync().ok
    with pytest.raises(UsageError, match="would open"):
        edit(site, remove_source, SQUARE, "x")
    assert "stays indexed" in edit(site, remove_source, SALES, "x")
    with pytest.raises(UsageError, match="by the pattern"):
        edit(site, remove_source, SALES, "x")


def test_doctor_names_joined_channels_that_nobody_indexes(site, chat):
    chat.add_channel("acme/lobby", joined=False)

    def unindexed():
        found = check_sources(site.settings)
        return [one.message.split(". ")[0] for one in found if "nobody indexes" in one.subject]

    assert unindexed() == [f"{DEV}, {SQUARE}"]
    edit(site, add_source, "acme/t*", "other")
    assert unindexed() == [DEV]
    edit(site, add_source, DEV)
    assert unindexed() == []
