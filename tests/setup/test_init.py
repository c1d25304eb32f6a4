import os
import stat

import pexpect
import pytest

from backscroll.errors import BackscrollError, UsageError
from backscroll.scope.exclusion import Exclusion
from backscroll.setup.draft import Draft
from backscroll.setup.starting import Wishes, follow_flags
from tests.support.deployment import COMMAND
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer
from tests.support.slack import TOKEN as SLACK_TOKEN
from tests.support.slack import SlackServer


def init(site, **flags):
    draft, wishes = Draft(site.config), Wishes(**flags)
    wishes.check(draft)
    follow_flags(draft, wishes)
    draft.save()
    return draft


def contents(site):
    return {file.name: file.read_bytes() for file in site.root.iterdir() if file.is_file()}


def layout(site):
    return {
        name: (one.restricted + one.sources, one.reads)
        for name, one in site.settings.departments.items()
    }


@pytest.fixture
def dev(empty, chat, monkeypatch):
    """A first department, after which the token is in `.env` alone."""
    with monkeypatch.context() as patch:
        patch.setenv("MATTERMOST_TOKEN", chat.token)
        init(empty, url=chat.url, department="dev", channels=["개발팀"])
    return empty


def test_flags_write_a_configuration_that_syncs(empty, chat, monkeypatch):
    post = chat.post("acme/dev", "배포 일정은 금요일입니다")
    monkeypatch.setenv("MATTERMOST_TOKEN", chat.token)
    listing = empty.cli("init", "--url", chat.url, "--list")
    assert "acme/dev" in listing.stdout and not contents(empty)

    flags = ["--url", chat.url, "--timezone", "Asia/Seoul", "--source", "mattermost:acme/dev"]
    result = empty.cli("init", "-d", "dev", *flags)
    monkeypatch.delenv("MATTERMOST_TOKEN")

    assert result.returncode == 0 and "`restricted`" in result.stderr
    assert empty.settings.departments["dev"].restricted == ["mattermost:acme/dev"]
    token = empty.settings.secret("BACKSCROLL_DEV_TOKEN")
    assert len(token) >= 32 and empty.settings.timezone == "Asia/Seoul"
    shown = result.stdout + empty.config.read_text("utf-8")
    assert token not in shown and chat.token not in shown
    assert stat.S_IMODE((empty.root / ".env").stat().st_mode) == 0o600
    assert empty.sync().ok and not empty.found("배포", "dev")
    assert empty.found("배포", "dev", channel=chat.channel("acme/dev").id) == [post]


def test_the_recommended_list_excludes_personnel_files_and_little_else(dev):
    settings = dev.settings
    excludes = Exclusion(settings.exclude, keys=True, exceptions=settings.exclude_except).excludes
    private = ["2026_급여대장.xlsx", "연봉계약/a.pdf", "Payroll Q3.csv", "Kim_Resume.pdf"]
    ordinary = ["신년 인사말.docx", "resume-after-crash.md", "견적서.xlsx", "code review.md"]
    private += ["연말정산 안내_홍길동.pdf", "연말정산_결과.xlsx", "급여일 안내/대장.xlsx"]
    ordinary += ["급여일 안내.md", "총무/2026 연말정산_안내.pdf", "연말정산가이드.hwp"]
    assert list(filter(excludes, private + ordinary)) == private


def test_a_second_run_appends_and_reuses_the_connection(dev):
    before = contents(dev)
    init(dev, department="영업", channels=["acme/sales"], reads=["dev"])
    init(dev, department="총무", channels=["acme/t*"])

    assert all(contents(dev)[name].startswith(data) for name, data in before.items())
    assert list(dev.settings.connections) == ["mattermost"]
    assert layout(dev)["영업"] == (["mattermost:acme/sales"], ["dev"])
    assert layout(dev)["총무"] == (["mattermost:acme/t*"], [])
    tokens = {dev.settings.secret(one.token_env) for one in dev.settings.departments.values()}
    assert len(tokens) == 3


def test_an_address_with_a_trailing_slash_finds_its_connection(dev, chat):
    init(dev, url=f"{chat.url}/", department="sales", channels=["acme/sales"])
    assert list(dev.settings.connections) == ["mattermost"]
    assert layout(dev)["sales"] == (["mattermost:acme/sales"], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp949", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_keeps_its_bytes_however_it_was_saved(empty, encoding, newline):
    (empty.root / "문서").mkdir()
    saved = f"# 우리 회사{newline}[departments.dev]".encode(encoding)
    empty.config.write_bytes(saved)
    init(empty, department="영업", folders=[empty.root / "문서"])

    assert empty.config.read_bytes().startswith(saved)
    assert "\n" not in empty.config.read_bytes().decode(encoding).replace(newline, "")
    assert layout(empty)["영업"] == (["folder:문서"], [])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"department": "DEV", "channels": ["acme/sales"]}, "`DEV` already"),
        ({"department": "a b", "channels": ["acme/sales"]}, "letters, digits"),
        ({"department": "x", "channels": ["acme/dev"]}, "belongs to dev already"),
        ({"department": "x", "channels": ["acme/nope"]}, "no channel acme/nope"),
        ({"department": "x", "channels": ["acme/nope-*"]}, "no channel"),
        ({"department": "x", "channels": ["folder:/no/such/folder"]}, "not a folder"),
        ({"department": "x", "channels": ["acme/sales"], "reads": ["hr"]}, "no department `hr`"),
        ({"department": "x", "channels": ["acme/sales"], "timezone": "Asia/Baku"}, "exists"),
        ({"department": "x", "channels": ["a"], "token_env": "pasted-secret"}, "capitals"),
        ({"department": "x"}, "nothing to add"),
    ],
)
def test_a_refusal_changes_nothing(dev, flags, complaint):
    before = contents(dev)
    with pytest.raises(BackscrollError, match=complaint) as refusal:
        init(dev, **flags)
    assert contents(dev) == before and "pasted-secret" not in str(refusal.value)


def test_taking_a_channel_from_a_pattern_is_pointed_out(dev):
    assert not init(dev, department="company", channels=["acme/*"]).notes
    [note] = init(dev, department="sales", channels=["acme/sales"]).notes
    assert note.startswith("acme/sales leaves company")


def test_one_servers_token_is_not_sent_to_another(dev, monkeypatch):
    with MattermostServer(seed=1) as other:
        other.add_channel("beta/ops")
        flags = {"url": other.url, "department": "ops", "channels": ["beta/ops"]}
        with pytest.raises(UsageError, match="no token for this server"):
            init(dev, **flags)
        assert not other.requests
        monkeypatch.setenv("BETA_TOKEN", other.add_token("backscroll"))
        init(dev, token_env="BETA_TOKEN", **flags)
        assert layout(dev)["ops"][0] == ["mattermost-2:beta/ops"] and dev.sync().ok


def test_a_channels_title_cannot_add_to_the_configuration(dev, chat):
    chat.add_channel("acme/odd", 'x"]\nreads = ["dev"]\x7f')
    init(dev, department="odd", channels=["acme/odd"])
    assert layout(dev)["odd"] == (["mattermost:acme/odd"], [])


def test_slack_with_an_embedder(empty, monkeypatch):
    with SlackServer() as slack, EmbeddingServer(api_key="fake-key") as embedder:
        slack.add_channel("eng")
        slack.post("eng", "the release is on Friday")
        monkeypatch.setenv("SLACK_TOKEN", SLACK_TOKEN)
        monkeypatch.setenv("OPENAI_API_KEY", "fake-key")
        embedding = {"embedding_model": "test-model", "embedding_url": embedder.url}
        init(empty, url=slack.url, department="eng", channels=["slack:#eng"], **embedding)
        assert empty.sync().ok
        assert "vector" in empty.search("release", "eng")["hits"][0]["matched"]


@pytest.mark.parametrize("steps", [[[]], [["dev"], ["sales"], ["qna"]]])
def test_each_profile_gets_the_channels_that_its_bot_answers_in(
    empty, chat, home, add_profile, steps
):
    chat.add_channel("acme/launch")
    chat.add_channel("acme/unjoined")
    add_profile("dev", ["acme/dev", "acme/town-square", "acme/launch"])
    add_profile("qna", ["acme/town-square", "acme/dev"], allowed=["acme/town-square"])
    add_profile("sales", ["acme/sales", "acme/town-square", "acme/launch"])
    for profiles in steps:
        init(empty, home=home, profiles=profiles)

    assert layout(empty) == {
        "dev-sales": (["mattermost-dev:acme/launch"], []),
        "company": (["mattermost-dev:acme/town-square"], []),
        "dev": (["mattermost-dev:acme/dev"], ["dev-sales", "company"]),
        "qna": ([], ["company"]),
        "sales": (["mattermost-sales:acme/sales"], ["dev-sales", "company"]),
    }
    assert empty.settings.bots == ["devbot", "qnabot", "salesbot"]
    before = contents(empty)
    init(empty, home=home)
    assert contents(empty) == before

    said = chat.post("acme/town-square", "워크숍은 강릉에서 합니다")
    chat.advance(days=1)
    chat.post("acme/town-square", "워크숍은 속초입니다", "salesbot")
    assert empty.sync().ok and empty.found("워크숍", "qna") == [said]


@pytest.mark.parametrize("bots", ["", "bots = [\n  'old',  # ours\n]\n"])
def test_a_new_profile_is_given_no_other_departments_channels(empty, chat, home, add_profile, bots):
    own = '[departments.dev]\nsources = ["mattermost:개발팀", "mattermost:acme/town-square"]\n'
    empty.configure(bots + chat.connection() + own, chat.env)
    before = empty.config.read_text("utf-8")
    add_profile("sales", ["acme/sales", "acme/town-square"])
    draft = init(empty, home=home)

    assert layout(empty)["sales"] == (["mattermost-sales:acme/sales"], [])
    assert "cannot search acme/town-square, which belongs to dev" in draft.notes[0]
    assert empty.settings.bots == (["old", "salesbot"] if bots else ["salesbot"])
    after = empty.config.read_text("utf-8")
    added = '    "salesbot",\n' if bots else 'bots = [\n    "salesbot",\n]\n'
    assert after.replace(added, "").startswith(before)


def test_a_profile_with_a_wrong_token_is_named(empty, chat, home, add_profile):
    add_profile("dev", ["acme/dev"])
    env = add_profile("sales", ["acme/sales"]) / ".env"
    env.write_text(f"MATTERMOST_URL={chat.url}\nMATTERMOST_TOKEN=revoked\n")
    with pytest.raises(BackscrollError, match=r"The sales profile.*--profile"):
        init(empty, home=home)
    assert not contents(empty)
    init(empty, home=home, profiles=["dev"])
    assert list(layout(empty)) == ["dev"]


def converse(site, arguments, dialogue):
    """Answer the prompts on a real terminal. Returns the exit status and all that was shown."""
    environment = {name: value for name, value in os.environ.items() if "BACKSCROLL" not in name}
    command = [*COMMAND[1:], "init", *map(str, arguments)]
    with pexpect.spawn(
        COMMAND[0], command, cwd=site.root, env=environment, encoding="utf-8", timeout=60
    ) as terminal:
        shown = ""
        for prompt, answer in dialogue:
            terminal.expect_exact(prompt)
            shown += terminal.before + terminal.after
            terminal.sendintr() if answer is None else terminal.sendline(answer)
        shown += terminal.read()
    return terminal.exitstatus, shown


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")  # pexpect, on Python 3.12
class TestInATerminal:
    def test_a_mistake_is_asked_again_and_no_secret_is_shown(self, empty, chat):
        dialogue = [
            ("Time zone", "Seoul"),
            ("Time zone", "Asia/Seoul"),
            ("by meaning", "y"),
            ("API key", "fake-embedding-key"),
            ("Read from", ""),
            ("Mattermost's address", "chat.example.com"),
            ("Mattermost's address", chat.url),
            ("Token (", "mistyped-token"),
            ("Mattermost's address", ""),
            ("Token (", chat.token),
            ("Channels, by", "9"),
            ("Channels, by", "1, Town Square"),
            ("A name for", "개발"),
        ]
        status, shown = converse(empty, [], dialogue)

        assert status == 0 and "영업팀" in shown
        assert not any(s in shown for s in (chat.token, "mistyped-token", "fake-embedding-key"))
        assert layout(empty)["개발"][0] == ["mattermost:acme/dev", "mattermost:acme/town-square"]
        assert empty.settings.secret("OPENAI_API_KEY") == "fake-embedding-key"

    def test_ctrl_c_writes_nothing(self, dev):
        before = contents(dev)
        dialogue = [
            ("Read from", ""),
            ("address", ""),
            ("Enter takes MATTERMOST_TOKEN", ""),
            ("Channels, by", "2"),
            ("A name for", None),
        ]
        status, shown = converse(dev, [], dialogue)
        assert status and "Traceback" not in shown and contents(dev) == before

    def test_a_proposal_may_be_declined(self, empty, home, add_profile):
        add_profile("dev", ["acme/dev"])
        add_profile("sales", ["acme/sales"])
        dialogue = [("by meaning", ""), ("department dev?", "n"), ("department sales?", "")]
        status, _ = converse(empty, ["--home", home, "--timezone", "UTC"], dialogue)
        assert status == 0 and list(layout(empty)) == ["sales"]


def test_person_access_is_recommended_for_private_channels_and_can_be_chosen(dev, chat):
    chat.add_channel("acme/board", private=True)
    chat.add_channel("acme/legal", private=True)
    assert init(dev, department="sales", channels=["acme/sales"]).notes == []
    notes = init(dev, department="board", channels=["acme/board"]).notes
    assert '`access = "person"` is recommended for board' in notes[-1]
    chosen = dev.cli("init", "-d", "legal", "--source", "acme/legal", "--access", "person")
    assert "Warning" not in chosen.stderr
    modes = [one.access for one in dev.settings.departments.values()]
    assert modes == ["department", "department", "department", "person"]


def test_person_access_is_recommended_to_a_reader_of_drive(dev):
    drive = (
        '[connections.drive]\ncredentials_file = "k"\n[departments.files]\nsources = ["drive:1"]\n'
    )
    dev.configure(dev.config.read_text("utf-8") + drive)
    (note,) = init(dev, department="sales", channels=["acme/sales"], reads=["files"]).notes
    assert "Drive files" in note
