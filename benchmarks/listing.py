"""What a model is given for a listing, against the text in it.

scripts/bench listing
"""

import json
import sys
import tempfile
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backscroll.hermes.plugin.tools import MAX_RESULT_CHARS, as_json, for_the_model
from backscroll.retrieval.arguments import SearchArguments
from backscroll.retrieval.searcher import Searcher
from backscroll.scope.access import Caller
from benchmarks.chat import LOGS, chat_log
from benchmarks.measuring import print_table
from benchmarks.office_chat import FOLDER
from tests.support.deployment import Deployment
from tests.support.mattermost import MattermostServer

LIMITS = (5, 10, 20, 50, 100)
DEPARTMENT = '[departments.all]\nsources = ["mattermost:acme/*"]\n'


def monday_of(time_ms):
    day = datetime.fromtimestamp(time_ms / 1000, UTC).date()
    return day - timedelta(days=day.weekday())


def busiest_week(times_ms):
    return Counter(map(monday_of, times_ms)).most_common(1)[0][0]


def post_office_chat(server):
    """Post it, since an export's messages have no links. Return its busiest week."""
    lines = (FOLDER / "chat.jsonl").read_text(encoding="utf-8").splitlines()
    for entry in map(json.loads, lines):
        if channel := entry.get("channel"):
            server.add_channel(f"acme/{channel['name']}", channel["display_name"])
        elif user := entry.get("user"):
            server.add_user(user["username"], user["first_name"], user["last_name"])
        elif post := entry.get("post"):
            root = ""
            for one in (post, *post["replies"]):
                said = (f"acme/{post['channel']}", one["message"], one["user"])
                posted = server.post(*said, at=one["create_at"], root=root)
                root = root or posted
    server.advance(ms=max(0, *(post.create_at - server.now_ms for post in server.posts.values())))
    return busiest_week(post.create_at for post in server.posts.values())


def ratios(site, monday=None):
    """Page through a week, or everything, at each limit, as the plugin does."""
    period = {"after": "2000-01-01"}
    if monday:
        period = {"after": str(monday), "before": str(monday + timedelta(weeks=1))}
    with closing(Searcher(site.settings)) as searcher:
        for limit in LIMITS:
            given = text = hits = 0
            cursor = None
            while cursor or not given:
                page = {"limit": limit, "cursor": cursor, "max_result_chars": MAX_RESULT_CHARS}
                result = searcher.search(Caller("all"), SearchArguments(**period, **page))
                given += len(as_json(for_the_model("rag_search", page, result)))
                text += sum(len(hit["text"]) for hit in result["hits"])
                hits += len(result["hits"])
                cursor = result["next_cursor"]
            if limit == LIMITS[0]:
                yield f"{text / hits:,.0f}"
            yield f"{given / text:.2f}"


def backfilled(server, folder):
    site = Deployment(folder, server.connection() + DEPARTMENT, server.env)
    site.backfill("mattermost:acme/*")
    return site


def measure(folder):
    for name in LOGS:
        monday = busiest_week(said.time_ms for said in chat_log(name))
        with MattermostServer() as server:
            week = [said for said in chat_log(name) if monday_of(said.time_ms) == monday]
            server.load(server.add_channel(f"acme/{name}"), week)
            yield f"{name}, busiest week", *ratios(backfilled(server, folder / name), monday)
    with MattermostServer() as server:
        monday = post_office_chat(server)
        linked = backfilled(server, folder / "linked")
    imported = Deployment(folder / "imported", DEPARTMENT)
    imported.import_(FOLDER / "chat.jsonl")
    for name, site in (("with links", linked), ("imported", imported)):
        yield f"Office chat {name}, busiest week", *ratios(site, monday)
        yield f"Office chat {name}, whole year", *ratios(site)


def main():
    if not FOLDER.is_dir():
        sys.exit(f"{FOLDER} is missing; docs/quality.md says what it holds")
    with tempfile.TemporaryDirectory() as folder:
        rows = list(measure(Path(folder)))
    print_table(("Listing", "Text of a hit", *(f"`limit` {n}" for n in LIMITS)), rows)


if __name__ == "__main__":
    main()
