"""Headless Chromium, for pages that must work offline and without console errors."""

import base64
import json
import os
from pathlib import Path

from selenium import webdriver

from tests.support.broker import program

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--hide-scrollbars",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


class Browser:
    """Use in `with`. Starting one is slow, so share it between a module's tests."""

    def __enter__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        for flag in _FLAGS:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it.
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, url_or_path, width=1280, dark=False):
        """Loads a page, and forgets the errors and requests of earlier ones."""
        self._command(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=900,
            deviceScaleFactor=1,
            mobile=False,
        )
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._command("Emulation.setEmulatedMedia", features=[scheme])
        self.errors()
        self.requests()
        self.driver.get(url_or_path.as_uri() if isinstance(url_or_path, Path) else url_or_path)

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector="body"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def errors(self):
        """Console errors and warnings since the last call."""
        entries = self.driver.get_log("browser")
        return [entry["message"] for entry in entries if entry["level"] in ("SEVERE", "WARNING")]

    def requests(self):
        """The URLs that were asked for since the last call, `data:` ones apart."""
        events = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        urls = (event["params"]["request"]["url"] for event in sent)
        return [url for url in urls if not url.startswith("data:")]

    def scrolls_sideways(self):
        script = "const root = document.documentElement; return root.scrollWidth > root.clientWidth"
        return self.driver.execute_script(script)

    def screenshot(self, path):
        """Saves the whole page, not just its first screen."""
        size = self._command("Page.getLayoutMetrics")["cssContentSize"]
        shot = self._command(
            "Page.captureScreenshot", captureBeyondViewport=True, clip={**size, "scale": 1}
        )
        Path(path).write_bytes(base64.b64decode(shot["data"]))

    def _command(self, name, **parameters):
        return self.driver.execute_cdp_cmd(name, parameters)
