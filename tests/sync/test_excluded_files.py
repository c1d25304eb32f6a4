"""Excluded files are named, counted and let in by exceptions."""

from backscroll.cli.printing import _print_excluded
from tests.support.office import DEV

PAY = 'exclude = ["*급여*"]\n'


def counted(office):
    return sum(source["files_excluded"] for source in office.status()["sources"])


def test_they_are_named_in_a_dry_run_and_otherwise_only_counted(office, capsys):
    office.configure(PAY)
    post = office.say("here", uploads={"급여 quokka.txt": b"alpaca", "menu.txt": b"badger"})
    rehearsal = office.run(dry_run=True)
    _print_excluded(rehearsal)
    assert f"Would exclude from {DEV}: 급여 quokka.txt" in capsys.readouterr().out
    assert rehearsal.as_json()["sources"][0]["excluded"] == ["급여 quokka.txt"]
    report = office.sync()
    _print_excluded(report)
    assert f"Files excluded from {DEV}: 1." in capsys.readouterr().out
    office.sync(full=True)
    assert counted(office) == 1 and not office.site.holding("quokka")
    office.chat.delete(post)
    office.sync()
    assert counted(office) == 0


def test_an_exception_fetches_the_file_and_its_removal_erases_it(office):
    office.configure(PAY)
    office.say("here", uploads={"급여일.txt": b"alpaca", "급여대장.txt": b"badger", "a.pem": b"x"})
    office.say("later")
    office.sync()
    office.sync()
    office.configure(PAY + 'exclude_except = ["급여일.*", "*.pem"]')
    office.sync()
    assert office.found("alpaca") and not office.site.holding("badger") and counted(office) == 2
    office.configure(PAY)
    assert "급여일" not in str(office.sync().as_json())
    assert not office.site.holding("alpaca") and counted(office) == 3


def test_only_a_departments_own_exception_lifts_its_own_pattern(office):
    office.say("here", uploads={"plan.txt": b"alpaca"})
    top, table = 'exclude_except = ["plan.txt"]', {"sources": [DEV], "exclude": ["plan*"]}
    office.configure(top, dev=table)
    office.sync()
    assert not office.found("alpaca")
    office.configure(top, dev=table | {"exclude_except": ["plan.txt"]})
    office.sync()
    assert office.found("alpaca")


def test_a_file_that_leaves_a_folder_leaves_the_count(office):
    folder = office.site.root / "shared"
    folder.mkdir()
    for name in ("급여 1.txt", "급여 2.txt", "menu.txt"):
        (folder / name).write_text("text")
    office.configure(PAY, dev=["folder:shared"])
    office.sync()
    assert counted(office) == 2 and not office.site.holding("급여")
    (folder / "급여 1.txt").unlink()
    office.sync()
    assert counted(office) == 1
