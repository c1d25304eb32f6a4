"""Changes to `redact`, `exclude`, `bots` and `[files]` reach what is stored already."""

from email.message import EmailMessage

import pytest

from backscroll.sync import rules
from tests.support.contents import contents, differences
from tests.support.office import DEV


def downloads(office):
    return {upload.name: upload.downloads for upload in office.chat.files.values()}


def test_new_built_in_rules_hide_what_was_missed_and_restore_what_was_blanked(office, monkeypatch):
    office.say("품번 240115-1000123 입고, admin / Maple#2026")
    with monkeypatch.context() as earlier:
        earlier.setattr(rules, "REDACTION_VERSION", 1)
        earlier.setattr(
            rules.Redactor, "redact", lambda _, text: text.replace("240115-1000123", "[redacted]")
        )
        office.sync()
    assert office.texts() == ["품번 [redacted] 입고, admin / Maple#2026"]
    office.sync()
    assert office.texts() == ["품번 240115-1000123 입고, admin / [redacted]"]
    assert not office.site.holding("Maple#2026")


def test_a_tighter_redaction_needs_no_refetch_and_a_looser_one_refetches(office):
    office.say("code ZX-Q1 is ready", uploads={"ZX-Q2.md": "# ZX-Q3\n\nuse ZX-Q4"})
    office.sync()
    before = contents(office.site)
    office.configure(r"redact = ['ZX-Q\d']")
    report = office.sync()
    assert not any(source.read for source in report.sources)
    assert office.texts() == ["code [redacted] is ready"]
    assert not office.site.holding("ZX-Q") and not office.site.holding("zx-q")
    assert downloads(office) == {"ZX-Q2.md": 1}
    office.configure()
    office.sync()
    assert not differences(contents(office.site), before)


def test_a_tighter_redaction_reaches_imported_withdrawn_and_unconfigured_text(office):
    office.say("alpaca in sales", to=office.sales)
    office.sync()
    assert office.site.import_(office.export("alpaca imported")).ok
    office.chat.compliance = True
    office.chat.leave(office.dev)
    office.configure('redact = ["alpaca"]', dev=[DEV])
    office.run()
    assert not office.site.holding("alpaca")
    assert office.texts() + office.texts("sales") == ["[redacted] imported", "[redacted] in sales"]


def test_exclusion_tighter_and_looser(office):
    office.say("files", uploads={"2025 급여.txt": "alpaca", "plan.txt": "badger"})
    office.sync()
    before = contents(office.site)
    office.configure('exclude = ["*급여*"]')
    office.sync()
    assert not office.site.holding("alpaca") and not office.site.holding("급여")
    office.sync(full=True)
    assert set(downloads(office).values()) == {1} and office.found("badger")
    office.configure()
    office.sync()
    assert not differences(contents(office.site), before)
    assert downloads(office) == {"2025 급여.txt": 2, "plan.txt": 1}


def test_exclusion_reaches_the_attachments_of_a_stored_mail(office):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "mina@example.com", "Monthly"
    mail.set_content("badger")
    mail.add_attachment("alpaca", filename="payroll.txt")
    office.say("forwarded", uploads={"mail.eml": mail.as_bytes()})
    office.sync()
    assert office.found("alpaca")
    office.configure('exclude = ["payroll*"]')
    office.sync()
    assert not office.site.holding("alpaca") and office.found("badger")
    office.configure()
    office.sync()
    assert office.found("alpaca")


def test_a_raised_limit_or_a_new_extractor_reads_again_only_what_it_could_change(
    office, monkeypatch
):
    office.configure("files.max_megabytes = 1")
    office.say("files", uploads={"big.txt": "alpaca" + " " * 2**20, "small.txt": "badger"})
    office.sync()
    assert "oversized" in office.status()["failures"][0]["reason"]
    office.configure()
    office.sync()
    assert office.found("alpaca") and downloads(office) == {"big.txt": 1, "small.txt": 1}
    monkeypatch.setattr(rules, "EXTRACTOR_VERSION", rules.EXTRACTOR_VERSION + 1)
    office.sync()
    assert downloads(office) == {"big.txt": 2, "small.txt": 2} and not office.embedder.texts


@pytest.mark.parametrize("by", ["sync", "import"])
def test_naming_a_bot_takes_its_answers_out_of_ranking_and_back(office, by):
    if by == "sync":
        office.say("alpaca", "joon")
    else:
        assert office.site.import_(office.export("alpaca")).ok
    office.say("badger", "backscroll")
    office.sync()
    assert office.found("alpaca") and not office.found("badger")
    office.configure('bots = ["@Joon", "backscroll"]')
    office.sync()
    assert not office.found("alpaca") and office.texts() == ["alpaca", "badger"]
    office.configure()
    office.sync()
    assert office.found("alpaca") and not office.found("badger")
