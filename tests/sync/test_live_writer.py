"""The live writer, alone and beside other writers on real threads and in other processes."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from backscroll.connectors import connect
from backscroll.errors import Busy
from backscroll.index.opening import open_store
from backscroll.index.scratch import try_lock
from backscroll.index.sqlite.lock import WriterLock
from backscroll.records import END_OF_TIME, Message
from backscroll.sync.batch import IndexInventory
from backscroll.sync.live import LiveWriter
from backscroll.sync.report import ProgressReporter
from tests.support.contents import contents, differences, problems
from tests.support.deployment import wait_for
from tests.support.loopback import Response
from tests.support.office import DEV

NOTES = [f"note {number}" for number in range(1500)]


class Listener:
    """A live writer and its connector, for the dev channel."""

    def __init__(self, office, stack):
        settings = office.site.settings
        self.writer = stack.enter_context(closing(LiveWriter(settings)))
        self.connector = stack.enter_context(closing(connect(settings, "mattermost")))

    @property
    def target(self):
        return next(one for one in self.writer.targets() if one.department == "dev")

    def hear(self, *posts):
        report = self.writer.read_items(self.target, self.connector, dict.fromkeys(posts))
        assert report.ok, report.failures
        return report

    def before_first_commit(self, action):
        """Run `action` once, between the next targeted read's fetch and its commit."""
        read_items = self.connector.read_items

        def delayed(*arguments, **options):
            del self.connector.read_items
            records = list(read_items(*arguments, **options))
            with ThreadPoolExecutor(1) as pool:
                pool.submit(action).result(60)
            return records

        self.connector.read_items = delayed


@pytest.fixture
def listen(office):
    with ExitStack() as stack:
        yield lambda: Listener(office, stack)


@contextmanager
def held_request(office, matches):
    """Keep the server from answering the first matching request until the block ends."""
    reached, release = threading.Event(), threading.Event()

    def hold(request):
        if not reached.is_set() and matches(request):
            reached.set()
            release.wait(120)

    office.chat.before_request = hold
    try:
        yield reached
    finally:
        release.set()


@contextmanager
def process(office, *arguments):
    with office.site.start(*arguments, stdout=subprocess.DEVNULL) as running:
        try:
            yield running
            assert running.wait(120) == 0
        finally:
            running.kill()


def equals_a_fresh_sync(office, deploy):
    fresh = deploy(office.site.config.read_text(), office.chat.env)
    assert fresh.sync().ok and not problems(office.site)
    return not differences(contents(office.site), contents(fresh))


def checkpoints(office):
    with office.site.index("dev") as index:
        return index.sources.checkpoints(index.sources.all()[0].key)


def test_items_are_stored_under_the_rules_with_no_cursor_moved_and_no_run_added(office, listen):
    office.configure('redact = ["dingo"]')
    edited, deleted, _ = office.say("alpaca"), office.say("badger"), office.say("egret", "hana")
    office.sync()
    listener, before, runs = listen(), checkpoints(office), office.status()["runs"]
    assert listener.target.label == DEV
    office.forget("hana", "author")
    office.chat.edit(edited, "coyote dingo")
    office.chat.delete(deleted)
    new, forgotten = office.say("new", uploads={"a.txt": "ferret"}), office.say("gecko", "hana")
    listener.hear(edited, deleted, new, forgotten)
    assert office.found("coyote") == [edited] and office.found("ferret")
    assert office.site.cluster or office.site.holding("badger")  # until a file is scrubbed
    assert listener.writer.scrub().ok
    assert not any(map(office.site.holding, ("alpaca", "badger", "dingo", "gecko")))
    assert checkpoints(office) == before and not problems(office.site)

    later = office.say("heron")
    assert listener.writer.read_changes(listener.target, listener.connector).ok
    assert office.found("heron") == [later] and checkpoints(office) != before
    assert office.status()["runs"] == runs and not (office.site.data / "scratch").exists()


def test_a_conversation_is_embedded_once_it_has_settled(office, listen):
    office.sync()
    listener = listen()
    listener.hear(office.say("alpaca"))
    listener.hear(office.say("badger"), office.say("coyote"))
    assert listener.writer.embed(office.chat.now_ms - 60_000).embedded == 1
    office.embedder.down = True
    assert not listener.writer.embed(END_OF_TIME).ok
    office.embedder.down = False
    assert listener.writer.embed(END_OF_TIME).embedded == 2
    assert not office.status()["unembedded"] and not listener.writer.embed(END_OF_TIME).embedded
    assert sum(office.status()["tokens_by_month"].values()) == office.embedder.tokens > 0


def test_the_token_cap_holds_across_calls(office, listen):
    office.configure(embedding={"max_tokens_per_run": 100})
    office.load(NOTES[:40])
    office.sync()
    writer = listen().writer
    assert writer.embed(END_OF_TIME).embedded and not writer.embed(END_OF_TIME).embedded
    assert office.status()["unembedded"]


def test_resolving_follows_a_rename_finds_a_new_channel_and_drops_a_private_one(office, listen):
    office.configure(dev=["mattermost:acme/*"])
    office.say("alpaca")
    office.say("badger", to=office.sales)
    office.sync()
    listener = listen()
    office.chat.rename(office.dev, "platform")
    office.chat.make_private(office.sales)
    office.chat.add_channel("acme/new")
    assert listener.writer.resolve(["mattermost"]).ok
    names = {target.source.name for target in listener.writer.targets()}
    assert names == {"acme/platform", "acme/new"} and not problems(office.site)
    assert office.found("alpaca") and not office.found("badger")


def test_events_and_forget_do_not_wait_for_a_backfill_of_the_same_channel(office, listen):
    office.load(NOTES)
    office.chat.load(office.dev, [(1000, "hana", "alpaca")])  # the backfill reaches it last
    office.say("badger", "hana")
    pages = []

    def is_late_page(request):
        if "before" in request.query:
            pages.append(request)
        return len(pages) == 7

    with ExitStack() as stack, held_request(office, is_late_page) as reached:
        stack.enter_context(process(office, "backfill", DEV))
        assert reached.wait(120) and office.found("badger")
        listener, post = listen(), office.say("coyote")
        listener.hear(post)
        assert office.found("coyote") == [post]
        with pytest.raises(Busy):
            listener.writer.read_changes(listener.target, listener.connector)
        assert not listener.writer.embed(END_OF_TIME).embedded  # the backfill is doing that
        office.forget("hana", "author")
        assert not office.site.holding("badger")
    assert office.texts() == sorted([*NOTES, "coyote"]) and not office.site.holding("alpaca")
    assert not problems(office.site) and not office.status()["unembedded"]


def test_forgetting_a_channel_ends_its_backfill(office):
    class Forgetful(ProgressReporter):
        read = 0

        def advance(self, count):
            self.read += count
            if count and self.read == 1200:
                office.forget(DEV, "source")

    office.load(NOTES)
    report = office.sync(progress=Forgetful())
    assert "was forgotten" in str(report.warnings) and not office.site.holding("note 1")


@pytest.mark.parametrize("command", [["sync"], ["sync", "--dry-run", "--full"]])
def test_no_lock_is_held_while_a_run_waits_for_a_server(office, listen, command):
    office.sync()
    office.say("files", uploads={"a.txt": "alpaca"})
    (upload,) = office.chat.files
    waits_for = f"{office.sales}/posts" if "--dry-run" in command else f"/files/{upload}"
    hold = held_request(office, lambda request: request.path.endswith(waits_for))
    with ExitStack() as stack, hold as reached:
        stack.enter_context(process(office, *command))
        assert reached.wait(120)
        post = office.say("badger")
        listen().hear(post)
        assert office.found("badger") == [post]


def change_everything(office, posts):
    edited, deleted, erased = posts
    office.chat.edit(edited, "dingo")
    office.chat.delete(deleted)
    office.chat.hard_delete(erased)
    # A new post, inside the period that an earlier listing covers.
    return office.chat.post(office.dev, "egret", "mina")


@pytest.mark.parametrize("stored", [True, False], ids=["stored", "never stored"])
def test_what_a_sync_fetched_earlier_does_not_undo_an_event(office, listen, deploy, stored):
    class Pausing(ProgressReporter):
        def advance(self, count):
            if count and not reached.is_set():  # the page is fetched, and not yet committed
                reached.set()
                assert release.wait(120)

    reached, release = threading.Event(), threading.Event()
    office.sync()
    posts = [office.say(text) for text in ("alpaca", "badger", "coyote")]
    office.say("ferret")
    listener = listen()
    if stored:
        office.sync()
    else:
        listener.hear(posts[2])  # or nothing could tell that it had been erased
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(office.site.sync, full=True, progress=Pausing())
        try:
            assert reached.wait(120)
            listener.hear(*posts, change_everything(office, posts))
        finally:
            release.set()
        assert running.result().ok
    assert office.texts() == ["dingo", "egret", "ferret"]
    assert not any(key.startswith("sync:refetch") for key in checkpoints(office))
    listener.writer.embed(END_OF_TIME)
    assert equals_a_fresh_sync(office, deploy)


def test_what_an_event_fetched_earlier_does_not_undo_another_process(office, listen):
    def change_and_sync():
        change_everything(office, posts)
        assert office.site.cli("sync", "--full").returncode == 0

    office.say("ferret")
    office.sync()
    posts = [office.say(text) for text in ("alpaca", "badger", "coyote")]
    listener = listen()
    listener.hear(posts[0])
    listener.before_first_commit(change_and_sync)
    listener.hear(*posts)
    assert office.texts() == ["dingo", "egret", "ferret"] and not problems(office.site)


def test_an_edit_that_lost_to_an_older_copy_is_fetched_again_even_after_a_failure(office, listen):
    class Interfering(ProgressReporter):
        """The sync has fetched the edit, when an event's older copy is committed."""

        def advance(self, count):
            if count and not office.chat.before_request:
                listener.connector.read_items = lambda *_, **__: older
                listener.hear(post)
                office.chat.before_request = lambda request: (
                    request.path.endswith("/posts/ids") and Response("", 500)
                )

    post = office.say("alpaca")
    office.sync()
    listener = listen()
    with office.site.index("dev") as index:
        row = index.sources.all()[0]
        older = list(
            listener.connector.read_items(row.source, IndexInventory(index, row.key), {post: None})
        )
    assert any(isinstance(record, Message) for record in older)
    office.chat.edit(post, "badger")
    assert not office.run(progress=Interfering()).ok and office.texts() == ["alpaca"]
    office.chat.before_request = None
    office.sync()  # its cursor is a day past the edit
    assert office.texts() == ["badger"]


def test_a_read_that_began_earlier_does_not_reopen_a_withdrawn_channel(office, listen):
    class Leaving(ProgressReporter):
        def advance(self, count):
            if count and listener.target and not left:
                office.chat.make_private(office.dev)
                left.append(office.chat.leave(office.dev))
                listener.writer.resolve(["mattermost"])
                office.chat.join(office.dev)  # so that the read can finish

    def is_withdrawn():
        with office.site.index("dev") as index:
            return index.sources.all()[0].withdrawn

    office.say("alpaca")
    office.sync()
    listener, left = listen(), []
    office.sync(full=True, progress=Leaving())
    assert is_withdrawn()
    office.sync()
    assert not is_withdrawn()


def test_what_a_listener_stored_under_looser_rules_is_redacted_by_the_next_sync(office, listen):
    office.sync()
    listener = listen()
    office.configure('redact = ["alpaca"]')
    office.sync()
    listener.hear(office.say("the alpaca plan"))
    office.sync()
    assert office.found("plan") and not office.site.holding("alpaca")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("job", ["new rules", "new chunks", "a move"])
def test_a_long_local_job_lets_a_waiting_writer_in(office, job):
    def progress():
        with open_store(office.site.settings, "read") as store:
            index = store.index("sales" if job == "a move" else "dev")
            sql = {
                "new rules": "SELECT count(*) FROM messages WHERE text NOT LIKE 'note%'",
                "new chunks": "SELECT max(id) FROM chunks",
                "a move": "SELECT count(*) FROM messages",
            }
            return index.database.value(sql[job])

    office.load([f"note {number}" for number in range(2500)], apart_ms=1000)
    office.sync()
    if job == "a move":
        office.configure(dev=[], sales=[DEV])
    elif job == "new rules":
        office.configure('redact = ["note"]')
    else:
        office.chat.rename(office.dev, "dev", "A new title")
    seen, lock = set(), WriterLock(office.site.data)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(office.sync)
        while not running.done():
            with lock:
                seen.add(progress())
        running.result()
    assert len(seen) > 2  # before, after, and some states between


def test_the_lock_goes_to_a_waiting_writer_before_its_last_holder(tmp_path):
    def take():
        with WriterLock(tmp_path):
            order.append("waiter")

    def is_queued():
        with (tmp_path / "writer.queue").open() as queue:
            return not try_lock(queue.fileno())

    order, lock, waiter = [], WriterLock(tmp_path), threading.Thread(target=take)
    with lock:
        waiter.start()
        wait_for(is_queued, "the other thread to wait")
    with lock:
        order.append("holder")
    waiter.join()
    assert order == ["waiter", "holder"]
