"""Codes and Korean, as they leave the command line, the service and the plugin."""

import json

import pytest

from backscroll.hermes.plugin.compact import without_codes
from tests.support.company import request

TOKEN = "t" * 40
TOML = '[departments.dev]\ntoken_env = "TOKEN"\nsources = ["folder:docs"]\n'
KEYWORD_ONLY = "임베딩 모델이 설정되지 않아 키워드로만 검색했습니다."
UNSUPPORTED = "지원하지 않는 형식: PDF, DOCX, XLSX 또는 UTF-8 텍스트로 저장하세요"


@pytest.fixture
def site(deploy):
    site = deploy(TOML, {"TOKEN": TOKEN})
    (site.root / "docs").mkdir()
    (site.root / "docs/walrus.txt").write_text("Nothing was found. A walrus said so.")
    (site.root / "docs/plan: 1.bin").write_bytes(bytes(range(256)))
    site.sync()
    return site


def test_the_locale_chooses_korean_and_json_stays_english(site, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "ko")
    found = site.cli("search", "walrus", "-d", "dev")
    assert "Nothing was found. A walrus" in found.stdout
    assert found.stderr == f"경고: {KEYWORD_ONLY}\n"
    assert f"건너뜀: folder:docs plan: 1.bin: {UNSUPPORTED}" in site.cli("status").stdout
    (failure,) = json.loads(site.cli("status", "--json").stdout)["departments"]["dev"]["failures"]
    assert failure["reason"].startswith("unsupported: save it")
    assert failure["reason_code"]["code"] == "file.unsupported"


def test_the_setting_outranks_the_locale_even_in_a_broken_file(deploy, monkeypatch):
    assert "올바른 TOML이 아닙니다" in deploy('language = "ko"\nbots = [\n').cli("status").stderr
    monkeypatch.setenv("LANGUAGE", "ko")
    refused = deploy('language = "en"\n' + TOML).cli("status", "-d", "ops")
    assert refused.stderr.startswith("Error: There is no department `ops`")


def test_the_console_gets_korean_and_the_tools_get_codes(site):
    with site.serve() as url:

        def ask(path, body=None):
            return request(url, path, body, token=TOKEN, headers={"Accept-Language": "ko"})[1]

        assert ask("/console/search", {"query": "walrus"})["warnings"] == [KEYWORD_ONLY]
        assert ask("/console/overview")["files"][0]["reason"] == UNSUPPORTED
        assert ask("/console/search", {})["error"]["message"].startswith("찾을 내용이 없습니다")
        found = ask("/v1/tools/rag_search", {"query": "walrus"})
        refused = ask("/v1/tools/rag_search", {})
    assert found["warnings"][0].startswith("No embedding model")
    assert found["warning_codes"] == [{"code": "search.no_model", "params": {}}]
    assert refused["error"]["message_code"]["code"] == "argument.nothing_to_look_for"
    assert set(found) - set(without_codes(found)) == {"warning_codes"}
    assert set(without_codes(refused)["error"]) == {"code", "message"}
