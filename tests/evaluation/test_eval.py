import json
from math import log2

import pytest

from backscroll.errors import UsageError
from backscroll.evaluation.beir import read_corpus, read_labelled
from backscroll.evaluation.metrics import mark
from backscroll.evaluation.questions import read_questions
from tests.support.documents import xlsx
from tests.support.embeddings import EmbeddingServer
from tests.support.slack_exports import jsonl

CLEAN = 'question,expected,after\n"견적, 단가",a.md|b.md,2026-01-01\nno answer,,\n'
TOML = '[departments.dev]\nsources = ["folder:files"]\n'


def read(tmp_path, content):
    path = tmp_path / "questions.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(one.text, list(one.expected), one.filters) for one in read_questions(path)]


def write_beir(folder, corpus, queries, labels):
    (folder / "qrels").mkdir(parents=True)
    (folder / "corpus.jsonl").write_text(jsonl(corpus), encoding="utf-8")
    (folder / "queries.jsonl").write_text(jsonl(queries), encoding="utf-8")
    (folder / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{labels}")
    return folder


@pytest.fixture
def site(deploy):
    site = deploy(TOML)
    for name, text in {"leave.md": "연차는 15일", "a/x.md": "주차 안내", "b/x.md": "wifi"}.items():
        (site.root / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.root / "files" / name).write_text(text, encoding="utf-8")
    return site


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("cp949"),
        CLEAN.encode("utf-8-sig"),
        "질문\t정답\tAfter\n견적, 단가\ta.md | b.md\t2026-01-01\nno answer\n".encode("utf-16"),
        "Our list;;\n\n Expected ;Question;after;note\n"
        '"a.md\nb.md";견적, 단가;2026-01-01;x\n;no answer',
        CLEAN.replace("|b.md,2026-01-01", ',2026-01-01\n,,\n"견적, 단가",b.md,2026-01-01'),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [
        ("견적, 단가", ["a.md", "b.md"], {"after": "2026-01-01"}),
        ("no answer", [], {}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("what,a.md\n", "no header"),
        ("question,expected\n", "no question"),
        ("question,expected\n,a.md\n", "row 2 has no question"),
        ("question,expected\nwell, why,a.md\n", "row 2 has more cells"),
        ('question,expected\n"why,a.md\nwho,b.md\n', "never closed"),
        (b"PK\x03\x04broken", "no readable workbook"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


def test_a_workbook_is_read_from_the_sheet_that_has_the_header(tmp_path):
    rows = [["Question", "Expected", "after"], ["who?", 1042, (46023, 14)]]
    book = xlsx({"Notes": [["Fictional"]], "Questions": rows})
    assert read(tmp_path, book) == [("who?", ["1042"], {"after": "2026-01-01"})]


def test_marks_follow_their_definitions():
    marks = mark([["x"], ["x"], ["b"], ["y"], ["a"]], {"a": 2, "b": 1}, 3)
    assert marks == (2, pytest.approx((1 / log2(3)) / (2 + 1 / log2(3))), 0.5)
    assert mark([["a", "b"]], {"a": 1, "b": 1}, 10) == (1, 1, 1)
    assert mark([], {"a": 1}, 10) == (None, 0, 0)


def test_eval_scores_each_mode_and_lists_the_misses(site):
    rows = "연차,leave.md\n주차,a/x.md\nwifi,Leave\n주차 안내,gone.md\n퇴직연금,\n"
    (site.root / "q.csv").write_text(f"question,expected\n{rows}", encoding="utf-8")
    with EmbeddingServer() as server:
        site.configure(TOML + server.toml)
        site.sync()
        result = json.loads(site.cli("eval", "q.csv", "-d", "dev", "--json").stdout)
    assert list(result["modes"]) == ["keyword", "vector", "hybrid"]
    keyword = result["modes"]["keyword"]
    assert (keyword["found"], keyword["ndcg"], keyword["abstained"]) == (0.5, 0.5, 1)
    assert [miss["id"] for miss in keyword["misses"]] == ["row 4", "row 5"]
    assert result["modes"]["hybrid"]["found"] == 0.75
    assert "gone.md" in result["warnings"][0]
    printed = site.cli("eval", "q.csv", "-d", "dev", "--mode", "keyword")
    assert printed.returncode == 0
    assert "0.500" in printed.stdout and "wifi" in printed.stdout


def test_an_ambiguous_file_name_is_refused(site):
    site.sync()
    (site.root / "q.csv").write_text("question,expected\nwifi,x.md\n")
    refused = site.cli("eval", "q.csv", "-d", "dev")
    assert refused.returncode == 2 and "Several files" in refused.stderr


def test_a_beir_corpus_of_files_and_chat_is_indexed_apart(site, tmp_path):
    said = {"channel": "ops", "author": "Ann", "ts": "2026-01-01T09:00:00Z"}
    corpus = [
        {"_id": "../pear", "title": "Apples", "text": "They are red."},
        {"_id": 2, "text": "<b> & plums", **said},
        {"_id": 3, "text": "at the same moment", **said},
    ]
    texts = {"q1": "apple", "q2": "plum", "q3": "pear", "unlabelled": "red"}
    queries = [{"_id": name, "text": text} for name, text in texts.items()]
    labels = "q1\t../pear\t1\nq2\t2\t2\nq3\t../pear\t1\n"
    folder = write_beir(tmp_path / "set", corpus, queries, labels)
    result = json.loads(site.cli("eval", folder, "--json").stdout)
    assert (result["questions"], result["warnings"]) == (3, [])
    assert [miss["id"] for miss in result["modes"]["keyword"]["misses"]] == ["q3"]
    assert not site.data.exists()


def test_a_bad_beir_line_is_named(tmp_path):
    folder = write_beir(tmp_path, [{"text": "no id"}], [{"_id": "q", "text": "x"}], "q d 1\n")
    with pytest.raises(UsageError, match=r"test\.tsv, line 2"):
        read_labelled(folder)
    with pytest.raises(UsageError, match=r"corpus\.jsonl, line 1"):
        list(read_corpus(folder))
