"""Peak memory while a 50,000-row workbook and a 500-page PDF are indexed. Linux only.

Each goes through a real `backscroll sync`. The figure adds up every process's own peak, the
worker's included, so it is an upper bound on what was resident at any one time.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support import documents

ROWS, PAGES, LINES_PER_PAGE = 50_000, 500, 55
BUDGET_MEGABYTES = 400
LAST_WORD = "zyzzogeton"
BACKSCROLL = str(Path(sys.executable).with_name("backscroll"))


def vocabulary(chance, letters, lengths):
    return ["".join(chance.choices(letters, k=chance.choice(lengths))) for _ in range(20_000)]


def workbook():
    chance = random.Random(1)
    syllables = [chr(code) for code in chance.sample(range(0xAC00, 0xD7A4), 600)]
    words = vocabulary(chance, syllables, [2, 3, 4])
    rows = [["번호", "날짜", "거래처", "품목", "담당", "수량", "단가", "금액", "할인", "비고"]]
    for number in range(ROWS):
        count, price = chance.randrange(1, 999), chance.randrange(100, 999_999)
        figures = [count, (price, 3), (count * price, '"₩"#,##0'), (chance.random(), "0.0%")]
        day, note = (45000 + number // 50, 14), " ".join(chance.choices(words, k=8))
        rows.append([f"PO-{number:06}", day, *chance.choices(words, k=3), *figures, note])
    rows[-1][-1] = LAST_WORD
    return documents.xlsx({"매출": rows})


def pdf():
    chance = random.Random(2)
    words = vocabulary(chance, "abcdefghiklmnoprstuw", range(2, 10))
    pages = [
        [" ".join(chance.choices(words, k=13)) + "." for _ in range(LINES_PER_PAGE)]
        for _ in range(PAGES)
    ]
    pages[-1][-1] = LAST_WORD
    return documents.pdf(pages)


def note_peaks(pid, peaks):
    with suppress(OSError, IndexError):  # it has just ended
        status = Path(f"/proc/{pid}/status").read_text()
        peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                note_peaks(int(child), peaks)


def measure(name, content):
    with tempfile.TemporaryDirectory() as root:
        Path(root, "files").mkdir()
        Path(root, "files", name).write_bytes(content)
        Path(root, "backscroll.toml").write_text('[departments.a]\nsources = ["folder:files"]\n')
        peaks, start = {}, time.monotonic()
        with subprocess.Popen([BACKSCROLL, "sync"], cwd=root, stdout=subprocess.DEVNULL) as sync:
            while sync.poll() is None:
                note_peaks(sync.pid, peaks)
                time.sleep(0.01)
        seconds = time.monotonic() - start
        search = [BACKSCROLL, "search", LAST_WORD, "-d", "a", "--json"]
        hits = json.loads(subprocess.check_output(search, cwd=root))["hits"]
    if sync.returncode or not hits or len(peaks) < 2:
        sys.exit(f"{name} was not indexed to its end, or its worker was not seen.")
    total, own = sum(peaks.values()), peaks[sync.pid]
    print(
        f"{name} ({len(content) / 2**20:.1f} MB): {total:.0f} MB at most "
        f"(sync {own:.0f}, worker {total - own:.0f}), {seconds:.1f} s, to {hits[0]['locator']}"
    )
    return total


if __name__ == "__main__":
    if max(measure("workbook.xlsx", workbook()), measure("manual.pdf", pdf())) >= BUDGET_MEGABYTES:
        sys.exit(f"Over the budget of {BUDGET_MEGABYTES} MB.")
