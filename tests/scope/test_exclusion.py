import unicodedata
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.scope.exclusion import Exclusion


@pytest.mark.parametrize(
    ("pattern", "excluded", "kept"),
    [
        ("*급여*", ["3월 급여.xlsx", "인사/급여대장/3월.xlsx"], ["급/여.txt"]),
        ("*.XLSX", ["a.xlsx", "a/B.Xlsx"], ["a.xlsx.txt"]),
        ("contracts/*", ["contracts/a", "2024/contracts/a/b.pdf"], ["contracts", "subcontracts/a"]),
        ("/contracts/*", ["contracts/a/b.pdf"], ["2024/contracts/a.pdf"]),
        ("./hr", ["hr/a.pdf"], ["old/hr/a.pdf"]),
        ("hr/", ["hr/a.pdf", "x/HR/y/a.pdf"], ["chrome/a.pdf", "hr.pdf"]),
        ("\\hr\\pay\\", ["hr/pay/a.pdf"], ["x/hr/pay/a.pdf", "hr/a.pdf"]),
        ("**/hr/**", ["hr/a", "x/hr/y/a"], ["x/hr"]),
        ("hr/**/*.pdf", ["hr/a.pdf", "x/hr/y/z/a.pdf"], ["hr/a.txt", "a.pdf"]),
        ("hr/*.pdf", ["hr/a.pdf", "hr/2024/a.pdf"], ["hr/a.txt", "x/a.pdf"]),
        ("[대외비]*", ["[대외비] 계획.hwp", "x/[대외비]/a.hwp"], ["대.hwp", "비용.hwp"]),
        ("pay?.csv", ["pay1.csv", "pay월.csv"], ["pay.csv", "pay12.csv", "pay/.csv"]),
        ("a+b (1).txt", ["a+b (1).txt"], ["aab 1.txt"]),
        (" hr ", ["hr/a", "hr /a"], ["hra"]),
        ("", [], ["a", ""]),
        ("/", [], ["a"]),
    ],
)
def test_patterns_as_people_type_them(pattern, excluded, kept):
    exclusion = Exclusion([pattern], keys=False)
    assert [path for path in excluded + kept if exclusion.excludes(path)] == excluded


@pytest.mark.parametrize("pattern_form", ["NFC", "NFD"])
@pytest.mark.parametrize("path_form", ["NFC", "NFD"])
def test_unicode_form_makes_no_difference(pattern_form, path_form):
    exclusion = Exclusion([unicodedata.normalize(pattern_form, "연봉?약*")], keys=False)
    assert exclusion.excludes(unicodedata.normalize(path_form, "인사/연봉계약서.hwp"))


@pytest.mark.parametrize(
    "path", [".env", "app/.env.local", "prod.ENV", "a/tls.pem", "id_rsa", ".ssh/config", "NPKI/a/b"]
)
def test_key_files_are_excluded_unless_switched_off(path):
    assert Exclusion([], keys=True).excludes(path)
    assert not Exclusion([], keys=False).excludes(path)


@pytest.mark.parametrize("path", ["environment.md", "keynote.pdf", "key.txt", "3.Key/results.pdf"])
def test_names_that_resemble_key_files_stay(path):
    assert not Exclusion([], keys=True).excludes(path)


def test_many_wildcards_do_not_backtrack():
    assert not Exclusion(["*a" * 30 + "b", "a/**/" * 30 + "b"], keys=False).excludes("a/" * 500)


def names(alphabet):
    return st.lists(st.text(alphabet, min_size=1, max_size=3), min_size=1, max_size=4)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(names("ab*").filter(lambda parts: "**" not in parts), names("ab"), st.booleans())
def test_agrees_with_fnmatch_on_every_stretch_of_the_path(pattern, path, anchored):
    starts = [0] if anchored else range(len(path))
    stretches = [path[start:end] for start in starts for end in range(start + 1, len(path) + 1)]
    expected = any(
        fnmatchcase("/".join(stretch), "/".join(pattern))
        for stretch in stretches
        if anchored or len(pattern) > 1 or len(stretch) == 1
    )
    exclusion = Exclusion(["/" * anchored + "/".join(pattern)], keys=False)
    assert exclusion.excludes("/".join(path)) == expected


@pytest.mark.parametrize(
    ("exception", "let_in", "kept_out"),
    [
        ("*guide*", ["pay guide.pdf", "a/pay guide.pdf"], ["pay guide/a.xls", "pay/guide.pdf"]),
        ("pay/guides", ["pay/guides/a.pdf", "a/pay/guides/b/c.pdf"], ["pay/a.pdf"]),
        ("/pay.pdf", ["pay.pdf"], ["a/pay.pdf"]),
        ("/*", ["pay/a.pdf"], ["a.pem", "pay/.env", ".ssh/config"]),
        ("a.pem", [], ["a.pem"]),
    ],
)
def test_exceptions(exception, let_in, kept_out):
    exclusion = Exclusion(["*pay*"], keys=True, exceptions=[exception])
    assert list(filter(exclusion.excludes, let_in + kept_out)) == kept_out


def test_an_exception_for_the_root_does_not_reach_into_an_archive():
    exclusion = Exclusion(["*pay*"], keys=False, exceptions=["/pay.pdf", "/b.zip"])
    assert exclusion.excludes("pay.pdf", "a.zip") and not exclusion.excludes("pay.pdf", "b.zip")
