"""The Claude Code session and the Codex thread that a pair can go back to."""

import glob
import os
import re

from bridge.core.pair import CLAUDE, CODEX
from bridge.runtime.replay import replay, state_of
from bridge.system.environment import config_dir
from protocol.events.turns import ThreadBound
from store.pairs import Pair, all_pairs
from store.reader import Log

SESSION_ID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def codex_thread(pair: Pair) -> str | None:
    return state_of(pair).agents[CODEX].conversation.thread or None


def claude_session(pair: Pair) -> str | None:
    """The pair's last session that has a transcript: one that was opened but never used cannot be resumed."""
    with Log(pair.log) as log:
        homes = {config_dir(CLAUDE), replay(log).agents[CLAUDE].link.config_dir} - {""}
        for record in log.select(ThreadBound, newest_first=True):
            event: ThreadBound = record.event
            if event.agent == CLAUDE and re.fullmatch(SESSION_ID, event.thread):
                patterns = (f"{glob.escape(home)}/projects/*/{event.thread}.jsonl" for home in homes)
                if os.path.isfile(event.transcript) or any(map(glob.glob, patterns)):
                    return event.thread
    # With another pair in the directory, its newest session could be that pair's.
    if any(other.cwd == pair.cwd and other.id != pair.id for other in all_pairs(pair.base)):
        return None
    return newest_session(pair.cwd)


def newest_session(project: str) -> str | None:
    directory = os.path.join(config_dir(CLAUDE), "projects", re.sub(r"[^A-Za-z0-9]", "-", project))
    paths = sorted(glob.glob(f"{glob.escape(directory)}/*.jsonl"), key=os.path.getmtime, reverse=True)
    names = (os.path.basename(path).removesuffix(".jsonl") for path in paths)
    return next((name for name in names if re.fullmatch(SESSION_ID, name)), None)
