"""`abg status`."""

import time

from bridge.replay import replay
from bridge.views.status import status
from cli import commands, output, selection
from cli.options import Json
from store.reader import Log

PANEL = commands.LOOK


def command(as_json: Json = False) -> None:
    """Show who is doing what, and what waits for you.

    Example: `abg status --json`
    """
    pair = selection.pair()
    with Log(pair.log) as log:
        now = status(pair, replay(log))
    if as_json:
        output.emit_json(now)
        return
    daemon, claude, codex, task = now["daemon"], now["claude"], now["codex"], now["task"]
    details = {
        "claude": [f"pushes by {claude['route']}" if claude["attached"] else f"run `{pair.command('claude')}`"],
        "codex": [f"thread {codex['threadId']}" if codex["threadId"] else "no thread yet"],
    }
    output.say(f"Pair    {pair.id} in {pair.cwd}")
    output.say(f"Daemon  running, pid {daemon['pid']}" if daemon["running"] else "Daemon  not running")
    for name, words in details.items():
        words += [f"{now['queued'][name]} queued"] * bool(now["queued"][name]) + ["UNATTENDED"] * now[name][
            "unattended"
        ]
        output.say(f"{name.capitalize():7} {', '.join([now[name]['state'], *words])}")
    if task:
        output.say(f"Task    {task['id']} {task['step']}: {output.one_line(task['title'])}")
    if now["attention"]:
        output.say("\nWaiting for you")
    for entry in now["attention"]:
        output.say(f"  {entry['id']}  {output.span(time.time() - entry['since'])}  {output.one_line(entry['text'])}")
        output.say(f"      {entry['command']}")
