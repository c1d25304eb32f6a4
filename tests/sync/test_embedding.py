"""What is paid for: models, the token cap, dry runs, and one edit."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from backscroll.sync.upkeep import reindex
from benchmarks.one_edit import MOST_CHUNKS, measure, percentile
from tests.support.contents import contents, differences, problems
from tests.support.office import DEV

NOTES = [f"note {number} about the quarterly plan" for number in range(40)]


def test_no_text_is_paid_for_twice_and_tokens_are_reported(office):
    office.say("copies", uploads={"plan.txt": "the same words"})
    office.say("more copies", uploads={"plan.txt": "the same words"})
    office.load(NOTES)
    report = office.sync()
    assert len(office.embedder.texts) == len(set(office.embedder.texts)) == report.embedded
    assert report.embedded < office.status()["chunks"]
    assert report.tokens.total() == office.embedder.tokens == office.status()["runs"][0]["tokens"]


@pytest.mark.parametrize("change", [{"model": "other-model"}, {"dimensions": 32}])
def test_a_change_of_model_never_mixes_two_spaces(office, deploy, change):
    def matched():
        hits = office.site.search("quarterly plan", "dev", limit=100)["hits"]
        assert hits
        return {item for hit in hits if "vector" in hit["matched"] for item in hit["items"]}

    office.load(NOTES)
    office.sync()
    assert matched()
    office.configure(embedding=change)
    assert not matched() and office.status()["unembedded"] == len(NOTES)

    # The old vectors go only once the new model has answered.
    office.embedder.down = True
    assert office.run().exit_status == 1
    office.embedder.down = False
    office.configure()
    assert matched()

    office.configure(embedding=change | {"max_tokens_per_run": 150})
    done = office.sync().embedded
    assert 0 < len(matched()) <= done < len(NOTES)
    office.configure(embedding=change)
    assert office.sync().embedded == len(NOTES) - done
    fresh = deploy(office.site.config.read_text(), office.chat.env)
    assert fresh.sync().ok and not differences(contents(office.site), contents(fresh))


def test_other_dimensions_under_the_same_name_are_refused_until_a_reindex(office):
    office.say("alpaca")
    office.sync()
    office.embedder.dimensions = 48
    post = office.say("badger")
    assert "reindex --vectors" in office.run().failures[0].reason
    assert office.site.found("badger", "dev") == [post] and not problems(office.site)
    assert reindex(office.site.settings, vectors=True).ok
    assert not office.status()["unembedded"] and not office.status()["failures"]


def test_the_cap_leaves_the_rest_pending_and_reads_everything(office):
    office.configure(embedding={"max_tokens_per_run": 200, "batch_size": 4})
    office.load(NOTES)
    office.say("alpaca", to=office.sales)
    report = office.sync()
    assert "cap of 200" in report.warnings[0] and 0 < report.embedded < len(NOTES)
    assert report.tokens.total() < 300  # the cap is kept by an estimate
    assert len(office.texts()) == len(NOTES) and office.found("alpaca", "sales")
    paid = report.embedded + sum(office.sync().embedded for _ in range(5))
    assert paid == len(NOTES) + 1 and not office.status("sales")["unembedded"]


def test_a_chunk_that_the_embedder_refuses_stops_no_other(office):
    office.load([*NOTES, "alpaca"])
    office.embedder.refuses = "alpaca"
    report = office.run()
    assert report.exit_status == 1 and "alpaca" not in str(report.failures)
    assert office.status()["unembedded"] == 1 and office.found("alpaca")


def test_a_first_dry_run_makes_no_folder_and_estimates_the_tokens(office):
    office.load(NOTES)
    office.say("files", uploads={"plan.txt": "alpaca " * 100, "id_rsa": "fake"})
    report = json.loads(office.site.cli("backfill", DEV, "--dry-run", "--json").stdout)
    assert not office.site.data.exists() and not office.embedder.requests
    assert not any(upload.downloads for upload in office.chat.files.values())
    assert (report["sources"][0]["read"], report["sources"][0]["files"]) == (41, ["plan.txt"])
    assert 0.5 < report["tokens"] / office.sync().tokens.total() < 2


def test_a_dry_run_changes_no_byte_even_beside_a_reader(office):
    deleted = office.say("alpaca")
    office.say("badger", to=office.sales)
    office.sync()
    office.chat.delete(deleted)
    office.load([f"{n} " + "more than the cache holds " * 50 for n in range(1500)])
    office.configure('redact = ["badger"]', dev=[DEV], qna=["mattermost:acme/sales"])
    office.status("qna")  # in PostgreSQL, any first look at a department makes its empty schema
    with office.site.index("dev") as index:
        index.sources.all()
        before = office.files_on_disk()
        report = office.run(full=True, dry_run=True)
        assert office.files_on_disk() == before
    tally = next(source for source in report.sources if source.source == DEV)
    assert report.ok and (tally.added, tally.removed) == (1500, 1) and not office.embedder.texts


@pytest.mark.sqlite_only
@pytest.mark.parametrize("all_threads", [False, True], ids=["no pause", "all threads"])
def test_one_change_costs_the_same_in_a_channel_eight_times_the_size(tmp_path, all_threads):
    rng, apart_ms = random.Random(0), 600_000 if all_threads else 20_000
    rows = [
        (10**12 + n * apart_ms, "mina", f"{n} " + "word " * rng.randrange(30)) for n in range(8000)
    ]

    def costs(size):
        found = measure(tmp_path / str(size), rows[:size], 5, all_threads=all_threads)
        return found["edit"] + found["deletion"]

    small, large = costs(1000), costs(8000)
    assert percentile(large, 0.95).chunks <= MOST_CHUNKS
    assert percentile(large, 1).requests == percentile(small, 1).requests
    # One more instruction for each added message: any scan takes several.
    assert percentile(large, 0.5).sqlite_steps < percentile(small, 0.5).sqlite_steps + 7000


def test_a_few_kills_pay_again_only_for_what_was_in_flight():
    command = [sys.executable, "-m", "benchmarks.kills", "--kills", "4"]
    root = Path(__file__).parents[2]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0 and "After every kill" in run.stdout, run.stderr


def test_a_department_that_refuses_its_vectors_neither_stops_nor_blames_another(office):
    office.say("alpaca")
    office.sync()
    office.embedder.dimensions = 32  # dev holds 64, and sales none yet
    office.say("badger")
    office.load([f"note {number}" for number in range(80)], to=office.sales)
    report = office.run(full=True)
    assert {name for name, _ in report.problems} == {"dev"}
    assert office.status()["unembedded"] and not office.status("sales")["unembedded"]


def test_an_outage_is_a_failure_of_each_department_that_it_left_waiting(office):
    office.say("alpaca")
    office.sync()
    office.embedder.down = True
    office.say("badger", to=office.sales)
    assert [name for name, _ in office.run().problems] == ["sales"]
    office.say("coyote")
    assert [name for name, _ in office.run().problems] == ["dev", "sales"]


def test_a_dry_run_estimates_tokens_before_a_model_is_chosen(office):
    office.say("alpaca " * 50)
    with_model = office.run(dry_run=True).tokens
    office.site.configure(office.site.config.read_text().replace(office.embedder.table(), ""))
    assert office.site.settings.embedding is None
    assert office.run(dry_run=True).tokens == with_model and with_model.total() > 50
    assert not office.run().tokens
    assert office.run(dry_run=True).tokens == with_model and not office.embedder.tokens


def test_tokens_add_up_by_month(office, monkeypatch):
    office.configure('timezone = "Asia/Seoul"')
    spent = []
    for time_ms in (1769871599000, 1769871600000, 1769871601000):  # Seoul's February begins
        monkeypatch.setattr("backscroll.sync.embedding.now_ms", lambda time_ms=time_ms: time_ms)
        office.say(f"alpaca {time_ms}")
        office.run(dry_run=True)
        spent.append(office.sync().tokens.total())
    assert sum(spent) == office.embedder.tokens
    assert office.status()["tokens_by_month"] == {"2026-01": spent[0], "2026-02": sum(spent[1:])}
    assert f"2026-01: {spent[0]}; 2026-02" in office.site.cli("status").stdout
