"""Headless Chromium, and a proxy that stands for the network between it and the service."""

import http.client
import os
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit

from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.support.deployment import wait_for
from tests.support.programs import system_program

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, url, token, width=1200, height=900):
        """Sign in at an address, in English, in a tab that remembers nothing."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        if self.driver.current_url.startswith("http"):
            self.run("sessionStorage.clear(); localStorage.clear()")
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.get(url)
        self.sign_in(token)

    def sign_in(self, token):
        self.showing("Open a department")
        self.press(token, Keys.ENTER)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, text):
        for presses in count():
            if self.run("return document.activeElement.textContent") == text:
                return
            assert presses < 60, f"the keyboard never reaches {text}"
            self.press(Keys.TAB)

    def click(self, text):
        path = f"//*[self::a or self::button or self::summary][starts-with(., '{text}')]"

        def attempt():
            with suppress(NoSuchElementException, StaleElementReferenceException):  # redrawn
                self.driver.find_element(By.XPATH, path).click()
                return True

        wait_for(attempt, f"`{text}` to click", 30)

    def search(self, **fields):
        """Fill in the form, and submit it. Values are set, since dates are typed by locale."""
        for name, value in fields.items():
            self.run("arguments[0].value = arguments[1]", self.field(name), value)
        self.field("query").send_keys(Keys.ENTER)

    def field(self, name):
        return self.driver.find_element(By.NAME, name)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return self.run(script, selector)

    @property
    def text(self):
        return self.run("return document.body.innerText")

    def showing(self, text):
        try:
            wait_for(lambda: text in self.text, f"`{text}` on the page", 30)
        except AssertionError as error:
            error.add_note(f"{self.text[:2000]}\n{self.driver.get_log('browser')}")
            raise

    def settle(self):
        wait_for(lambda: not self.all(".progress"), "the page's calls", 30)

    @property
    def overflows(self):
        return self.run("return document.documentElement.scrollWidth > innerWidth")


@contextmanager
def chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = system_program("chromium")
    for flag in FLAGS:
        options.add_argument(flag)
    preferences = {"intl.accept_languages": "en", "download.default_directory": str(downloads)}
    options.add_experimental_option("prefs", preferences)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    service = webdriver.ChromeService(system_program("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield Page(driver)


class Proxy(ThreadingHTTPServer):
    """Passes requests to the service. It can drop them all, or hold those with one token."""

    def __init__(self, service_url):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.service = urlsplit(service_url).netloc
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.down = False
        self.held_token = None
        self.holding, self.released, self.delivered = (threading.Event() for _ in range(3))
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.down:
            return
        if held := self.headers.get("Authorization") == f"Bearer {proxy.held_token}":
            proxy.holding.set()
            proxy.released.wait()
        with closing(http.client.HTTPConnection(proxy.service, timeout=60)) as service:
            service.request(self.command, self.path, body or None, dict(self.headers))
            answer = service.getresponse()
            with suppress(ConnectionError):  # the page may have given up
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())
        if held:
            proxy.delivered.set()

    def do_POST(self):
        self.do_GET()
