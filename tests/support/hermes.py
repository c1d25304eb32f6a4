"""The real Hermes gateway, between the test Mattermost and a scripted model.

with ChatModel() as model:
    hermes = HermesHome(tmp_path, mattermost, model)
    sales = hermes.add_bot("sales", ["acme/sales"])
    site.cli("hermes", "install", "--home", hermes.path, "--profile", "sales", ...)
    with sales.running():
        answer = sales.ask("견적?", [("rag_search", {"query": "견적"})])
    assert "/pl/" in answer.text
"""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.chat_model import Script, cite
from tests.support.programs import venv_program

REPEAT_SECONDS = 3
PATIENCE_SECONDS = 120  # for a loaded machine; a quiet one needs under ten
# All but the model keeps Hermes from calling out, or from posting more than its answers.
CONFIG = """\
# {name}'s own settings
model:
  provider: custom
  default: scripted
  base_url: {model_url}/v1
  api_key: fake-model-key
  context_length: 128000
model_catalog:
  enabled: false
security:
  tirith_enabled: false
  allow_lazy_installs: false
curator:
  enabled: false
auxiliary:
  title_generation:
    enabled: false
kanban:
  dispatch_in_gateway: false
display:
  tool_progress: "off"
"""


def snapshot(folder, without=()):
    """Every file's bytes by relative path, but for the top-level names in `without`."""
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {str(at): (folder / at).read_bytes() for at in files if at.parts[0] not in without}


def hermes_program():
    """The pinned release, unless BACKSCROLL_TEST_HERMES names another's `hermes`."""
    if not (named := os.environ.get("BACKSCROLL_TEST_HERMES")):
        return venv_program("hermes", "hermes")
    found = shutil.which(named)
    assert found, f"BACKSCROLL_TEST_HERMES is {named}, which is not a program"
    return Path(found).absolute()


class HermesHome:
    def __init__(self, folder, mattermost, model):
        self.program = hermes_program()
        self.mattermost, self.model = mattermost, model
        self.user_home = folder
        self.path = folder / ".hermes"
        self.path.mkdir(parents=True)
        (self.path / "config.yaml").write_text(
            CONFIG.format(name="default", model_url=model.origin)
        )
        (self.path / ".env").write_text("# the default profile has no bot\n")

    def add_bot(self, name, channels, *, config="", env=None):
        """A profile, and its account `NAMEbot` in these channels, where anyone may ask it."""
        bot = Bot(self, name, channels[0])
        token = self.mattermost.add_bot(bot.user)
        for channel in channels:
            self.mattermost.join(channel, bot.user)
        ids = [self.mattermost.channel(channel).id for channel in channels]
        variables = {
            "MATTERMOST_URL": self.mattermost.url,
            "MATTERMOST_TOKEN": token,
            "MATTERMOST_ALLOW_ALL_USERS": "true",
            "MATTERMOST_ALLOWED_CHANNELS": ",".join(ids),
            "MATTERMOST_HOME_CHANNEL": ids[0],
            "MATTERMOST_REPLY_MODE": "thread",
        } | (env or {})
        bot.path.mkdir(parents=True)
        (bot.path / ".env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
        own = CONFIG.format(name=name, model_url=self.model.origin)
        (bot.path / "config.yaml").write_text(own + config)
        return bot


@dataclass
class Question:
    post: str
    script: Script
    text: str = ""  # the reply, once it has been posted


class Bot:
    def __init__(self, home, name, channel):
        self.home, self.name, self.channel = home, name, channel
        self.mattermost = home.mattermost
        self.user = f"{name}bot"
        self.path = home.path / "profiles" / name
        self._output = home.user_home / f"{name}.log"
        self._process = None
        self._env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(home.user_home),
            "HERMES_HOME": str(home.path),
        }

    def command(self, *arguments):
        """Run `hermes` in this profile, and return what it printed."""
        done = subprocess.run(
            [self.home.program, "-p", self.name, *arguments],
            env=self._env,
            cwd=self.home.user_home,
            input="",
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def running(self):
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                [self.home.program, "-p", self.name, "gateway", "run"],
                env=self._env,
                cwd=self.home.user_home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            self.wait_for(lambda: self.mattermost.is_listening(self.user), "the websocket")
            yield self
        finally:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(20)
            with suppress(ProcessLookupError):  # also the shells that its terminal left
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def ask(self, text, calls=(), reply=cite, **where):
        """Mention the bot, have the model make these calls, and wait for the posted reply."""
        return self.answer(self.mention(text, calls, reply, **where))

    def follow_up(self, question, text, **who):
        """Ask again in a question's thread, which is answered only after that turn's uploads.

        Hermes can drop a message that arrives just as a turn ends, so it is repeated until heard.
        """
        again = self.mention(text, root=question.post, **who)
        repeat_at = time.monotonic() + REPEAT_SECONDS

        def heard():
            nonlocal repeat_at
            if not again.script.requests and time.monotonic() > repeat_at:
                self.say(f"{text} {again.script.tag}", root=question.post, **who)
                repeat_at = time.monotonic() + 4 * REPEAT_SECONDS
            return again.script.requests

        self.wait_for(heard, "the follow-up")
        return self.answer(again)

    def mention(self, text, calls=(), reply=cite, *, release=None, **where):
        script = self.home.model.script(calls, reply, release)
        return Question(self.say(f"{text} {script.tag}", **where), script)

    def say(self, text, *, user="mina", channel=None, **post):
        return self.mattermost.post(channel or self.channel, f"@{self.user} {text}", user, **post)

    def answer(self, question):
        tag = question.script.tag
        last = self.wait_for(lambda: [post for post in self.posts() if tag in post.message], tag)[0]
        # A long reply is posted in parts.
        asked_ms = self.mattermost.posts[question.post].create_at
        parts = [post for post in self.posts(last.root_id) if post.create_at > asked_ms]
        question.text = "\n".join(post.message for post in parts)
        return question

    def posts(self, root=None):
        return [
            post for post in self.mattermost.posts_by(self.user) if root in (None, post.root_id)
        ]

    def wait_for(self, condition, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                said = [post.message for post in self.posts()[-3:]]
                log = self._output.read_text(errors="replace")[-3000:]
                raise AssertionError(f"{self.name}: no sign of {what}; it said {said}\n{log}")
            time.sleep(0.05)
        return found
