"""Indexed text and names, on their way out to a bot and to a terminal."""

import json
from contextlib import closing

import pytest

from backscroll.scope.access import Caller
from backscroll.service.registry import Registry

MARKERS = ("<think>", "@channel", "MEDIA:", "[SILENT]", "![a]")


@pytest.fixture
def site(deploy):
    site = deploy('[departments.d]\nsources = ["folder:@channel"]')
    (site.root / "@channel").mkdir()
    (site.root / "@channel" / f"{' '.join(MARKERS)} \u202etxt.md").write_text("quokka \u2067 tail")
    assert site.sync().ok
    return site


def test_no_string_of_a_result_is_live_and_its_names_still_work(site):
    with closing(Registry(site.config)) as registry:
        result = registry.call(Caller("d"), "rag_search", {"query": "quokka"})
        (hit,) = result["hits"]
        read = registry.call(Caller("d"), "rag_read", {"ref": hit["ref"]})
        again = registry.call(Caller("d"), "rag_search", {"source": hit["source"]})
        counted = registry.call(Caller("d"), "rag_count", {"source": hit["source"], "by": "source"})
    assert counted["groups"] == [{"key": hit["source"], "count": 1, "refs": [hit["ref"]]}]
    assert again["hits"][0]["ref"] == read["hits"][0]["ref"] == hit["ref"]
    assert not [marker for marker in MARKERS if marker in json.dumps([result, read, again])]


def test_a_terminal_gets_no_direction_control_and_json_keeps_it(site):
    plain, as_json = (
        site.cli("search", "quokka", "-d", "d", *flags).stdout for flags in ([], ["--json"])
    )
    assert "\\u202etxt.md" in plain and "\u202e" in json.loads(as_json)["hits"][0]["title"]
    assert not [live for live in (*MARKERS, "\u202e", "\u2067") if live in plain + as_json]
