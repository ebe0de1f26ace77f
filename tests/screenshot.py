"""`make screenshot`: runs the demo, and draws its morning on the web page, and one moment of it on the dashboard."""

import asyncio
import base64
import os
import re
import subprocess
import tempfile
from pathlib import Path

from bridge.system import environment
from bridge.views.dashboard import Focus, Observer
from cli.dashboard.app import Dashboard
from protocol.events.mail import MessagesDelivered
from protocol.events.tasks import TaskPassed
from store.pairs import all_pairs
from store.reader import Log
from tests.web import pages

PICTURE = Path(__file__).parent.parent / "docs" / "dashboard.svg"
SIZE = (110, 24)
SIDE_BY_SIDE = """\
<body style="margin: 0; padding: 20px; display: flex; gap: 20px; width: max-content; background: #dddad2">
<img style="border-radius: 12px" height="700" src="{}"><img style="border-radius: 24px" height="700" src="{}">"""


async def photograph(dashboard, size):
    async with dashboard.run_test(size=size) as pilot:
        await pilot.pause()
        await pilot.pause()
        # Rich names a web font. The picture should fetch nothing.
        return re.sub(r"@font-face \{.*?\}", "", dashboard.export_screenshot(), flags=re.DOTALL)


def photograph_pages(link):
    """A task at a desk, beside Home on a phone at night."""

    def shot():
        if re.search(r"(?<!\w)/\w+/\w+", page.locator("main").inner_text()):
            raise SystemExit("The page shows a path of this machine, so its picture was not saved.")
        return f"data:image/png;base64,{base64.b64encode(page.screenshot()).decode()}"

    with pages.chromium() as browser:
        page = browser.new_page(viewport=pages.SIZES["phone"]["viewport"], device_scale_factor=2, color_scheme="dark")
        page.goto(link)
        page.get_by_text("git merge").wait_for()
        phone = shot()
        page.emulate_media(color_scheme="light")
        page.set_viewport_size({"width": 1180, "height": 940})
        page.get_by_role("link", name="Slugs").click()
        page.get_by_role("link", name="Round 1").click()
        page.locator(".finding").wait_for()
        page.locator("[data-path='CHANGES.md']").evaluate("lines => { lines.parentNode.open = false; scrollTo(0, 0) }")
        page.mouse.move(0, 0)
        desk, page = shot(), browser.new_page(device_scale_factor=1.5)
        page.set_content(SIDE_BY_SIDE.format(desk, phone))
        clip = page.locator("body").bounding_box() | {"scale": 1.5}
        asked = {"format": "webp", "quality": 80, "clip": clip, "captureBeyondViewport": True}
        return base64.b64decode(page.context.new_cdp_session(page).send("Page.captureScreenshot", asked)["data"])


def run_demo(root):
    command, bare = environment.abg_command("demo", "--keep", root, "--web"), {"PATH": os.environ["PATH"], "HOME": root}
    with subprocess.Popen(command, env=bare, stdout=subprocess.PIPE, text=True) as demo:
        try:
            return photograph_pages(next(line for line in demo.stdout if line.startswith("http")).strip())
        finally:
            demo.terminate()


def main():
    with tempfile.TemporaryDirectory(prefix="abg-picture-") as root:
        PICTURE.with_name("web.webp").write_bytes(run_demo(root))
        [pair] = all_pairs(str(Path(root, "state").resolve()))
        with Log(pair.log) as log:
            # Two tasks are merged, one asks a question, and Codex's pause has passed the last one to Claude.
            passed = next(log.select(TaskPassed)).seq
            moment = next(log.select(MessagesDelivered, after=passed)).seq
        observer = Observer(pair)
        picture = asyncio.run(photograph(Dashboard(observer, observer.look(Focus(moment))), SIZE))
        if Path(root).name in picture:
            raise SystemExit("The picture shows a path of this machine, so it was not saved.")
    PICTURE.write_text(picture, encoding="utf-8")
    print(PICTURE)


if __name__ == "__main__":
    main()
