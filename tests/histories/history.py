"""One history: what people, platforms and an operator do, checked as it goes."""

import json
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

from backscroll.errors import BackscrollError, StorageError
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from backscroll.sync import forgetting, importing, syncing, upkeep
from tests.histories.chats import AUTHORS, DAY_MS
from tests.histories.killing import run_until
from tests.histories.oracle import NO, YES, Channel, Oracle, Post
from tests.support.deployment import Deployment

START_MS = 1_750_000_000_000
MINUTE_MS = 60_000
WORD = re.compile(r"zq[a-z]{8}")
GUARDED = 10  # the fewest items whose absence the mass-removal guard questions
RENAMED = "x"  # what a rename adds to a name
# About how many statements, file operations and requests each command makes.
MOMENTS = {"sync": 650, "import": 400, "forget": 320, "recover": 140}


class Broken(AssertionError):
    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class History:
    def __init__(self, chat, root, seed, counts):
        rng = random.Random(f"site {seed}")
        self.chat, self.counts = chat, counts
        self.now_ms, self.clock_error_ms = START_MS, 0
        self.main = Channel(chat.platform, "main", "dev", by_pattern=rng.random() < 0.3)
        self.channels = [
            self.main,
            rng.choice(
                [
                    Channel(chat.platform, "secret", "dev", rng.random() < 0.5, restricted=True),
                    Channel(chat.platform, "secret", "sales", rng.random() < 0.5),
                ]
            ),
        ]
        self.departments = list(dict.fromkeys(channel.department for channel in self.channels))
        chat.begin(self.channels, self.now_ms)
        self.oracle = Oracle(self.channels)
        self.site = Deployment(root, self._configuration(), chat.env)
        self.settings = self.site.settings
        self.story = [f"{chat.platform}: {self._describe()}"]
        self.searcher = self.saved = self.last_sync_ms = None
        self.exports = []
        self.settled = False  # whether a sync has seen every channel as it began
        self.unfinished = False  # whether a killed run may have left removed text on disk

    def _configuration(self):
        toml = self.chat.connection(retries=0)
        place = f"{self.chat.platform}:{self.chat.prefix}"
        for department in self.departments:
            own = [channel for channel in self.channels if channel.department == department]
            sources = [place + ("*" if one.by_pattern else one.name) for one in own]
            restricted = [place + one.name for one in own if one.restricted]
            toml += f"[departments.{department}]\nsources = {json.dumps(sources)}\n"
            toml += f"restricted = {json.dumps(restricted)}\n"
        return toml

    def _describe(self):
        flags = ("private", "restricted", "by_pattern")
        return "; ".join(
            " ".join([one.name, "of", one.department, *(f for f in flags if getattr(one, f))])
            for one in self.channels
        )

    def time_ns(self):
        return (self.now_ms + self.clock_error_ms) * 1_000_000

    def take(self, step):
        self.rng, self.killing = random.Random(step.seed), step.killed
        self._advance(20 * MINUTE_MS)
        try:
            getattr(self, step.name)()
        except Broken:
            raise
        except Exception as error:
            raise Broken("failed", f"{step.name} raised {error!r}") from error

    def _advance(self, time_ms):
        self.now_ms += time_ms
        self.chat.set_time(self.now_ms, self.channels)

    def _tell(self, kind, detail=""):
        self.counts[kind] += 1
        self.story.append(f"{kind} {detail}")

    def _pick(self, items):
        return self.rng.choice(items) if items else None

    def _word(self):
        return "zq" + "".join(self.rng.choices("bcdfghjkmnpqrtvwxz", k=8))

    # What people and platforms do

    def _channel(self):
        channel = self.main if self.rng.random() < 0.7 else self.channels[1]
        return None if channel.archived or channel.deleted else channel

    def _visible(self, wanted=lambda post: True):
        channel = self._channel()
        posts = channel.posts if channel else []
        return channel, self._pick(
            [p for p in posts if p.live and not channel.hides(p) and wanted(p)]
        )

    def post(self, channel=None, root=None):
        if channel := channel or self._channel():
            word, author = self._word(), self.rng.choice(AUTHORS)
            upload = self._word() if self.rng.random() < 0.25 else None
            made = self.chat.write(channel, word, author, root, upload)
            post = Post(*made, author, root, word, upload)
            post.words += sorted(post.current)
            channel.posts.append(post)
            under = f" under {root.text}" if root else ""
            self._tell("post", f"{word} in {channel.name}{under} by {author}, upload {upload}")

    def reply(self):
        channel, root = self._visible(lambda post: not post.root)
        if root:
            self.post(channel, root)

    def edit(self):
        channel, post = self._visible()
        if post:
            old, post.text = post.text, self._word()
            post.words.append(post.text)
            self.chat.rewrite(channel, post)
            self._tell("edit", f"{old} to {post.text}")

    def delete(self):
        channel, post = self._visible()
        if post:
            traceless = self.rng.random() < 0.3
            gone, quietly = self.chat.remove(channel, post, traceless=traceless)
            for each in gone:
                each.live = False
            self.oracle.changed_quietly(channel, gone if quietly else [])
            self._tell("delete", f"{post.text}, {traceless=}")

    def drop_upload(self):
        channel, post = self._visible(lambda post: post.upload)
        if post:
            traceless = self.rng.random() < 0.5
            if self.chat.remove_upload(channel, post, traceless=traceless):
                self.oracle.changed_quietly(channel, [post])
            self._tell("delete", f"the upload {post.upload}, {traceless=}")
            post.upload = None

    def wait(self):
        days = self.rng.choice([1, 8, 60, 100, 400])
        self._advance(days * DAY_MS)
        self._tell("wait", f"{days} days")

    def change_plan(self):
        for channel in self.channels:
            self.oracle.changed_quietly(channel, filter(channel.hides, channel.posts))
        limited = self.chat.change_plan(self.channels, self.rng)
        hidden = [post.text for one in self.channels for post in one.posts if one.hides(post)]
        self._tell("plan change", f"{limited=}, hiding {hidden}")

    def change_channel(self):
        channel = self._channel()
        if not (channel and self.settled):
            return
        change = self.rng.choice(["archived", "private", "deleted", "member", "member", "name"])
        if change == "name":
            channel.name += RENAMED
        else:
            setattr(channel, change, not getattr(channel, change))
        if change == "private":
            channel.went_private = channel.private and channel is self.main
            if not (channel is self.main or channel.restricted):
                channel.private = not channel.private
                return
        channel.ever_closed |= channel.private or not channel.member
        self.chat.update(channel)
        self._tell("channel change", f"{channel.name}: {change}={getattr(channel, change)}")

    def export(self):
        channels = [channel for channel in self.channels if not channel.deleted]
        path = self.chat.export(channels, self.site.root / f"export{len(self.exports)}")
        texts = {(one, post): post.text for one in channels for post in one.posts if post.live}
        # Slack exports the stub of a deleted parent.
        texts |= {(one, p.root): None for one, p in texts if p.root and not p.root.live}
        self.exports.append((path, texts))
        self.story.append(f"export {path.name}")

    # What the operator does

    def _run(self, name, command):
        """Return the command's result, or None if it ran in a process that was to be killed."""
        if not (self.killing and self.rng.random() < 0.6):
            result = command()
            self.unfinished &= name == "recover"
            return result
        self.stop_serving()
        moment = self.rng.randrange(MOMENTS[name])
        if run_until(moment, command):
            self.unfinished = True
            self._tell(f"killed {name}", f"at moment {moment}")
        return None

    def sync(self, *, full=None, trouble=None):
        full = self.rng.random() < 0.4 if full is None else full
        guarded = any(len(channel.posts) >= GUARDED for channel in self.channels)
        self.chat.requests.clear()
        self._tell("sync", f"{full=}")
        report = self._run(
            "sync", lambda: syncing.sync(self.settings, full=full, allow_removal=guarded)
        )
        self.story[-1] += f" -> {report.failures}" if report and report.failures else ""
        sure = report is not None and trouble != "empty" and (report.ok or not trouble)
        if sure and not report.ok:
            self._check_failures(report)
        overdue = self.last_sync_ms and self.now_ms - self.last_sync_ms > 7 * DAY_MS
        self.oracle.synced(sure=sure, full=bool(full or guarded or overdue))
        for channel in self.channels if trouble == "empty" else ():
            self.oracle.changed_quietly(channel, channel.posts)
        if not self.clock_error_ms:
            self.last_sync_ms = self.now_ms if sure else None
        self.settled |= sure
        self.check()

    def _check_failures(self, report):
        if all(channel.accessible for channel in self.channels):
            raise Broken("failed", f"a sync without trouble: {report.failures}")
        if any("Unexpected" in failure.reason for failure in report.failures):
            raise Broken("failed", f"a sync: {report.failures}")

    def outage(self):
        first, length = self.rng.randrange(14), self.rng.choice([1, 1, 2, 99])
        fault = self.rng.choice(["empty", "empty", "empty", "500", "403", "404", "cut"])
        if fault == "empty":
            self.chat.empty = range(first + 1, first + 1 + length)
        else:
            self.chat.inject([None] * first + [fault] * length)
        self._tell("outage", f"{fault} for {length} requests after {first}")
        try:
            self.sync(trouble=fault)
        finally:
            self.chat.empty = ()
            self.chat.inject([])

    def wrong_clock(self):
        self._tell("wrong clock", "a year ahead")
        self.clock_error_ms = 365 * DAY_MS
        for channel, stored in self.oracle.stored.items():
            if channel.hidden_before_ms:  # by this clock, anything missing may be behind the limit
                stored.maybe_hidden.update(post.id for post in channel.posts)
        self.sync()
        self.clock_error_ms = 0

    def import_(self):
        if chosen := self._pick(self.exports):
            path, texts = chosen
            self._tell("import", path.name)
            report = self._run("import", lambda: importing.import_export(self.settings, path))
            if report and not report.ok:
                raise Broken("failed", f"an import: {report.failures}")
            # A name that no sync has seen yet is in no `sources`, and the report says so.
            renamed = report and any(name.endswith(RENAMED) for name in report.skipped_channels)
            self.oracle.imported(texts, sure=report is not None and not renamed)
            self.check()

    def forget(self):
        found = {
            word
            for channel in self.channels
            for word, known, _ in self.oracle.expected(channel.department, channel)
            if known == YES
        }
        held = [
            (channel, post)
            for channel in self.channels
            for post in channel.posts
            if found.intersection(post.words) and post.id in self.oracle.stored[channel].from_api
        ]
        if not held:
            return
        channel, post = self.rng.choice(held)
        item = ("item", post.id, post)
        author = ("author", post.author, (channel.platform, post.author))
        source = ("source", f"{channel.platform}:{channel.id}", channel)
        kind, name, target = self.rng.choice([item, item, author, source])
        self._tell("forget", f"the {kind} of {post.text}")
        rules = len(forgetting.list_rules(self.settings))
        outcome = self._run(
            "forget",
            lambda: forgetting.forget(self.settings, kind, name, department=None, confirmed=True),
        )
        if outcome or len(forgetting.list_rules(self.settings)) > rules:
            self.oracle.forgotten.add(target)
        self.check()

    def backup(self):
        if self.settled:
            self._tell("backup")
            if self.site.cluster:
                self.site.save_copy()
            else:
                upkeep.backup(self.settings, self.site.root / "backup")
            self.saved = self.oracle.backup()
            self.forgotten_when_saved = set(self.oracle.forgotten)

    def lose_file(self):
        """Damage a data file or put back an old one, then recover as the manual says."""
        if not self.settled:
            return
        department = self.rng.choice(self.departments)
        if self.site.cluster:
            return self._lose_schema(department)
        name = self.rng.choice([f"{department}.db"] * 3 + ["ledger.sqlite"] * 2 + ["audit.sqlite"])
        how = self.rng.choice(["emptied", "missing", "garbled", "cut short"])
        self.stop_serving()
        self._tell("damage", f"{name} is {how}")
        damage(self.site.data / name, how)
        self._check_noticed(name)
        if self.saved and self.rng.random() < 0.7:
            everything = self.rng.random() < 0.3
            self._restore([one.name for one in self._backed_up()] if everything else [name])
        elif name == "ledger.sqlite":
            self._recover()
            self.oracle.replaced_ledger()
        else:
            move_away(self.site.data / name)
            self.oracle.replaced_index(name.removesuffix(".db"), None)
        self.sync(full=True)

    def _lose_schema(self, department):
        self._tell("drop", f"the schema of {department}")
        self.site.drop_department(department)
        self._check_noticed(department)
        if self.saved and self.rng.random() < 0.7:
            self._tell("restore", "the dump")
            self.site.restore_copy()
            self.oracle.replaced_ledger()
            for name in self.departments:
                self.oracle.replaced_index(name, self.saved)
            self.oracle.forgotten = set(self.forgotten_when_saved)  # as the manual warns
        else:
            self.oracle.replaced_index(department, None)
        self.sync(full=True)

    def _backed_up(self):
        paths = sorted((self.site.root / "backup").iterdir())
        return [path for path in paths if path.suffix in (".db", ".sqlite")]

    def _restore(self, names):
        self._tell("restore", names)
        self.stop_serving()
        for name in names:
            move_away(self.site.data / name)
            shutil.copy(self.site.root / "backup" / name, self.site.data / name)
        self._recover()
        if "ledger.sqlite" in names:
            self.oracle.replaced_ledger()
        # Only a ledger that has seen both files can tell that the older one holds erased text.
        erased = () if self.oracle.ledger_replaced else self.oracle.erased_since(self.saved)
        for name in names:
            self.oracle.replaced_index(name.removesuffix(".db"), self.saved)
        self._check_search(may_refuse=True, erased=erased)

    def _recover(self):
        self._tell("recover")
        self.stop_serving()
        if self._run("recover", lambda: upkeep.recover(self.settings, confirmed=True)) is None:
            upkeep.recover(self.settings, confirmed=True)

    def finish(self):
        self.sync(full=True)
        if problems := [line for found in upkeep.verify(self.settings).values() for line in found]:
            raise Broken("unsound", problems)

    # The promises

    def check(self):
        self._check_search(may_refuse=self.unfinished)
        if not self.unfinished:
            self._check_bytes()

    def _check_search(self, *, may_refuse, erased=()):
        """`serve` keeps running between commands, and so does the searcher."""
        self.searcher = self.searcher or Searcher(self.settings)
        # Until a forget rule is applied, it hides whole chunks.
        hiding = may_refuse and self.oracle.forgotten
        callers = [(department, None) for department in self.departments]
        callers += [(c.department, c) for c in self.channels if c.restricted or c.went_private]
        for department, inside in callers:
            caller = Caller(department, channel=inside and inside.id)
            try:
                result = self.searcher.search(
                    caller, SearchArguments(query="memo", mode="keyword", limit=100)
                )
            except StorageError:
                if may_refuse:
                    continue
                raise
            self.counts["searches"] += 1
            answer = json.dumps(result)
            shown = set(WORD.findall(answer))
            to = f"{department}, inside {inside and inside.name}"
            if not inside and department == "dev" and "secret" in answer:
                raise Broken("leaked", f"the name of a channel, to {to}: {result['warnings']}")
            for word, known, promise in self.oracle.expected(department, inside):
                if word in shown and (known == NO or word in erased):
                    raise Broken(promise, f"{word} is shown to {to}")
                if word not in shown and known == YES and word not in erased and not hiding:
                    raise Broken("lost", f"{word} is not shown to {to}: {result['warnings']}")

    def _check_bytes(self):
        for name, content in self.site.stored_bytes().items():
            for word in self.oracle.off_disk(name.partition(".db")[0]):
                if word[3:].encode() in content:  # FTS5 leaves out a prefix that terms share
                    raise Broken("kept", f"{word} is in the bytes of {name}")

    def _check_noticed(self, name):
        """Until it is mended, a loss gives errors and never a wrong answer or a worse backup."""
        self._check_search(may_refuse=True)
        self.stop_serving()
        with suppress(BackscrollError):
            if not any(upkeep.verify(self.settings).values()):
                raise Broken("unnoticed", f"`verify` passes without {name}")
        with suppress(BackscrollError):
            upkeep.backup(self.settings, self.site.root / "backup")
            raise Broken("unnoticed", f"`backup` succeeds without {name}")

    def stop_serving(self):
        if self.searcher:
            self.searcher.close()
        self.searcher = None


def move_away(path):
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def damage(path, how):
    content = path.read_bytes()
    move_away(path)
    left = {"emptied": b"", "garbled": b"\xff" * 100 + content[100:], "cut short": content[:6000]}
    if how != "missing":
        path.write_bytes(left[how])
