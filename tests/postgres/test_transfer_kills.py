"""A transfer that is killed leaves a target that is refused or whole, and the next one ends it."""

import os
import random
import shutil
import signal

import pytest

from backscroll.errors import StorageError
from backscroll.index.copying import PAGE_ROWS
from backscroll.index.postgres.server import close_servers
from backscroll.sync.report import ProgressReporter
from tests.histories.killing import run_until
from tests.support.contents import problems
from tests.support.deployment import wait_for
from tests.support.moving import everything

both_ways = pytest.mark.parametrize("back", [False, True], ids=["there", "back"])
NEVER = -1


class Pages(ProgressReporter):
    """Notes the rows copied to each table, and is killed after the first page of one."""

    def __init__(self, fatal=None):
        self.fatal, self.rows = fatal, {}

    def begin(self, task, total=None):
        self.task = task

    def advance(self, count):
        self.rows[self.task] = self.rows.get(self.task, 0) + count
        if self.task == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)


def killed(move, moment, **options):
    """It also waits for the server to notice, and let the locks go."""
    site = move.database
    was_killed = run_until(moment, lambda: move.transfer(**options))
    sql = "SELECT 1 FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory'"
    wait_for(lambda: not site.cluster.run(f"{sql} AND datname = '{site.database}'"), "the locks")
    return was_killed


def refuses(site):
    try:
        site.search("walrus", "dev", mode="keyword")
    except StorageError as error:
        assert "backscroll transfer" in str(error)
        with pytest.raises(StorageError, match="backscroll transfer"):
            site.sync()
        return True
    return False


@both_ways
def test_a_kill_at_any_moment(move, back, history_seed):
    """Going back, the old files are there to be replaced."""
    move.fill(move.files)
    source, target, old = move.files, move.database, None
    if back:
        move.transfer()
        source, target, old = target, source, everything(source)
        move.say("okapi")
        source.sync()
    whole, rng, moment = everything(source), random.Random(history_seed), 0
    while killed(move, moment := moment + rng.randrange(150), back=back):
        assert refuses(target) or everything(target) in (whole, old)
    assert moment > 500 and everything(target) == whole and not problems(target)


@both_ways
def test_it_resumes_by_the_page_unless_the_source_has_changed(move, back):
    source, target = (move.database, move.files) if back else (move.files, move.database)
    count, start_ms = PAGE_ROWS + 100, move.chat.now_ms - 400 * 86_400_000
    rows = ((start_ms + n * 4 * 3_600_000, "mina", f"note {n}") for n in range(count))
    for post in move.chat.load("acme/dev", rows):
        move.chat.reply(post, "done", at=move.chat.posts[post].create_at + 1000)
    pinned = move.say("walrus")
    assert source.sync().ok

    def killed_in(table):
        return killed(move, NEVER, back=back, progress=Pages(f"dev: {table}"))

    assert killed_in("messages") and refuses(target)
    with pytest.raises(StorageError, match="has not finished"):
        move.transfer(back=not back)
    assert killed_in("chunk_texts") and killed_in("embeddings") and refuses(target)
    move.transfer(back=back, progress=(pages := Pages()))
    whole = everything(source)
    assert "dev: messages" not in pages.rows and "dev: chunk_texts" not in pages.rows
    assert pages.rows["dev: embeddings"] == len(whole["dev", "embeddings"]) - PAGE_ROWS
    assert everything(target) == whole

    if back:
        shutil.rmtree(target.data)
    else:
        close_servers()
        target.cluster.drop_database(target.database)
        target.cluster.new_database(target.database)
    assert killed_in("chunks")
    move.chat.edit(pinned, pinned=True)  # which changes no chunk and no count
    assert source.sync().ok
    move.transfer(back=back)
    assert everything(target) == everything(source) != whole and not problems(target)
