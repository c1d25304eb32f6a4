import pytest

from tests.support.deployment import Deployment
from tests.support.mattermost import MattermostServer


@pytest.fixture
def chat():
    with MattermostServer() as server:
        server.add_channel("acme/dev", "개발팀", private=True)
        server.add_channel("acme/sales", "영업팀")
        server.add_channel("acme/town-square", "Town Square")
        yield server


@pytest.fixture
def empty(tmp_path, monkeypatch):
    """A deployment whose folder holds nothing yet."""
    for variable in ("MATTERMOST_TOKEN", "SLACK_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    site = Deployment(tmp_path / "site", "")
    for file in site.root.iterdir():
        file.unlink()
    return site


@pytest.fixture
def home(tmp_path):
    folder = tmp_path / "hermes"
    (folder / "profiles").mkdir(parents=True)
    return folder


@pytest.fixture
def add_profile(home, chat):
    def add(name, joined, allowed=()):
        token = chat.add_bot(f"{name}bot")
        for channel in joined:
            chat.join(channel, f"{name}bot")
        ids = ",".join(chat.channel(channel).id for channel in allowed)
        folder = home / "profiles" / name
        folder.mkdir()
        (folder / ".env").write_text(
            f"MATTERMOST_URL={chat.url}\nMATTERMOST_TOKEN={token}\n"
            f"MATTERMOST_ALLOWED_CHANNELS={ids}\n"
        )
        return folder

    return add
