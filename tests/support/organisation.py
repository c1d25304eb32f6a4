"""A generated organisation on Mattermost, Slack and Drive, and an oracle of who may see what.

The oracle reads only the test servers' own state and the platforms' documented rules. It shares no
code with the product. Everything here is fictional.
"""

import json
import random
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count

from backscroll.directory import Directory
from backscroll.errors import NotFound
from backscroll.index.opening import storage_of
from backscroll.index.readers import Readers
from backscroll.retrieval.arguments import CountArguments, ReadArguments, SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from tests.support.deployment import Deployment
from tests.support.drive import DriveServer
from tests.support.drive_sharing import GeneratedSharing
from tests.support.mattermost import MattermostServer
from tests.support.slack import TOKEN, SlackServer

WORD = "harbour"  # in every message
FOLDER = "folder:handbook"
TEAMS = ("acme", "labs")
GUEST, MEMBER = "system_guest", "system_user"


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@dataclass
class Place:
    platform: str
    name: str
    channel: object  # the test server's own
    item: str
    restricted: bool

    @property
    def label(self):
        return f"{self.platform}:{self.name}"


class Organisation:
    def __init__(self, root, seed, people=9, channels=6):
        self.rng = rng = random.Random(seed)
        self.mattermost, self.slack = MattermostServer(seed=seed), SlackServer()
        self.mattermost.compliance = rng.random() < 0.25
        self.mattermost.shows_email = rng.random() < 0.8
        self.slack.page_cap = rng.choice((4, 999))
        if rng.random() < 0.8:
            self.slack.scopes.add("users:read.email")
        self.paired = {}  # by `[people]`: each account's id to the other's
        self.accounts = {"mattermost": [], "slack": []}
        for team in TEAMS:
            self.mattermost.add_team(team)
        tables = [self._add_person(number) for number in range(people)]
        self.places = [self._add_place(on, n) for on in self.accounts for n in range(channels)]
        for _ in range(people * channels):
            self._join()
        (root / "handbook").mkdir(parents=True)
        (root / "handbook" / "rules.txt").write_text(f"The {WORD} opens at nine.")
        self.drive = DriveServer()
        emails = [f"person{n}@{one}example.com" for n in range(people) for one in ("", "other.")]
        self.sharing = GeneratedSharing(
            self.drive, emails, rng, files=8, text=f"{WORD} {{}}".format, in_shared_drive=seed % 2
        )
        key = self.drive.write_key(root / "key.json")
        tables.append(self.drive.connection(key, groups_subject=GeneratedSharing.ADMIN))
        tables.append(f'[departments.files]\nsources = ["drive:{self.sharing.root}"]\n')
        sources = [FOLDER] + [one.label for one in self.places if not one.restricted]
        restricted = [one.label for one in self.places if one.restricted]
        self.site = Deployment(
            root,
            f"{self.mattermost.connection()}{self.slack.connection()}{''.join(tables)}"
            f'[departments.dev]\naccess = "person"\nsources = {json.dumps(sources)}\n'
            f"restricted = {json.dumps(restricted)}\nreads = ['files']\n",
            self.mattermost.env | {"SLACK_TOKEN": TOKEN},
        )
        assert self.site.sync().ok

    def close(self):
        self.mattermost.close()
        self.slack.close()
        self.drive.close()

    def _add_person(self, number):
        """Return their `[people]` table, if they have one."""
        rng, name = self.rng, f"person{number}"
        kind = rng.choice(["both"] * 4 + ["mattermost", "slack", "namesakes", "paired", "outside"])
        ours, theirs = None, f"U{number:08}"
        if kind != "slack":
            ours = self.mattermost.add_user(name)
            self.accounts["mattermost"].append(ours)
            self.mattermost.update_user(ours, roles=GUEST if rng.random() < 0.2 else MEMBER)
            if kind == "outside":
                self.mattermost.update_user(ours, remote_id="r" * 26)
            for team in rng.sample(TEAMS, rng.randrange(3)):
                self.mattermost.join_team(team, ours)
        if kind != "mattermost":
            stranger = kind == "outside" and rng.random() < 0.5
            self.slack.add_user(theirs, name, stranger=stranger)
            self.accounts["slack"].append(theirs)
            guest = rng.random() < 0.2
            self.slack.update_user(theirs, is_restricted=guest, is_ultra_restricted=guest)
            other = kind in ("namesakes", "paired")
            self._slack_user(theirs)["profile"]["email"] = f"{name}@{'other.' * other}Example.com"
        if kind != "paired":
            return ""
        self.paired |= {ours: theirs, theirs: ours}
        return f'[people.{name}]\naccounts = ["mattermost:{ours}", "slack:{theirs}"]\n'

    def _add_place(self, platform, number):
        private, restricted = self.rng.random() < 0.4, self.rng.random() < 0.2
        text = f"{WORD} of {platform} {number}"
        if platform == "slack":
            name = f"room{number}"
            channel = self.slack.add_channel(name, private=private)
            return Place(platform, name, channel, self.slack.post(name, text), restricted)
        name = f"{self.rng.choice(TEAMS)}/room{number}"
        channel = self.mattermost.channel(self.mattermost.add_channel(name, private=private))
        return Place(platform, name, channel, self.mattermost.post(name, text), restricted)

    def _slack_user(self, user_id):
        return (self.slack.users | self.slack.strangers)[user_id]

    # Changes. Only those on Drive are followed by a sync

    def _pick(self):
        place = self.rng.choice(self.places)
        return place, getattr(self, place.platform), self.rng.choice(self.accounts[place.platform])

    def _join(self):
        place, server, user = self._pick()
        if not getattr(place.channel, "archived", False):
            server.join(place.name, user)

    def change(self):
        rng, (place, server, user) = self.rng, self._pick()
        deeds = [self._join] * 4 + [lambda: server.leave(place.name, user)] * 4
        deeds += [rng.choice([lambda: server.make_private(place.name), self._join])]
        deeds += [rng.choice([lambda: server.archive(place.name), self._join, self._join])]
        if place.platform == "slack":
            deeds += [
                lambda: server.update_user(user, deleted=rng.random() < 0.5),
                lambda: server.update_user(user, is_restricted=True),
                lambda: server.update_user(user, is_restricted=False, is_ultra_restricted=False),
                lambda: setattr(place.channel, "private", False),
            ]
        else:
            deeds += [
                lambda: server.update_user(user, delete_at=int(rng.random() < 0.5)),
                lambda: server.update_user(user, roles=rng.choice((GUEST, MEMBER))),
                lambda: server.leave_team(rng.choice(TEAMS), user),
                lambda: server.join_team(rng.choice(TEAMS), user),
                lambda: setattr(server, "compliance", rng.random() < 0.3),
                lambda: setattr(server, "archives_readable", rng.random() < 0.5),
                lambda: setattr(place.channel, "type", "O"),
            ]
        rng.choice(deeds)()

    def change_sharing(self):
        for _ in range(3):
            self.sharing.change()
        assert self.site.sync(department="files", full=True).ok

    def question(self):
        """Return an asker's id or None, a channel's id or None, and whether it is direct."""
        rng = self.rng
        if rng.random() < 0.08:
            asker = rng.choice([None, None, "z" * 26, "U99999999"])
        else:
            asker = rng.choice(self.accounts[rng.choice(list(self.accounts))])
        if rng.random() < 0.4:
            return asker, "D0000001", True
        return asker, rng.choice([None, *(place.channel.id for place in self.places)]), False

    # The oracle

    def expected(self, asker, channel_id, direct):
        accounts = self._accounts_of(asker) if asker else {}
        # An address counts if it is on the asker's own account, or on one that `[people]` pairs.
        own = [user for user in accounts.values() if user in (asker, self.paired.get(asker))]
        addresses = filter(None, map(self._address, own))
        shown = {FOLDER}.union(*map(self.sharing.readable, addresses))
        for place in self.places:
            if self._is_closed_to_all(place):
                continue
            public = self._is_public(place) and not place.restricted
            if asker is None:
                allowed = public
            elif (user := accounts.get(place.platform)) is None:
                allowed = False
            elif public:
                allowed = self._is_member(place, user) or self._reads_unjoined(place, user)
            else:
                right_place = direct or channel_id == place.channel.id
                allowed = right_place and self._is_member(place, user)
            if allowed:
                shown.add(place.label)
        return shown

    def _is_public(self, place):
        return not place.channel.private if place.platform == "slack" else place.channel.type == "O"

    def _is_closed_to_all(self, place):
        if place.platform == "slack":  # private, and without the app: nobody can vouch for it
            return place.channel.private and not place.channel.member
        return place.channel.delete_at and not self.mattermost.archives_readable

    def _is_member(self, place, user):
        return user in (
            place.channel.people if place.platform == "slack" else place.channel.members
        )

    def _reads_unjoined(self, place, user):
        if self._is_outside(user):
            return False
        if place.platform == "slack":
            return not self.slack.users[user]["is_restricted"]
        in_team = user in self.mattermost.teams[place.channel.team_id]["members"]
        guest = self.mattermost.users[user]["roles"] == GUEST
        return in_team and not guest and not self.mattermost.compliance

    def _is_outside(self, user):
        return user in self.slack.strangers or "remote_id" in self.mattermost.users.get(user, ())

    def _is_active(self, user):
        if user in self.mattermost.users:
            return not self.mattermost.users[user]["delete_at"]
        return not self._slack_user(user)["deleted"]

    def _address(self, user):
        """The address by which this account can be matched, if it can."""
        if self._is_outside(user):
            return None
        if user in self.mattermost.users:
            return self.mattermost.users[user]["email"] if self.mattermost.shows_email else None
        email = self._slack_user(user)["profile"]["email"].lower()
        return email if "users:read.email" in self.slack.scopes else None

    def _accounts_of(self, asker):
        home = next((name for name, ids in self.accounts.items() if asker in ids), None)
        if home is None or not self._is_active(asker):
            return {}
        (away,) = self.accounts.keys() - {home}
        address = self._address(asker)
        others = [
            other
            for other in self.accounts[away]
            if self._is_active(other)
            if self.paired.get(asker) == other or (address and address == self._address(other))
        ]
        return {home: asker} | ({away: others[0]} if others else {})


def check_organisation(root, seed, rounds, questions):
    """Ask generated questions between rounds of changes. Returns a tally, and each disagreement."""
    tally, wrong, clock, turns = Counter(), [], Clock(), count()
    with closing(Organisation(root, seed)) as world:
        settings = world.site.settings
        readers = Readers(storage_of(settings))
        directory = Directory(settings, readers, clock=clock, deadline_seconds=120)
        with closing(Searcher(settings, readers=readers)) as searcher, closing(directory):
            for _ in range(rounds):
                for _ in range(questions):
                    question = world.question()
                    caller = directory.identify(Caller("dev", *question))
                    tool = ("search", "list", "count", "read")[next(turns) % 4]
                    shown = _shown(searcher, caller, tool, world)
                    expected = world.expected(*question)
                    if tool == "count":  # which tells how many files there are, and not which
                        files = expected.intersection(world.sharing.files)
                        expected = (expected - files) | set(map(str, range(len(files))))
                    tally.update(
                        cases=1,
                        shown=len(shown & expected),
                        withheld=len(world.places)
                        + len(world.sharing.files)
                        + 1
                        - len(shown | expected),
                        shown_wrongly=len(shown - expected),
                        withheld_wrongly=len(expected - shown),
                    )
                    if shown != expected:
                        wrong.append((seed, tool, question, sorted(shown ^ expected)))
                for _ in range(world.rng.randrange(1, 7)):
                    world.change()
                if world.rng.random() < 0.3:
                    world.change_sharing()
                clock.now += 60
    return tally, wrong


def _shown(searcher, caller, tool, world):
    """Return the labels of the channels and folder, and the ids of the Drive files."""
    hits = []
    if tool == "count":
        groups = searcher.count(caller, CountArguments(query=WORD, by="source"))["groups"]
        files = sum(one["count"] for one in groups if one["key"].startswith("drive:"))
        labels = {one["key"] for one in groups if not one["key"].startswith("drive:")}
        return labels | set(map(str, range(files)))
    if tool == "read":
        for item in ["rules.txt", *world.sharing.files, *(place.item for place in world.places)]:
            with suppress(NotFound):
                hits += searcher.read(caller, ReadArguments(ref=item))["hits"]
    else:
        asked = {"query": WORD, "mode": "keyword"} if tool == "search" else {"sort": "newest"}
        hits = searcher.search(caller, SearchArguments(limit=100, **asked))["hits"]
    return {
        one["items"][0] if one["source"].startswith("drive:") else one["source"] for one in hits
    }
