"""Runs the story, then audits it."""

from bridge.core.pending_work import work_owed
from bridge.runtime.replay import replay
from bridge.standins import network
from bridge.standins.stage import Stage
from cli.demo.audit import audit
from cli.demo.narrator import Narrator
from cli.demo.story import Story
from store.reader import Log


def play(root: str) -> bool:
    """Return whether every claim holds."""
    network.isolate()
    with Stage(root) as stage:
        stage.abg("start")
        with stage.claude() as claude, Log(stage.pair.log) as log:
            narrator = Narrator(log)
            narrator.console.print("Both agents are scripted stand-ins. The daemon, log and MCP server are real.")
            story = Story(stage, claude, narrator.narrate, narrator.show)
            story.play()
            story.until(lambda: not (state := replay(log)).tasks and not work_owed(state, state.at), "the approval")
            story.heard += story.call("get_messages")
            story.until(
                lambda: not replay(log).agents["claude"].unread and not replay(log).agents["claude"].waiting, "receipts"
            )
            narrator.narrate("What the log shows, against what the agents received:")
            claims = audit(log, stage.script.inputs(), story.heard)
    for holds, claim in claims:
        narrator.console.print(f"  {'✓' if holds else '✗ NOT TRUE:'} {claim}", style="green" if holds else "red")
    return all(holds for holds, _ in claims)
