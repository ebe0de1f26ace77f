"""`make screenshot`: runs the demo, and draws the dashboard at one moment of its log."""

import asyncio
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

PICTURE = Path(__file__).parent.parent / "docs" / "dashboard.svg"
SIZE = (110, 24)


async def photograph(dashboard, size):
    async with dashboard.run_test(size=size) as pilot:
        await pilot.pause()
        await pilot.pause()
        # Rich names a web font. The picture should fetch nothing.
        return re.sub(r"@font-face \{.*?\}", "", dashboard.export_screenshot(), flags=re.DOTALL)


def main():
    with tempfile.TemporaryDirectory(prefix="abg-picture-") as root:
        subprocess.run(environment.abg_command("demo", "--keep", root), check=True, stdout=subprocess.DEVNULL)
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
