"""Seeded damage to every hand-written parser's input: a file is read or refused, and no more."""

import io
import random
import re
import zipfile
from collections import Counter

import pytest

from backscroll.errors import Unreadable
from tests.support import binary_documents, documents
from tests.support import rich_documents as rich

ROUNDS = 60
EXTREMES = [b"0", b"-1", b"", b"x", b"4000000000", b"1e999", b"16385", b"9" * 30]
TABLE = [["팀", "상반기", None], [None, "수량", "금액"], ["개발", (3, "0.0%"), (45776, 14)]]
SAMPLES = {kind: build() for kind, build in rich.RULE_FILES.items()} | {
    "xlsx": documents.xlsx({"a": TABLE}, merged=["A1:A2"]),
    "xls": documents.xls("a", rich.PRICES, records=[(0x5D, bytes(22)), (0x1B6, bytes(18))]),
    "pptx": rich.slide('<p:sp><a:chart r:id="r0"/></p:sp>', chart=rich.chart([1, 2], "0%")),
    "ppt": binary_documents.ppt([("계획", "3월 출시")]),
    "msg": binary_documents.msg({0x37: "회신", 0x1000: "본문"}, [("a.txt", b"note")]),
    "zip": documents.package({"a.csv": "a,b\n1,2", "b.docx": rich.rules_docx()}),
    "html": b"<style>.a{display:none}</style><ol start=2><li class=a>x<li>y</ol>"
    b"<table><tr><td colspan=2 rowspan=2>a<td>b<tr><td>1</table>",
    "eml": b"From: a@example.com\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nbody\n--b\n"
    b"Content-Disposition: attachment; filename=a.md\n\n# a\n|a|b|\n|-|-|\n|1|2|\n--b--\n",
}


def mutated(data, chance):
    """Inside a package, so that the damage gets past its checksums."""
    if data.startswith(b"PK") and chance.random() < 0.9:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = chance.choice(sorted(members))
        return documents.package(members | {name: mutated(members[name], chance)})
    numbers = list(re.finditer(rb"(?<=[\">=a-z])\d+", data))
    tags = list(re.finditer(rb' [\w:]+="[^"]*"|<[^<>]*/>|\{[^{}]*\}', data))
    if data.startswith((b"<", b"{")) and numbers and chance.random() < 0.5:
        found, new = chance.choice(numbers), chance.choice(EXTREMES)
    elif data.startswith((b"<", b"{")) and tags and chance.random() < 0.8:
        found = chance.choice(tags)
        new = found[0] * chance.choice([0, 2])
    else:
        damaged, filled = bytearray(data), [at for at, byte in enumerate(data) if 0 < byte < 255]
        for at in chance.choices(filled, k=chance.randint(1, 3)):
            damaged[at] = chance.choice([0, 255, chance.randrange(256)])
        return bytes(damaged)
    return data[: found.start()] + new + data[found.end() :]


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_is_read_or_refused_without_running_to_a_limit(read, kind):
    chance, outcomes = random.Random(kind), Counter()
    for _ in range(ROUNDS):
        try:
            sections = read(mutated(SAMPLES[kind], chance), f"a.{kind}")
        except Unreadable as refusal:
            assert "files.timeout_seconds" not in refusal.detail
            outcomes[refusal.reason] += 1
        else:
            assert sum(len(section.text) for section in sections) < 100_000
            outcomes["read"] += 1
    assert outcomes["read"] > ROUNDS / 10  # or the damage never reached the parser
