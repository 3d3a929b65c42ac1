"""Headless Chromium, and the `kuntur web` that it looks at."""

import contextlib
import shutil
import subprocess

from pools import BIN, need_program, until
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException

LAPTOP, PHONE = (1280, 800), (390, 800)
FLAGS = """--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-proxy-server
    --disable-background-networking --disable-component-update --disable-crash-reporter"""


@contextlib.contextmanager
def dashboard(pool):
    """Yields its link."""
    command = [BIN / "kuntur", "web"]
    with subprocess.Popen(command, env=pool.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


class Browser(webdriver.Chrome):
    def __init__(self):
        need_program("chromium")
        need_program("chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # No name resolves, so nothing leaves this machine.
        for flag in (*FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.resize(*LAPTOP)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def visit(self, page, *words):
        self.execute_script("location.hash = arguments[0]", f"#/{page}")
        self.shows(*words)

    def shows(self, *words):
        for word in words:
            until(lambda word=word: word in self.texts("body")[0], repr(word))

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.execute_script(script, selector)

    def click(self, selector):
        def clicked():
            with contextlib.suppress(NoSuchElementException, StaleElementReferenceException):
                self.find_element("css selector", selector).click()
                return True

        until(clicked, selector)
