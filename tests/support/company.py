"""A fictional company on a Mattermost test server, with departments that must stay apart."""

import json
import urllib.error
import urllib.request
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.support.mattermost import MattermostServer

SEOUL = ZoneInfo("Asia/Seoul")
TOKENS = {name: f"fake-{name}-token" for name in ("dev", "sales", "finance")}
DEPARTMENTS = """
[departments.company]
sources = ["mattermost:acme/town-square", "folder:handbook"]

[departments.dev]
token_env = "DEV_TOKEN"
sources = ["mattermost:acme/dev"]
reads = ["company"]

[departments.sales]
token_env = "SALES_TOKEN"
sources = ["mattermost:acme/sales"]
reads = ["dev"]

[departments.finance]
token_env = "FINANCE_TOKEN"
sources = ["mattermost:acme/finance"]
restricted = ["mattermost:acme/board"]
"""


def at(written):
    return int(datetime.fromisoformat(written).replace(tzinfo=SEOUL).timestamp() * 1000)


class Company:
    def __init__(self, deploy):
        self.chat = MattermostServer()
        names = ("town-square", "dev", "sales", "finance", "board")
        self.channels = {name: self.chat.add_channel(f"acme/{name}") for name in names}
        self.chat.add_user("minsu", "민수", "김", "Max")
        self.chat.add_user("jiwon", "지원", "이")
        self.chat.add_user("hana", "하나", "김")
        tokens = {f"{name.upper()}_TOKEN": token for name, token in TOKENS.items()}
        self.env = self.chat.env | tokens
        self.site = deploy(self.toml(), env=self.env)
        self.handbook = self.site.root / "handbook"
        self.handbook.mkdir()
        (self.handbook / "welcome.md").write_text("Welcome to a fictional company.")

    def toml(self, top="", tables="", departments=DEPARTMENTS):
        connection = self.chat.connection(retries=0)
        return f'timezone = "Asia/Seoul"\n{top}\n{connection}{departments}\n{tables}'

    def say(self, channel, text, user="minsu", when=None, **options):
        return self.chat.post(self.channels[channel], text, user, at=when and at(when), **options)

    def sync(self):
        report = self.site.sync(full=True)
        assert report.ok, report.failures
        return self.site


def request(url, path, body=None, *, token=None, headers=None):
    """The status and JSON of an answer. Bytes go as they are, and a body makes it a POST."""
    headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        answer = opener.open(urllib.request.Request(url + path, data, headers), timeout=60)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, json.load(answer)


def call(url, department, tool="rag_search", *, headers=None, **arguments):
    return request(url, f"/v1/tools/{tool}", arguments, token=TOKENS[department], headers=headers)
