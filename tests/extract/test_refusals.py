import random
import struct

import pytest

from backscroll.errors import Unreadable
from backscroll.extract import limits
from tests.support import documents

NOISE = random.Random(1).randbytes(5000)
WORKBOOK = documents.xlsx({"a": [["confidential", 1], ["b", 2]]})
PASSWORD = b"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>" % ((b"x" * 32,) * 2)


def claiming_to_unpack_to(size, content):
    at = content.index(b"PK\x01\x02") + 24
    return content[:at] + struct.pack("<I", size) + content[at + 4 :]


CASES = {
    "encrypted": {
        "a.pdf": documents.pdf([["confidential"]], trailer=PASSWORD),
        "a.docx": documents.compound_file({"EncryptionInfo": b"", "EncryptedPackage": NOISE}),
        "a.odt": documents.opendocument(
            "text", "", {"META-INF/manifest.xml": "<manifest:encryption-data/>"}
        ),
        "drm.xlsx": b"SCDSA004" + NOISE,
        "a.eml": b"From: a@example.com\nContent-Type: application/pkcs7-mime\n\nAAAA",
    },
    "damaged": {
        "cut.xlsx": WORKBOOK[:-100],
        "cut.xls": documents.xls("a", [["confidential"]])[:700],
        "cut.pdf": documents.pdf([["confidential"]])[:60],
        "cut.rtf": rb"{\rtf1 {confidential}",
        "noise.hwp": NOISE,
        "zeros.docx": bytes(4096),
        "a.docx": documents.package({"word/document.xml": "<confidential"}),
        "a.hwpx": documents.hwpx(["<confidential"]),
        "a.odt": documents.opendocument("text", "<confidential"),
    },
    "oversized": {
        "a.xlsx": claiming_to_unpack_to(2**31, WORKBOOK),
        "a.pdf": documents.pdf([[]] * (limits.MAX_PAGES + 1)),
        "a.ods": documents.opendocument(
            "spreadsheet",
            '<table:table><table:table-row table:number-rows-repeated="1000000">'
            f"<table:table-cell><text:p>{'confidential' * 999}</text:p></table:table-cell>"
            "</table:table-row></table:table>",
        ),
    },
    "unsupported": {
        "a.mp4": NOISE,
        "a.jar": documents.package({"META-INF/MANIFEST.MF": "confidential"}),
        "a.msg": documents.compound_file({"Properties": b"confidential"}),
    },
    "no text": {
        "empty.docx": b"",
        "blank.txt": b" \r\n",
        "blank.xlsx": documents.xlsx({"a": []}),
        "blank.pdf": documents.pdf([[]]),
        "a.png": documents.png(1, 1, b"\0"),
    },
}


@pytest.mark.parametrize(("reason", "name"), [(r, name) for r in CASES for name in CASES[r]])
def test_a_bad_file_is_refused_with_its_reason_and_the_next_is_read(read, reason, name):
    with pytest.raises(Unreadable) as refusal:
        read(CASES[reason][name], name)
    assert refusal.value.reason == reason
    assert refusal.value.detail
    assert "confidential" not in str(refusal.value)
    assert read("next", "next.txt")[0].text == "next"


def test_the_size_limit(read, extractor_with):
    with pytest.raises(Unreadable, match=r"oversized.*files.max_megabytes"):
        read(b"a" * (2**20 + 1), "a.txt", using=extractor_with(max_megabytes=1))


def test_random_damage_never_passes_for_a_passing_trouble(read):
    chance = random.Random(4)
    samples = [WORKBOOK, documents.docx(["a"]), documents.xls("a", [["a"]]), documents.pdf([["a"]])]
    reasons = set()
    for sample in samples * 25:
        content = bytearray(sample)
        for _ in range(4):
            content[chance.randrange(len(content))] = chance.randrange(256)
        try:
            read(content, "a")
        except Unreadable as refusal:
            reasons.add(refusal.reason)
    assert "damaged" in reasons
