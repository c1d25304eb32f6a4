import re

from backscroll.demo import indexed_sample
from tests.support.deployment import Deployment


def test_demo_cites_its_answers_and_ignores_the_configuration(tmp_path):
    result = Deployment(tmp_path, "this is not TOML").cli("demo")

    assert (result.returncode, result.stderr) == (0, "")
    introduction, quote, rollback, handbook, password, refused = result.stdout.split("\n# ")
    assert "fictional" in introduction
    assert "이서연: 할인은 7%까지만" in quote
    assert re.search(r"https://slack\.com/archives/C\w+/p\d{16}", quote)
    assert "Rolled back to v2.3.0" in rollback
    assert "folder:handbook" in handbook and "12만 원" in handbook
    assert "스테이징 관리자" in password and "Fictional-pass" not in password
    assert "Nothing was found." in refused
    assert len(result.stdout.splitlines()) < 60
    assert sorted(path.name for path in tmp_path.iterdir()) == [".env", "backscroll.toml"]


def test_the_index_holds_no_secret_and_is_removed():
    with indexed_sample() as sample:
        data = sample.settings.data_path
        stored = b"".join(path.read_bytes() for path in data.rglob("*") if path.is_file())
        assert b"Rolled back" in stored
        assert b"Fictional-pass" not in stored and b"5100000" not in stored
        assert len(set(sample.tokens.values())) == 2
    assert not data.parent.exists()
