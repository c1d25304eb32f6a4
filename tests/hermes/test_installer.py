import ast
import fcntl
import json
import os
import shutil
import stat
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from backscroll.config import load_settings
from backscroll.errors import UsageError
from backscroll.hermes import installer
from backscroll.hermes.checks import check_plugin
from backscroll.hermes.plugin.files import read_state
from backscroll.hermes.plugin.presence import announce
from backscroll.hermes.profiles import exposures, read_profiles
from backscroll.hermes.yaml_text import parse
from tests.support.hermes import hermes_program, snapshot

DEPARTMENTS = """
[departments.sales]
token_env = "SALES"
[departments.dev]
token_env = "DEV"
[departments.finance]
token_env = "FINANCE"
restricted = ["mattermost:acme/payroll"]
[departments.company]
"""
TOKENS = {name: f"fake-{name}-token" for name in ("sales", "dev", "finance")}
CONFIG = """\
# 영업팀 봇
model:
    api_key: fake-model-key   # rotate yearly
plugins:
    enabled:
        - weather  # for the site visits

# What it remembers
memory:
    provider: holographic
    memory_enabled: true
display: {tool_progress: off}
"""
ENV = """\
# chat
export MATTERMOST_URL="https://chat.example.com"
MATTERMOST_TOKEN=fake-bot-token # the bot's
MATTERMOST_ALLOWED_CHANNELS='one, two'
"""


class Home:
    def __init__(self, folder):
        (folder / "backscroll.toml").write_text(DEPARTMENTS)
        self.set_tokens = lambda **changed: (folder / ".env").write_text(
            "".join(f"{name.upper()}='{token}'\n" for name, token in (TOKENS | changed).items())
        )
        self.set_tokens()
        self.path = folder / "hermes"
        for name in ("", *(f"profiles/{name}" for name in TOKENS)):
            (self.path / name).mkdir(parents=True)
            (self.path / name / "config.yaml").write_text(CONFIG)
            (self.path / name / ".env").write_text(ENV)
            (self.path / name / "SOUL.md").write_text("Be kind.\n")
        self.sales = self.path / "profiles" / "sales"

    def install(self, profile="sales", **options):
        settings = load_settings(self.path.parent / "backscroll.toml")
        defaults = {"home": self.path, "department": profile, "url": "http://backscroll:8750/"}
        return installer.install(settings, profile=profile, **defaults | options)

    def uninstall(self, **options):
        return installer.uninstall(home=self.path, profile="sales", **options)

    def config(self):
        return parse((self.sales / "config.yaml").read_text(), self.sales)

    def profile(self, name):
        return next(profile for profile in read_profiles(self.path) if profile.name == name)

    def findings(self, status):
        settings = load_settings(self.path.parent / "backscroll.toml")
        results = check_plugin(settings, self.path, self.profile("sales"))
        return "\n".join(message for kind, message in results if kind == status)

    def edit(self, file, old, new):
        file.write_text(file.read_text().replace(old, new))

    def exposed(self):
        return {each.reader: each.holders for each in exposures(read_profiles(self.path))}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_install_keeps_the_operators_lines_and_touches_one_profile(home):
    before = snapshot(home.path)
    outcome = home.install()
    after = snapshot(home.path)
    changed = {path for path in after if after[path] != before.get(path)}
    assert all(path.startswith("profiles/sales/") for path in changed)
    assert changed & before.keys() == {"profiles/sales/config.yaml", "profiles/sales/.env"}
    assert (home.sales / "config.yaml").read_text() == (
        CONFIG.replace("visits\n", "visits\n        - backscroll\n")
        + 'tools:\n  tool_search:\n    enabled: "off"\n'
    )
    assert snapshot(outcome.backup) == {"config.yaml": CONFIG.encode(), ".env": ENV.encode()}
    assert [path for path in after if b"fake-sales-token" in after[path]] == ["profiles/sales/.env"]
    for file in (home.sales / ".env", *outcome.backup.iterdir()):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("options", [{}, {"lockdown": True, "keep": ["memory"]}])
def test_a_second_install_changes_nothing(home, options):
    home.install(**options)
    before = snapshot(home.path)
    assert home.install(**options).changes == []
    assert snapshot(home.path) == before


def test_a_dry_run_tells_the_same_and_writes_nothing(home):
    before = snapshot(home.path)
    dry = home.install(lockdown=True, dry_run=True)
    assert snapshot(home.path) == before
    assert "config.yaml: memory.memory_enabled: true -> false" in dry.changes
    assert "fake-" not in repr(dry)
    real = home.install(lockdown=True)
    assert (dry.changes, dry.warnings) == (real.changes, real.warnings)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_uninstall_restores_the_bytes(home, newline):
    for name, text in (("config.yaml", CONFIG), (".env", ENV)):
        (home.sales / name).write_bytes(("\ufeff" + text.replace("\n", newline)).encode())
    before = snapshot(home.sales)
    home.install()
    home.install(lockdown=True, keep=["terminal"])
    home.install(lockdown=True)
    installed = snapshot(home.sales)
    assert home.uninstall(dry_run=True).changes
    assert snapshot(home.sales) == installed
    home.uninstall()
    assert snapshot(home.sales, without=["backscroll"]) == before
    assert [path.name for path in (home.sales / "backscroll").iterdir()] == ["backups"]
    assert not any(b"fake-sales-token" in data for data in snapshot(home.sales).values())
    assert home.uninstall().changes == []


def test_uninstall_leaves_what_the_operator_changed_since(home):
    home.install(lockdown=True)
    file = home.sales / "config.yaml"
    text = file.read_text().replace("[nobody]", "[mina]")
    file.write_text(text.replace("- backscroll\n", "- backscroll\n        - clock\n"))
    home.install()
    home.uninstall()
    assert home.config()["plugins"]["enabled"] == ["weather", "clock"]
    assert home.config()["mattermost"] == {
        "allow_admin_from": ["mina"],
        "group_allow_admin_from": ["mina"],
    }


def test_a_new_token_keeps_the_lockdown_until_it_is_lifted(home):
    home.install(lockdown=True, keep=["memory", "skills"])
    home.set_tokens(sales="fake#new$token")
    assert home.install().changes == [".env: replace BACKSCROLL_TOKEN"]
    assert home.profile("sales").backscroll_token == "fake#new$token"
    toolsets = home.config()["platform_toolsets"]["mattermost"]
    assert toolsets == ["backscroll", "no_mcp", "memory", "skills"]
    assert home.config()["memory"] == {"provider": "holographic", "memory_enabled": True}
    home.install(lockdown=False)
    assert set(home.config()) == {"model", "plugins", "memory", "display", "tools"}


def test_a_cloned_profile_loses_every_copy_of_the_token_that_it_inherited(home):
    home.install("finance", lockdown=True)
    home.install("finance", lockdown=True, keep=["memory"])
    shutil.rmtree(home.sales)
    shutil.copytree(home.path / "profiles" / "finance", home.sales)
    assert home.profile("sales").department is None
    assert home.exposed()["sales"] == ("finance",)
    home.install()
    assert not any(b"fake-finance-token" in data for data in snapshot(home.sales).values())
    assert "sales" not in home.exposed()


def test_lockdown_covers_each_platform_and_hides_no_nested_table(home):
    (home.sales / ".env").write_text("SLACK_BOT_TOKEN=fake")
    (home.sales / "config.yaml").write_text(
        "platforms:\n  mattermost:\n    allowed_channels: [one]\n    allow_admin_from: [mina]\n"
        "plugins:\n  disabled: [backscroll]\n"
    )
    home.install(lockdown=True)
    config = home.config()
    assert "mattermost" not in config
    assert config["platforms"]["mattermost"]["allow_admin_from"] == ["mina"]
    assert config["platform_toolsets"]["slack"] == ["backscroll", "no_mcp"]
    assert config["plugins"] == {"disabled": [], "enabled": ["backscroll"]}
    assert home.profile("sales").allowed_channels == ("one",)


def test_a_profile_without_files_is_installed(home):
    shutil.rmtree(home.sales)
    home.sales.mkdir()
    assert home.install(lockdown=True).backup is None
    assert home.profile("sales").reach == ()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write for another user")
def test_root_leaves_everything_to_the_profiles_owner(home):
    for path in (home.sales, *home.sales.iterdir()):
        os.chown(path, 10000, 10001)
    home.install(lockdown=True)
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in home.sales.rglob("*")}
    assert owners == {(10000, 10001)}


def test_the_installed_plugin_imports_only_the_standard_library_and_hermes(home):
    home.install()
    imported = set()
    for file in (home.sales / installer.PLUGIN_FOLDER).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"hermes_constants", "gateway"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "default", "department": "sales"}, "default profile is left alone"),
        ({"profile": "..", "department": "sales"}, "no profile `..`; choose one of dev, finance"),
        ({"department": "sails"}, "no department `sails`"),
        ({"department": "company"}, "has no token"),
        ({"url": "backscroll:8750"}, "whole address"),
        ({"url": "http://backscroll:port"}, "--url"),
        ({"url": "http://backscroll/?a=1"}, "only the service's address"),
        ({"mounted_at": Path("data")}, "whole path"),
        ({"keep": ["memory"]}, "add --lockdown"),
        ({"keep": ["browser"], "lockdown": True}, "choose from memory, terminal, skills"),
    ],
)
def test_a_wrong_call_is_refused_and_writes_nothing(home, options, message):
    before = snapshot(home.path)
    with pytest.raises(UsageError, match=message):
        home.install(**options)
    assert snapshot(home.path) == before


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"model: [", "invalid YAML"),
        (b"plugins: weather", "`plugins` in config.yaml is not a table"),
        ("model: {}".encode("utf-16"), "save it as UTF-8"),
        ("# 영업\nmodel: {}".encode("cp949"), "save it as UTF-8"),
    ],
)
def test_a_broken_config_is_refused_and_left(home, data, message):
    (home.sales / "config.yaml").write_bytes(data)
    before = snapshot(home.path)
    with pytest.raises(UsageError, match=message):
        home.install()
    assert snapshot(home.path) == before


def test_the_wrong_folder_is_named(home):
    with pytest.raises(UsageError, match="is one profile"):
        home.install(home=home.sales)
    with pytest.raises(UsageError, match="not a Hermes home"):
        home.install(home=home.path / "absent")


@pytest.mark.parametrize("shared", [".env", "config.yaml", "plugins", ""])
def test_nothing_is_written_through_a_link_to_another_profile(home, shared):
    (home.path / "plugins").mkdir()
    link = home.sales / shared
    shutil.rmtree(link) if link.is_dir() else link.unlink(missing_ok=True)
    link.symlink_to(home.path / shared)
    before = snapshot(home.path)
    with pytest.raises(UsageError, match="link"):
        home.install()
    assert snapshot(home.path) == before


def test_a_profiles_settings_are_read_and_its_secrets_never_shown(home):
    home.install()
    sales = home.profile("sales")
    assert (sales.mattermost_url, sales.mattermost_token, sales.allowed_channels) == (
        "https://chat.example.com",
        "fake-bot-token",
        ("one", "two"),
    )
    assert (sales.backscroll_url, sales.department) == ("http://backscroll:8750", "sales")
    assert "fake-" not in repr(sales)


def test_install_says_which_bot_can_reach_whose_token(home):
    home.install("finance", lockdown=True)
    home.install("sales", lockdown=True, keep=["memory", "skills"])
    outcome = home.install("dev", lockdown=True, keep=["terminal"])
    assert home.exposed() == {"default": ("dev", "finance", "sales"), "dev": ("finance", "sales")}
    assert any(
        warning.startswith("The dev bot can read the Backscroll token of finance, sales through")
        and "terminal" in warning
        and "a container of its own" in warning
        for warning in outcome.warnings
    )


def test_a_broken_neighbour_is_reported_and_counts_as_open(home):
    home.install("dev", lockdown=True)
    (home.path / "profiles" / "dev" / "config.yaml").write_text("model: [")
    assert any("invalid YAML" in warning for warning in home.install().warnings)
    assert home.exposed()["dev"] == ("sales",)
    assert "dev" in home.exposed()["sales"]


def test_what_could_carry_restricted_text_away_is_named(home):
    def mentions(**options):
        return [line for line in home.install(**options).warnings if "estricted" in line]

    assert not mentions()
    assert "not safe" in mentions(department="finance")[0]
    assert not mentions(department="finance", lockdown=True, keep=["memory"])
    file = home.sales / "config.yaml"
    file.write_text(file.read_text().replace("holographic", "honcho"))
    assert "honcho" in mentions(department="finance")[0]


def test_the_commands_say_what_to_do_next_and_print_no_secret(home, deploy):
    site = deploy(DEPARTMENTS, env={name.upper(): token for name, token in TOKENS.items()})
    where = ["--home", home.path, "--profile", "sales"]
    install = ["hermes", "install", *where, "-d", "sales", "--url", "http://backscroll:8750"]
    dry = site.cli(*install, "--lockdown", "--keep", "memory,skills", "--dry-run")
    assert '["backscroll", "no_mcp", "memory", "skills"]' in dry.stdout
    assert home.profile("sales").backscroll_token is None
    done = site.cli(*install)
    assert dry.stderr.count("MEMORY IS OFF") == 0
    assert "MEMORY IS OFF" in site.cli(*install, "--lockdown", "--dry-run").stderr.splitlines()[-1]
    assert "hermes -p sales gateway restart" in done.stdout
    assert "`hermes gateway restart` for the whole gateway" in done.stdout
    assert "SOUL.md" in done.stdout
    assert "The dev bot can read the Backscroll token of sales" in done.stderr
    assert "fake-" not in dry.stdout + dry.stderr + done.stdout + done.stderr
    removed = site.cli("hermes", "uninstall", *where, "--json")
    assert ".env: remove BACKSCROLL_TOKEN" in json.loads(removed.stdout)["changes"]


@contextmanager
def gateway_in(folder):
    """This process as a running gateway. `test_gateway.py` checks this against the real one."""
    with (folder / "gateway.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(json.dumps({"pid": os.getpid()}), file=lock, flush=True)
        yield


def test_lockdown_covers_cron_and_a_profile_whose_jobs_are_open_is_reported(home):
    home.install("finance")
    home.install(lockdown=True, keep=["skills"])
    (home.sales / "cron").mkdir()
    (home.sales / "cron" / "jobs.json").write_text("{}")
    assert home.config()["platform_toolsets"]["cron"] == ["backscroll", "no_mcp", "skills"]
    assert home.profile("sales").reach == ()
    home.edit(home.sales / "config.yaml", "  cron:", "  other:")
    assert home.profile("sales").reach == ("its cron jobs",)
    assert "platform_toolsets.cron" in home.findings("warning")


def test_the_working_folder_is_written_out_as_hermes_sees_it(home):
    home.install(lockdown=True)
    assert Path(home.config()["terminal"]["cwd"]).samefile(home.sales / "backscroll" / "empty")
    home.install(mounted_at=Path("/opt/data"))
    home.install()
    assert home.config()["terminal"]["cwd"] == "/opt/data/profiles/sales/backscroll/empty"
    announce(home.sales)
    with gateway_in(home.sales):
        assert f"--mounted-at {home.path}" in home.findings("warning")


def test_recall_stays_as_last_installed(home):
    def recalls(**options):
        warned = any("Recall is on" in line for line in home.install(**options).warnings)
        assert warned == read_state(home.sales)["recall"]
        return warned

    assert [recalls(), recalls(recall=True), recalls(), recalls(recall=False)] == [0, 1, 1, 0]


def test_a_lockdown_outlives_its_record(home):
    home.install(lockdown=True)
    (home.sales / "backscroll" / "state.json").write_text("{")
    home.install()
    assert home.profile("sales").locked_down


@pytest.mark.parametrize("damage", [None, b"", b"# an older release\n", b"\xff\x00"])
@pytest.mark.parametrize("file", ["plugins/backscroll/guards.py", "backscroll/tools.json"])
def test_doctor_finds_a_stale_or_damaged_plugin_and_install_mends_it(home, file, damage):
    home.install()
    (home.sales / file).unlink()
    if damage is not None:
        (home.sales / file).write_bytes(damage)
    assert f"stale or damaged ({Path(file).name})" in home.findings("failed")
    home.install()
    assert not home.findings("failed")


def test_doctor_finds_a_disabled_plugin(home):
    home.install()
    home.edit(home.sales / "config.yaml", "- backscroll", "- clock")
    assert "not enabled" in home.findings("failed")


def test_doctor_tells_whether_the_gateway_has_loaded_the_plugin(home):
    home.install()
    with gateway_in(home.sales):
        assert "has not loaded" in home.findings("failed")
        announce(home.sales)
        assert "loaded" in home.findings("ok") and not home.findings("failed")
        home.install(lockdown=True)
        assert "earlier settings" in home.findings("failed")
    assert "No running gateway" in home.findings("warning")  # although its files are left


def test_a_shared_gateway_needs_the_default_profiles_thread_setting(home):
    setting = "thread_sessions_per_user: true"
    assert any(setting in line for line in home.install(lockdown=True).warnings)
    assert setting in home.findings("warning")
    with gateway_in(home.path):
        assert not home.findings("failed")
        (home.path / "gateway_state.json").write_text('{"served_profiles": ["sales"]}')
        assert setting in home.findings("failed") and "has not loaded" in home.findings("failed")
        announce(home.sales)
        (home.path / "config.yaml").write_text(setting)
        assert not home.findings("failed")
    assert not any(setting in line for line in home.install().warnings)


def test_under_person_access_a_shared_conversation_is_said_to_leak(home):
    leak = "one person can be shown to another"
    assert leak not in str(home.install().warnings) + home.findings("failed")
    toml = home.path.parent / "backscroll.toml"
    home.edit(toml, 'token_env = "SALES"', 'token_env = "SALES"\naccess = "person"')
    warnings = str(home.install().warnings)
    assert leak in warnings and "claim to be anyone" in warnings and "default profile" in warnings
    assert leak in home.findings("failed")
    warnings = str(home.install(lockdown=True).warnings)
    assert leak not in warnings + home.findings("failed")
    assert "claim to be anyone" not in warnings


def test_host_isolation_is_reported_and_left(home):
    home.edit(home.sales / "config.yaml", "plugins:\n", "plugins:\n    isolation: host\n")
    assert any("isolation: host" in line for line in home.install().warnings)
    assert "isolation: host" in home.findings("warning")
    home.install(lockdown=True)
    assert "isolation: host" in home.findings("failed")


def test_switching_off_memory_is_the_last_word_with_or_without_a_provider(home):
    assert "holographic" in home.install(lockdown=True).warnings[-1]
    assert "MEMORY IS OFF" in home.findings("warning")
    (home.sales / "config.yaml").write_text("")
    assert "--keep memory" in home.install().warnings[-1]
    assert "MEMORY" not in str(home.install(keep=["memory"]).warnings)


def test_the_gateway_tests_can_be_pointed_at_another_hermes(monkeypatch):
    monkeypatch.setenv("BACKSCROLL_TEST_HERMES", sys.executable)
    assert hermes_program() == Path(sys.executable)
