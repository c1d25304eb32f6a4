"""The console in headless Chromium. One browser and one service serve every test."""

import re
import subprocess

import pytest
from selenium.webdriver import Keys

from backscroll.clock import now_ms
from backscroll.index.opening import open_store
from tests.console.browser import Proxy, chromium
from tests.support.company import TOKENS, Company, at, call, request
from tests.support.deployment import Deployment, wait_for

pytestmark = pytest.mark.xdist_group("console")

DEV = TOKENS["dev"]
MARKUP = "<b onmouseover=alert(1)><i>"


def write_history(company):
    say, chat = company.say, company.chat
    say("dev", "배포서버 디스크가 가득 찼습니다", when="2026-01-05T10:00")
    say("dev", "빌드 캐시를 지웠습니다", "jiwon", "2026-01-05T10:50")
    say("dev", "쿠버네티스 업그레이드를 마쳤습니다", when="2026-01-20T23:59")
    say("dev", "누리유통 수수료율은 7%로 확정합니다", when="2026-02-02T10:00")
    say("dev", "누리 쪽은 다음 달부터 5프로로 낮춥니다", when="2026-04-01T10:00")
    say("dev", "스테이징 접속 권한은 누구한테 신청하나요?", when="2026-02-10T18:40")
    say("dev", "인프라팀에 티켓을 남기세요", "jiwon", "2026-02-11T09:40")
    say("dev", "회의실 예약은 " + "아주 " * 700, "mina", "2026-02-11T10:35")
    chat.edit(say("dev", "The pinned runbook", when="2026-02-15T10:00"), pinned=True)
    chat.react(say("dev", "Approved at last", when="2026-02-17T10:00"), "white_check_mark")
    say("dev", "@jiwon please look", when="2026-02-19T10:00")
    for day in range(1, 26):
        say("town-square", f"Standup note {day}", "hana", f"2026-05-{day:02}T09:00")
    root = say("dev", "Migration thread", when="2026-03-02T10:00")
    for number in range(1, 201):
        text = f"reply-{number} {'alpaca' * (number == 150)} {'and so on ' * 10}"
        chat.post("acme/dev", text, "jiwon", at=at("2026-03-02T10:00") + number * 1000, root=root)
    (company.handbook / "broken.pdf").write_bytes(b"%PDF-1.7 and no more")
    say("finance", "예산안을 확정했습니다", when="2026-03-02T10:00")

    chat.rename("acme/sales", "sales", MARKUP)
    upload = chat.upload(f"{MARKUP}.pdf", b"%PDF-1.7 and no more")
    say("sales", f"needle {MARKUP} [link](javascript:alert(1)) {'w' * 300}", files=[upload])


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def page(downloads):
    with chromium(downloads) as page:
        yield page


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    company = Company(lambda toml, env: Deployment(tmp_path_factory.mktemp("site"), toml, env))
    with company.chat:
        write_history(company)
        company.sync()
        yield company


@pytest.fixture(scope="module")
def url(company):
    with company.site.serve() as url:
        yield url + "/"


@pytest.fixture
def proxy(url):
    with Proxy(url) as proxy:
        yield proxy


def test_the_demo_by_keyboard_alone(page, tmp_path):
    site = Deployment(tmp_path, "")
    with site.start("demo", "--serve", stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := process.stdout.readline()):
                printed += line
            tour(page, re.search(r"http://\S+", printed)[0], re.search(r"dev +(\S+)", printed)[1])
        finally:
            process.terminate()
    assert process.returncode == 0


def tour(page, url, token):
    page.open(url, token)
    page.showing("What the dev bot knows")
    assert "slack:incidents" in page.text and "영업" not in page.text
    assert page.all("#chart .some") and page.all("#sources .gap")

    page.tab_to("Search")
    page.press(Keys.ENTER)
    page.showing("Search as the bot does")
    page.press("배포 서버", Keys.ENTER)
    page.showing("Keyword match")
    assert page.texts(".hit mark")[0] == "배포서버"
    assert page.all(".hit a")[0].get_attribute("href").startswith("https://slack.com/archives/")
    page.tab_to("The conversation around it")
    page.press(Keys.ENTER)
    wait_for(lambda: page.all(".around"), "the conversation", 30)
    page.settle()
    assert "빌드 캐시" in page.texts(".hit")[0]
    assert page.run("return document.activeElement.textContent") == "The conversation around it"

    loaded = page.run("return performance.getEntriesByType('resource')")
    addresses = [page.driver.current_url, *(entry["name"] for entry in loaded)]
    assert all(address.startswith(url) and token not in address for address in addresses)
    assert page.driver.get_log("browser") == []

    page.tab_to("Sign out")
    page.press(Keys.ENTER)
    page.showing("Open a department")
    assert not re.search("배포|incidents", page.driver.page_source)
    assert page.run("return [sessionStorage.length, location.hash]") == [0, ""]


@pytest.mark.parametrize("token", ["wrong", "한글"])
def test_a_wrong_token(page, url, token):
    page.open(url, token)
    page.showing("That token opens no department")
    assert not page.all("nav")[0].is_displayed()
    page.click("한국어")
    page.showing("이 토큰으로 열리는 부서가 없습니다")


def test_a_late_answer_never_reaches_the_next_department(page, proxy):
    page.open(proxy.url + "#search", DEV)
    page.showing("Search as the bot does")
    proxy.held_token = DEV
    page.click("Overview")
    assert proxy.holding.wait(30)
    page.click("Sign out")
    page.sign_in(TOKENS["finance"])
    page.showing("What the finance bot knows")
    proxy.released.set()
    assert proxy.delivered.wait(30)
    assert "What the finance bot knows" in page.text
    page.click("Search")
    page.search(query="예산안")
    page.showing("Keyword match")
    assert page.texts("#department") == ["finance"] and "acme/dev" not in page.driver.page_source


def test_each_search_has_an_address(page, url):
    def shows(found, **fields):
        page.showing(found)
        assert {name: page.field(name).get_attribute("value") for name in fields} == fields

    first = {"query": "캐시 & #1+", "author": "jiwon", "from": "2026-01-01", "mode": "keyword"}
    second = {"query": "standup", "author": "", "source": "mattermost:acme/town-square"}
    page.open(url + "#search", DEV)
    page.showing("Type key words")
    page.search(**first)
    page.showing("지웠습니다")
    page.search(**second)
    page.showing("Standup note")
    address = page.driver.current_url
    page.click("Overview")
    page.showing("Recent runs")
    page.click("Search")
    shows("Standup note", **second)
    page.run("history.go(-3)")
    shows("지웠습니다", source="", **first)
    page.driver.refresh()
    shows("지웠습니다", source="", **first)
    page.open(address, DEV)
    shows("Standup note", **second)
    page.open(address, TOKENS["finance"])  # to which that source is closed
    shows("No source is called", **second)


def test_pages_recover_when_the_service_is_back(page, proxy):
    proxy.held_token = DEV
    page.open(proxy.url, DEV)
    page.showing("Signing in…")
    proxy.released.set()
    page.showing("Recent runs")
    page.click("Search")
    page.search(query="배포서버")
    page.showing("Keyword match")

    proxy.down = True
    page.click("The conversation around it")
    page.showing("did not answer")
    assert page.all(".around .failure button")
    page.click("Overview")
    wait_for(lambda: page.all("#page > .failure"), "the error", 30)
    assert "Recent runs" not in page.text
    proxy.down = False
    page.showing("Recent runs")  # by itself
    assert "did not answer" not in page.text

    proxy.down = True
    page.click("Gaps")
    page.showing("did not answer")
    page.click("Sign out")
    page.showing("Open a department")
    assert "did not answer" not in page.text


def test_a_refused_unfolding_can_be_tried_again(page, url, company):
    page.open(url + "#search?query=alpaca", DEV)
    page.showing("Keyword match")
    company.site.configure(company.toml().replace('["mattermost:acme/dev"]', '["folder:none"]'))
    try:
        page.click("The conversation around it")
        page.showing("Nothing open to you has that ref")
    finally:
        company.site.configure(company.toml())
    page.click("Try again")
    page.showing("Show earlier")


def test_one_day_is_that_day_and_an_empty_result_says_why(page, url):
    page.open(url + "#search?from=2026-01-20&to=2026-01-20", DEV)
    page.showing("Showing all hits: 1.")
    assert "쿠버네티스" in page.text
    page.search(to="2026-01-19")
    page.showing("The last day is earlier than the first day")
    page.search(query="쿠버네티스", to="2025-12-31", kind="conversation", **{"from": ""})
    page.showing("Emptied by this filter: Last day.")
    assert "messages begin on 2026-01-05" in page.text
    page.click("Search without: Last day")
    page.showing("마쳤습니다")
    assert page.field("kind").get_attribute("value") == "conversation"


def test_filters_by_message(page, url):
    page.open(url + "#search", DEV)
    page.showing("Type key words")
    for name, value, found in (
        ("mentions", "jiwon", "please look"),
        ("reaction", "✅", "Approved at last"),
        ("file_type", "md", "Welcome to"),
    ):
        page.search(**{"mentions": "", "reaction": "", name: value})
        page.showing(found)
        assert len(page.all(".hit")) == 1
    page.search(kind="conversation")
    page.showing("Only documents have a file type")
    page.field("pinned").click()
    page.search(file_type="")
    page.showing("The pinned runbook")
    assert len(page.all(".hit")) == 1


def test_a_page_of_hits_does_not_pass_for_the_total(page, url):
    page.open(url + "#search?author=hana", DEV)
    for shown in (10, 20):
        page.showing(f"Showing the first {shown}; there are more.")
        page.click("Show more")
    page.showing("Showing all hits: 25.")
    assert len(set(page.texts(".hit .text"))) == 25
    assert page.run("return document.activeElement.closest('.hit').innerText.includes('note 21')")


def test_a_long_thread_unfolds_both_ways_and_stays_so_in_korean(page, url):
    page.open(url + "#search?query=alpaca", DEV)
    page.click("The conversation around it")
    page.showing("This starts part-way.")
    for label in ("Show earlier", "Show more"):
        while label in page.texts(".around button"):
            page.click(label)
            page.settle()
    [thread] = page.texts(".around")
    assert re.findall(r"reply-(\d+)", thread) == [str(number) for number in range(1, 201)]
    assert "Migration thread" in thread and "part-way" not in thread
    page.click("한국어")
    page.showing("앞뒤 대화 보기")
    page.settle()
    assert page.texts(".around") == [thread]


def test_an_unfolded_hit_keeps_its_answer_or_says_that_there_is_no_more(page, url):
    page.open(url + "#search?query=쿠버네티스", DEV)
    page.click("The conversation around it")
    page.showing("There is nothing more around it.")
    assert not page.all(".around .text")

    page.search(query="스테이징 접속 권한")
    page.showing("티켓을 남기세요")
    page.click("The conversation around it")
    page.settle()
    [around] = page.texts(".around")
    assert [around.count(text) for text in ("신청하나요", "티켓을", "회의실")] == [1, 1, 1]


def test_a_hit_shows_what_came_later(page, url):
    page.open(url + "#search?query=누리유통+수수료율", DEV)
    page.showing("Later on this subject")
    assert "5프로로 낮춥니다" in page.texts(".later")[0]
    page.click("The conversation around it")
    page.showing("There is nothing more around it.")
    page.click("Read it in context")
    page.settle()
    assert "5프로로 낮춥니다" in page.texts(".later .around")[0]


def test_counts_are_a_chart_that_the_keyboard_reads(page, url):
    page.open(url + "#search?source=mattermost:acme/dev&author=minsu&by=month&to=2026-12-01", DEV)
    page.showing("First: 2026-01-05 10:00")
    page.all("#counts .bars")[0].send_keys(Keys.HOME)
    assert page.texts("#counts .readout") == ["2026-01: 2"]
    page.press(Keys.ARROW_RIGHT)
    assert page.all("#counts .bars")[0].get_attribute("aria-valuetext") == "2026-02: 5"
    page.search(by="day", to="2026-01-20")
    page.showing("Messages: 2 · Files: 0")
    assert (len(page.all("#counts .some")), len(page.all("#counts .gap"))) == (2, 14)
    page.search(by="author", author="")
    page.showing("Messages: 3")
    assert page.texts(".ranking .number") == ["2", "1"]


@pytest.mark.parametrize("width", [1200, 360])
def test_each_axis_label_is_under_its_own_bar(page, url, width):
    page.open(url, DEV, width=width)
    page.showing("Recent runs")
    assert page.texts(".totals dd")[-2:] == ["1", "1"]  # one document, and one file not read
    pairs = page.run("""
        const plot = document.querySelector("#chart .bars");
        return [...document.querySelectorAll("#chart .axis g")]
          .filter((label) => getComputedStyle(label).display !== "none")
          .map((label) => {
            const clientX = label.firstChild.getBoundingClientRect().x;
            plot.dispatchEvent(new PointerEvent("pointermove", { clientX }));
            const bar = plot.querySelector(".chosen").getBoundingClientRect();
            const under = bar.left < clientX && clientX < bar.right;
            return [label.textContent, plot.ariaValueText, under];
          });""")
    assert len(pairs) >= 3
    assert all(value.startswith(label) and under for label, value, under in pairs)


def test_korean_on_a_phone(page, url):
    page.open(url + "#search?author=hana", DEV, width=360, height=640)
    page.showing("Passes the filters")
    page.click("한국어")
    page.showing("필터 조건에 맞음")
    assert "필터와 집계: 작성자" in page.text
    page.search(query="znqjspxltm", author="")
    page.showing("비슷한 표기")
    top = page.run("return document.querySelector('.hit .text').getBoundingClientRect().top")
    assert top + page.run("return scrollY") < 600 and not page.overflows
    page.click("현황")
    page.driver.refresh()
    page.showing("dev 봇이 아는 내용")
    assert not page.overflows


def test_the_services_own_words_follow_the_language(page, url):
    def in_korean(selector):
        texts = page.texts(selector)
        return texts and all(re.search("[가-힣]", text) for text in texts)

    page.open(url + "#search?query=alpaca&source=dev", DEV)
    page.showing("No embedding model is configured")
    page.click("The conversation around it")
    page.showing("Show earlier")
    page.click("한국어")
    wait_for(lambda: in_korean("#page .notice"), "Korean warnings", 30)
    assert "No embedding" not in page.text and "이전 내용 보기" in page.text
    page.search(author="x" * 201)
    wait_for(lambda: in_korean(".failure [role=alert]"), "a Korean error", 30)
    page.click("현황")
    wait_for(lambda: in_korean("#files td:last-child"), "a Korean reason", 30)


def test_a_vanished_folder_is_not_up_to_date(page, url, company):
    moved = company.handbook.rename(company.handbook.with_name("moved"))
    try:
        assert not company.site.sync().ok
        page.open(url, DEV)
        page.showing("Recent runs")
        [row] = [row for row in page.texts("#sources tr") if "folder:handbook" in row]
        assert "Failing" in row and "Up to date" not in row
    finally:
        moved.rename(company.handbook)
        company.sync()


def test_gaps_and_feedback(page, url, company, downloads):
    gaps = request(url.rstrip("/"), "/console/gaps", token=TOKENS["finance"])[1]["gaps"]
    earlier = {gap["query"] for gap in gaps}  # the service is shared with other tests
    company.chat.add_user("helper", is_bot=True)
    company.site.configure(company.toml('bots = ["helper"]'))
    company.chat.now_ms = now_ms() - 5000
    origin = {
        "Backscroll-Asker": company.chat.user_id("jiwon"),
        "Backscroll-Channel": company.channels["finance"],
    }
    for text, query, thumb in (
        ("Is it settled?", "예산안", "+1"),
        (f"Why {MARKUP}?", "주차권", "-1"),
    ):
        question = company.say("finance", text, "jiwon")
        headers = origin | {"Backscroll-Message": question}
        assert call(url.rstrip("/"), "finance", query=query, headers=headers)[0] == 200
        company.chat.react(company.say("finance", "An answer", "helper", root=question), thumb)
    company.sync()

    page.open(url + "#gaps?days=7", TOKENS["finance"], width=360)
    page.showing("What staff could not find")
    assert [asked for asked in page.texts("#unanswered a") if asked not in earlier] == ["주차권"]
    assert "주차권" in page.texts("#unknownWords")[0]
    assert page.texts(".periods [aria-current=true]") == ["Last 7 days"] and not page.overflows
    page.click("주차권")
    page.showing("Nothing was found")

    page.click("Feedback")
    page.showing(f"Why {MARKUP}?")
    assert page.texts(".totals dd") == ["2", "1", "1", "50%"]
    assert "jiwon" not in page.text and not page.all("main b, main i") and not page.overflows
    page.all("#rateByWeek .bars")[0].send_keys(Keys.END)
    assert page.texts(".readout")[0].endswith("50% (👍 1, 👎 1)")
    page.click("Download")
    saved = downloads / "feedback.csv"
    wait_for(lambda: saved.exists() and saved.stat().st_size, "the download", 30)
    assert "주차권,,disliked" in saved.read_text(encoding="utf-8")


def test_indexed_text_stays_text(page, url, company):
    with open_store(company.site.settings, "write") as store:
        sources = store.index("sales").sources
        sources.update(sources.all()[0].key, link_base="javascript:alert(1)//")
    page.open(url, TOKENS["sales"], width=360)
    page.showing(f"{MARKUP}.pdf")
    assert not page.overflows
    page.click("Search")
    page.search(query="needle")
    page.showing(f"needle {MARKUP}")
    assert not page.all("main b, main i, main a") and not page.overflows
    page.search(author=MARKUP)
    page.showing("Emptied by this filter: Author.")
    assert not page.all("main b, main i")
    assert page.driver.get_log("browser") == []
    with pytest.raises(Exception, match="TrustedHTML"):
        page.run("document.body.innerHTML = '<b>'")
