"""`abg web` in a sandbox, and its page in real Chromium. ABG_TEST_SHOTS=DIR saves each screen that is checked."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import ABG
from tests.harness.programs import QUIET, require
from tests.harness.waiting import DEADLINE_S

AXE = Path(sys.prefix, "axe/node_modules/axe-core/axe.min.js")
SIZES = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}
FAULTS = """async (options) => (await axe.run(document, {resultTypes: ["violations"], ...options})).violations
    .flatMap(fault => fault.nodes.map(node => `${fault.id}: ${node.html.slice(0, 150)} ${node.failureSummary}`))"""
SMALL_TARGETS = """() => [...document.querySelectorAll("button:not(.line > *), summary, .button, .all, .tabs a")]
    .filter(node => node.checkVisibility() && node.offsetHeight < 40).map(node => node.outerHTML.slice(0, 150))"""

expect.set_options(timeout=DEADLINE_S * 1000)


@contextlib.contextmanager
def chromium():
    program = require("chromium", "chromium-browser", "google-chrome")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as playwright:
        environment = {"HOME": home, "PATH": os.defpath}
        with playwright.chromium.launch(executable_path=program, args=QUIET[1:], env=environment) as browser:
            yield browser


@functools.cache
def axe():
    if not AXE.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("axe-core is not installed: `make axe`")
    return AXE.read_text()


class Server:
    def __init__(self, sandbox, *flags):
        self.sandbox, self.flags, self.port = sandbox, flags, 0
        self.start()

    def start(self):
        """On the port that it had before, if any."""
        words = ("web", "--port", self.port, "--json", *self.flags)
        self.process = self.sandbox.spawn(ABG, *words, stdout=subprocess.PIPE)
        self.link = json.loads(self.process.stdout.readline())["url"]
        self.address, _, self.code = self.link.partition("/#")
        self.port = int(self.address.rpartition(":")[2])

    def stop(self):
        self.process.terminate()
        assert self.process.wait(DEADLINE_S) == 0


class Tab:
    """A browser of its own. It notes every request, and all that the page's script or its policy complains of."""

    def __init__(self, browser, size, url):
        self.size, self.page, self.requests, self.errors = size, browser.new_page(**SIZES[size]), [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda line: "Content Security" in line.text and self.errors.append(line.text))
        self.page.goto(url)

    def press(self, name, within=None, role="button"):
        target = (within or self.page).get_by_role(role, name=name, exact=isinstance(name, str))
        target.tap() if self.size == "phone" else target.click()

    def confirm(self, name, within=None):
        self.press(name, within or self.page.locator("main"))
        self.press(name, self.page.get_by_role("dialog"))

    def visit(self, screen):
        self.page.get_by_role("navigation", name="Screens").get_by_role("link", name=screen).click()
        expect(self.page.locator(".tabs [aria-current]")).to_contain_text(screen)

    def sees(self, text, where="main"):
        expect(self.page.locator(where)).to_contain_text(text)

    def is_told(self, text):
        self.sees(text, "#toasts")

    def check(self, name):
        """Axe's rules, and that nothing sticks out at the side. On a phone, also the dark and the tap targets."""
        page = self.page
        if not page.evaluate("'axe' in window"):
            page.evaluate(axe())
        for scheme, options in (("dark", {"runOnly": ["color-contrast"]}), ("light", {})):
            page.emulate_media(color_scheme=scheme)
            if shots := os.environ.get("ABG_TEST_SHOTS"):
                page.screenshot(path=f"{shots}/{name}-{self.size}-{scheme}.png", full_page=True)
            if scheme == "light" or self.size == "phone":  # Both sizes have the same colours.
                assert page.evaluate(FAULTS, options) == [], f"{name}, {scheme}"
        assert page.evaluate("document.documentElement.scrollWidth") <= SIZES[self.size]["viewport"]["width"], name
        assert self.size != "phone" or page.evaluate(SMALL_TARGETS) == [], name
        assert self.errors == []
