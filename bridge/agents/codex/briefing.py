"""Instructions for the person's own threads that cannot go on a command line, which any user can read.

Codex has no other setting that reaches a thread which its terminal starts. So we add them to each thread's history, and
again after a compaction has dropped them.
"""

import mmap

from bridge.agents.codex.threads import Threads
from protocol import codex_requests as requests
from store.pairs import digest

OPENING = "[abg: standing instructions"
COMPACTION = b'"type":"compacted"'


class Briefing:
    def __init__(self, threads: Threads, text: str) -> None:
        self.threads, self.text = threads, text
        self.heading = f"{OPENING} {digest(text)[:8]}, in place of any earlier ones]"
        # A running turn saves what it is given only with its next request.
        self.told: set[str] = set()

    async def give(self, thread: str) -> None:
        if thread in self.told:
            return
        if not remembers((await self.threads.read(thread)).path or "", self.heading):
            await self.threads.rpc.call(requests.note(thread, f"{self.heading}\n{self.text}"))
        self.told.add(thread)

    async def renew(self, thread: str) -> None:
        """The thread may have lost them."""
        self.told.discard(thread)
        await self.give(thread)


def remembers(rollout: str, heading: str) -> bool:
    """By the thread's file, since no request shows what was added to a thread."""
    try:
        with open(rollout, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as rows:
            at = rows.rfind(OPENING.encode())
            return at >= 0 and rows[at : at + len(heading)] == heading.encode() and rows.find(COMPACTION, at) < 0
    except (OSError, ValueError):  # It is not there yet, or empty.
        return False
