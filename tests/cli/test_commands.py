import json
import os
import pty
import signal
import subprocess
import time
import unicodedata
from contextlib import suppress

import pytest
from rich.cells import cell_len

from backscroll.cli.progress import _Meter
from tests.support.deployment import COMMAND, wait_for


def on_terminal(site, *arguments):
    ours, theirs = pty.openpty()
    process = site.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    output = b""
    with suppress(OSError):  # how a terminal says that the program has ended
        while data := os.read(ours, 65536):
            output += data
    os.close(ours)
    assert process.wait(60) == 0
    return output.decode()


def test_backfill_search_read_and_status(company):
    site, post = company.site, company.say("dev", "견적을 보냈습니다")
    done = site.cli("backfill", "mattermost:acme/dev", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["sources"][0]["added"] == 1
    found = site.cli("search", "견적", "-d", "dev")
    assert f"{company.chat.url}/acme/pl/{post}" in found.stdout and "\x1b" not in found.stdout
    assert "keyword only" in found.stderr and "keyword only" not in found.stdout
    assert "김민수: 견적을" in site.cli("read", post, "-d", "dev").stdout
    dev = json.loads(site.cli("status", "--json").stdout)["departments"]["dev"]
    assert [dev[count] for count in ("messages", "documents", "chunks", "failures")] == [
        1,
        0,
        1,
        [],
    ]
    assert site.cli("search", "nothing", "-d", "dev").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("search", "x", "-d", "devs"), "choose one of company, dev"),
        (("search", "-d", "dev"), "give a query"),
        (("search", "x", "-d", "dev", "--limit", "500"), "`limit`"),
        (("read", "gone", "-d", "dev"), "search for it"),
        (("backfill", "mattermost:acme/other"), "add it to `sources`"),
        (("backfill", "dev"), "CONNECTION:PATH"),
        (("forget",), "Say one thing"),
        (("erp", "call", "stock", "-d", "dev"), "no tool"),
        (("status", "--config", "absent.toml"), "backscroll init"),
    ],
)
def test_a_wrong_call_gets_one_sentence_and_status_2(company, arguments, complaint):
    done = company.site.cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr and len(done.stderr.splitlines()) == 1


def test_the_configuration_may_be_named_before_or_after_the_command(company, tmp_path):
    flag = ("--config", str(company.site.config))
    for arguments in ((*flag, "status", "--json"), ("status", "--json", *flag)):
        output = subprocess.check_output([*COMMAND, *arguments], cwd=tmp_path)
        assert "finance" in json.loads(output)["departments"]


def test_a_terminal_gets_highlights_and_no_codes_from_indexed_text(company):
    company.say("dev", "견적을 [bold]보냄[/bold] \x1b[31m\x1b]0;title\x07")
    assert "mattermost:acme/dev" in on_terminal(company.site, "sync")
    output = on_terminal(company.site, "search", "견적", "-d", "dev")
    assert "\x1b[1;33m견적\x1b[0m을 [bold]보냄[/bold]" in output
    assert "\x1b[31m" not in output and "\x07" not in output


def test_tables_line_up_with_hangul(deploy):
    site = deploy('[departments."영업"]\nsources = ["folder:견적서 모음", "folder:docs"]')
    for name in ("견적서 모음", "docs"):
        (site.root / name).mkdir()
        (site.root / name / "a.txt").write_text("text")
    site.sync()
    lines = site.cli("status").stdout.splitlines()
    assert len(lines) == 3
    assert (
        len(
            {
                cell_len(line.replace("State", "available").partition("available")[0])
                for line in lines
            }
        )
        == 1
    )


def test_ctrl_c_says_how_to_resume_and_resuming_reads_only_the_rest(company):
    chat, site = company.chat, company.site
    rows = ((chat.now_ms - n * 60_000, "minsu", f"note {n}") for n in range(20, 20_000))
    posts = chat.load(company.channels["dev"], rows)
    chat.before_request = lambda request: time.sleep(0.05)
    with site.start("backfill", "mattermost:acme/dev", stderr=subprocess.PIPE, text=True) as run:
        wait_for(lambda: len(site.messages("dev")) > 1500, "two batches")
        run.send_signal(signal.SIGINT)
        said = run.communicate(timeout=60)[1]
    assert run.returncode == 130 and "again to resume" in said and "Traceback" not in said
    chat.before_request = None
    (resumed,) = site.backfill("mattermost:acme/dev").sources
    assert resumed.read < len(posts) - 1000 and set(site.messages("dev")) == set(posts)


def test_progress_gives_the_rate_and_the_time_left(capsys):
    meter = _Meter(every_seconds=0)
    meter.begin("slack:dev", 9000)
    meter.advance(1000)
    assert capsys.readouterr().err.startswith("slack:dev: 1,000 of about 9,000, ")
    assert meter.line(seconds=10) == "slack:dev: 1,000 of about 9,000, 100/s, 0:01:20 left"


def test_the_shell_completes_commands_and_departments(company):
    for words, expected in (("backscroll sea", "search"), ("backscroll search -d fin", "finance")):
        asking = {
            "_BACKSCROLL_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        output = subprocess.check_output(COMMAND, cwd=company.site.root, env=os.environ | asking)
        assert output.decode().split() == [expected]


@pytest.fixture
def korean(deploy):
    site = deploy('[departments."영업"]\nsources = ["folder:~문서"]')
    (site.root / "~문서").mkdir()
    (site.root / "~문서" / "a.txt").write_text("견적 보냄", encoding="utf-8")
    assert site.sync().ok
    return site


def test_korean_survives_a_decomposed_name_and_another_locale(korean, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = korean.cli("search", "견적", "-d", unicodedata.normalize("NFD", "영업"), "--json")
    assert json.loads(done.stdout)["hits"][0]["text"] == "견적 보냄"
    assert korean.cli("search", "견적", "-d", "영업").returncode == 0
    assert korean.cli("audit", "-d", "\udcb0\udcdf").returncode == 0


def test_output_that_cannot_be_written_causes_no_traceback(korean, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as gone, korean.config.open("rb") as unwritable:
        for output, complaints in ((gone, 0), (unwritable, 1)):
            with korean.start("status", "--json", stdout=output, stderr=subprocess.PIPE) as run:
                said = run.communicate(timeout=60)[1].decode().splitlines()
            assert (run.returncode, [line[:6] for line in said]) == (1, ["Error:"] * complaints)
