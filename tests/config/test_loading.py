import codecs

import pytest

from backscroll.config import find_config, load_settings
from backscroll.errors import UsageError

DEV = "[departments.dev]\n"
CHAT = '[connections.mattermost]\nurl = "https://chat.example.com"\ntoken_env = "T"\n'


def load(folder, toml):
    (folder / "backscroll.toml").write_text(toml, encoding="utf-8")
    return load_settings(folder / "backscroll.toml")


def test_only_departments_are_required(tmp_path):
    settings = load(tmp_path, DEV)
    assert (settings.data_path, settings.timezone) == (tmp_path / "data", "UTC")


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        ("", "`departments` is missing"),
        ("[departments", "not valid TOML"),
        ("data_dir = “data”\n" + DEV, "straight quotes"),
        ('timezon = "UTC"\n' + DEV, "unknown key `timezon`; did you mean `timezone`?"),
        (DEV + "source = []", "`departments.dev`: unknown key `source`; did you mean `sources`?"),
        ('timezone = "Seoul"\n' + DEV, "Asia/Seoul"),
        ('redact = ["("]\n' + DEV, "not a regular expression"),
        ('redact = ["x*"]\n' + DEV, "matches empty text"),
        (DEV + 'reads = ["compny"]\n[departments.company]', "did you mean `company`?"),
        (DEV + 'sources = ["acme/dev"]', "CONNECTION:PATH"),
        (DEV + 'sources = "slack:dev"', "valid list"),
        (DEV + 'sources = ["drive:abc"]', "needs a [connections.drive]"),
        (DEV + 'restricted = ["folder:a"]', "only a channel"),
        (DEV + 'sources = ["slack:a"]\n[departments.b]\nsources = ["slack:A"]', "both dev and b"),
        (
            DEV + 'sources = ["folder:a"]\n[departments.b]\nsources = ["folder:./a/b"]',
            "both dev and b",
        ),
        ('[departments."../x"]', "letters, digits"),
        (DEV + "[departments.DEV]", "only in case"),
        (DEV + '[connections.chat]\nurl = "https://x.example"', "needs a `type`"),
        (DEV + CHAT.replace("https://", ""), "whole address"),
        (DEV + CHAT.replace("https://", "https://me:fakesecret@"), "no credentials"),
        (DEV + CHAT.replace('"T"', '"xoxb-fakesecret"'), "put the secret in .env"),
        (DEV + CHAT + 'token = "fakesecret"', "did you mean `token_env`?"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_gets_one_sentence_with_its_remedy(tmp_path, toml, complaint):
    with pytest.raises(UsageError) as error:
        load(tmp_path, toml)
    message = str(error.value)
    assert complaint in message and "backscroll.toml" in message
    assert "\n" not in message and "fakesecret" not in message


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "cp949"),
    ],
)
def test_files_saved_by_notepad_read_the_same(tmp_path, mark, encoding):
    files = {
        "backscroll.toml": 'exclude = ["*급여*"]  # 주석\n[departments."영업"]\n',
        ".env": 'FIRST=a$b{c}\n# 주석\nexport SECOND = "둘" \n',
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))
    settings = load_settings(tmp_path / "backscroll.toml")
    assert (settings.exclude, list(settings.departments)) == (["*급여*"], ["영업"])
    assert (settings.secret("FIRST"), settings.secret("SECOND")) == ("a$b{c}", "둘")


def test_the_environment_wins_over_dotenv(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("SOME_TOKEN=file")
    monkeypatch.setenv("SOME_TOKEN", "environment")
    settings = load(tmp_path, DEV)
    assert settings.secret("SOME_TOKEN") == "environment"
    with pytest.raises(UsageError, match=r"OTHER_TOKEN is not set.*\.env"):
        settings.secret("OTHER_TOKEN")


def test_the_flag_wins_over_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("BACKSCROLL_CONFIG", str(tmp_path / "a.toml"))
    assert find_config(None) == tmp_path / "a.toml"
    assert find_config(tmp_path / "b.toml") == tmp_path / "b.toml"
