"""A pair's tmux session: one window, with a pane for each of Claude, Codex and the dashboard."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from protocol.errors import Refused
from store.pairs import Pair

# Below this width, three columns would be too narrow for the agents, so the dashboard goes under them.
THREE_COLUMNS = 210
# A pane gets the tmux server's environment. What decides how we and the agents run must be the caller's.
CARRIED = re.compile(r"(AGENTBRIDGE|ANTHROPIC|CLAUDE|CODEX|OPENAI|AZURE|AWS|XDG)_\w+|PATH|HOME|(?i:\w+_proxy)")
# Places in tmux's `update-environment` list, far beyond the person's own entries.
FIRST_SLOT = 7000
ROLE = "@abg-role"


def tmux(pair: Pair, *commands: list[str], check: bool = True) -> str:
    """Run tmux commands in one go. Panes inherit our directory: given with `-c`, tmux would expand its `#(…)`."""
    words = [word for command in commands for word in (";", *command)][1:]
    done = subprocess.run(
        ["tmux", *words], cwd=pair.cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode and check:
        raise Refused(
            "tmux_failed",
            f"tmux failed ({done.stderr.strip()}). It must be release 3.2 or later; "
            "or open the three yourself, as `abg up --print` shows.",
        )
    return done.stdout


def session_name(pair: Pair) -> str:
    return f"abg-{pair.id}".replace(".", "_")


@contextlib.contextmanager
def carrying_environment(pair: Pair) -> Iterator[list[list[str]]]:
    """Commands after which a new session copies our variables. No value shows in a command line, as with `-e`."""
    stale = [line.partition("=")[0] for line in tmux(pair, ["show-environment", "-g"], check=False).splitlines()]
    names = sorted(name for name in {*os.environ, *stale} if CARRIED.fullmatch(name))
    slots = {f"update-environment[{FIRST_SLOT + number}]": name for number, name in enumerate(names)}
    try:
        yield [["set-option", "-g", slot, name] for slot, name in slots.items()]
    finally:
        tmux(pair, *(["set-option", "-gu", slot] for slot in slots), check=False)


def open_panes(pair: Pair, programs: dict[str, list[str]]) -> list[str]:
    """Start those of the programs that have no live pane, and return their roles."""
    name, size = session_name(pair), shutil.get_terminal_size((THREE_COLUMNS, 50))
    window = f"={name}:"
    listing = tmux(
        pair, ["list-panes", "-s", "-t", window, "-F", f"#{{pane_id}} #{{pane_dead}} #{{{ROLE}}}"], check=False
    )
    panes = {role: (pane, dead == "1") for pane, dead, role in (line.split(" ", 2) for line in listing.splitlines())}
    due = [role for role in programs if role not in panes or panes[role][1]]
    for role in due:
        label = ["set-option", "-p", "-t", window, ROLE, role]
        if role in panes:
            tmux(pair, ["respawn-pane", "-t", panes[role][0], *programs[role]])
        elif panes or role != due[0]:
            layout = "even-horizontal" if size.columns >= THREE_COLUMNS else "tiled"
            split = ["split-window", "-h", "-t", window, *programs[role]]
            tmux(pair, split, label, ["select-layout", "-t", window, layout])
        else:
            create = ["new-session", "-d", "-s", name, "-n", "abg", "-x", str(size.columns), "-y", str(size.lines)]
            keep_errors = ["set-option", "-w", "-t", window, "remain-on-exit", "failed"]
            with carrying_environment(pair) as carry:
                tmux(pair, ["start-server"], *carry, [*create, *programs[role]], keep_errors, label)
    if due and not panes:
        tmux(pair, ["select-pane", "-t", f"{window}.{{top-left}}"])
    return due


def attach(pair: Pair) -> None:
    verb = "switch-client" if os.environ.get("TMUX") else "attach-session"
    os.execvp("tmux", ["tmux", verb, "-t", f"={session_name(pair)}"])
