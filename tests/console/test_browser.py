"""The console in headless Chromium."""

import os
import re
import subprocess
from itertools import count

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from backscroll.index.store import Store
from tests.support.company import TOKENS
from tests.support.deployment import Deployment, wait_for
from tests.support.programs import system_program

pytestmark = pytest.mark.xdist_group("console")

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, token, width=1200):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get(url)
        self.driver.execute_script("sessionStorage.clear(); localStorage.clear()")
        self.driver.refresh()
        self.driver.get_log("browser")
        self.showing("Open a department")
        self.press(token, Keys.ENTER)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, text):
        for presses in count():
            if self.driver.switch_to.active_element.text == text:
                return
            assert presses < 60, f"the keyboard never reaches {text}"
            self.press(Keys.TAB)

    def go_to_search(self, query):
        self.tab_to("Search")
        self.press(Keys.ENTER)
        self.showing("Search as the bot does")
        self.press(query, Keys.ENTER)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    @property
    def text(self):
        return self.all("body")[0].text

    def showing(self, text):
        wait_for(lambda: text in self.text, f"`{text}` on the page", 30)

    @property
    def overflows(self):
        return self.driver.execute_script("return document.body.scrollWidth > innerWidth")


@pytest.fixture(scope="module")
def page():
    options = webdriver.ChromeOptions()
    options.binary_location = system_program("chromium")
    for flag in FLAGS:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"intl.accept_languages": "en"})
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    service = webdriver.ChromeService(system_program("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield Page(driver)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The address and the dev token that `demo --serve` prints."""
    site = Deployment(tmp_path_factory.mktemp("demo"), "")
    with site.start("demo", "--serve", stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := process.stdout.readline()):
                printed += line
            yield re.search(r"http://\S+", printed)[0], re.search(r"dev +(\S+)", printed)[1]
        finally:
            process.terminate()
    assert process.returncode == 0


def test_both_pages_by_keyboard_alone(page, demo):
    url, token = demo
    page.open(url, token)
    page.showing("What the dev bot knows")
    assert "slack:incidents" in page.text and "영업" not in page.text
    assert page.all("#chart .some") and page.all("#sources .gap")

    page.go_to_search("배포 서버")
    page.showing("Keyword match")
    assert page.all(".hit mark")[0].text == "배포서버"
    assert page.all(".hit a")[0].get_attribute("href").startswith("https://slack.com/archives/")
    page.tab_to("The conversation around it")
    page.press(Keys.ENTER)
    around = wait_for(lambda: page.all(".around")[0].text, "the conversation", 30)
    assert "빌드 캐시" in around

    loaded = page.driver.execute_script("return performance.getEntriesByType('resource')")
    addresses = [page.driver.current_url, *(entry["name"] for entry in loaded)]
    assert all(address.startswith(url) and token not in address for address in addresses)
    assert page.driver.get_log("browser") == []

    page.tab_to("Sign out")
    page.press(Keys.ENTER)
    page.showing("Open a department")
    assert not re.search("배포서버|incidents", page.driver.page_source)
    assert page.driver.execute_script("return sessionStorage.length") == 0


def test_filters_list_a_period_page_by_page(page, demo):
    page.open(*demo)
    page.showing("Recent runs")
    page.go_to_search("")
    page.showing("nothing to look for")
    page.all("[name=source]")[0].send_keys("slack:dev")
    page.all("[name=author]")[0].send_keys("buildbot", Keys.ENTER)
    page.showing("Hits: 10")
    page.all("#results > button")[0].click()
    page.showing("Hits: 20")
    texts = [hit.text for hit in page.all(".hit .text")]
    assert len(set(texts)) == 20 and all("Build bot" in text for text in texts)


def test_korean_on_a_narrow_screen(page, demo):
    page.open(*demo, width=360)
    page.showing("Recent runs")
    page.go_to_search("DS-1234")
    page.showing("Keyword match")
    page.all("#language")[0].click()
    page.showing("키워드 일치")
    assert not page.overflows
    page.all("nav a")[0].click()
    page.driver.refresh()
    page.showing("dev 봇이 아는 내용")
    assert not page.overflows


@pytest.mark.parametrize("token", ["wrong", "한글"])
def test_a_wrong_token(page, demo, token):
    page.open(demo[0], token)
    page.showing("That token opens no department")
    assert not page.all("nav")[0].is_displayed()


def test_indexed_text_stays_text(page, company):
    markup = "<img src=x onerror=alert(1)><b>"
    company.chat.rename("acme/dev", "dev", markup)
    upload = company.chat.upload(f"{markup}.pdf", b"%PDF-1.7 and no more")
    company.say("dev", f"needle {markup} [link](javascript:alert(1)) {'w' * 300}", files=[upload])
    site = company.sync()
    with Store(site.data, "write") as store:
        sources = store.index("dev").sources
        sources.update(sources.all()[0].key, link_base="javascript:alert(1)//")

    with site.serve() as url:
        page.open(url, TOKENS["dev"], width=360)
        page.showing(f"{markup}.pdf")
        assert not page.overflows
        page.go_to_search("needle")
        page.showing(f"needle {markup}")
        assert not page.all("main img, main b, main a") and not page.overflows
        assert page.driver.get_log("browser") == []
        with pytest.raises(Exception, match="TrustedHTML"):
            page.driver.execute_script("document.body.innerHTML = '<b>'")
