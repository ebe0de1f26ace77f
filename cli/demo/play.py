"""Runs the story, then audits it."""

import textwrap

from bridge.standins import network
from bridge.standins.stage import Stage
from cli.demo import project
from cli.demo.audit import audit
from cli.demo.narrator import Narrator
from cli.demo.night import Night
from store.reader import Log


def play(root: str, web: bool = False) -> bool:
    """Return whether every claim holds."""
    if not web:  # A browser could not reach in.
        network.isolate()
    with Stage(root) as stage:
        project.create(stage)
        stage.abg("start")
        with Log(stage.pair.log) as log:
            narrator = Narrator(log)
            narrator.console.print("Both agents are scripted stand-ins. The daemon, log, git and checks are real.")
            Night(stage, log, narrator.narrate, narrator.show).play()
            narrator.narrate("In the morning: abg report")
            narrator.console.print(textwrap.indent(stage.abg("report").rstrip(), "  "), soft_wrap=True)
            narrator.narrate("What git and the agents' own records show:")
            claims = audit(stage, log, [*stage.script.inputs(), *stage.claude_script.inputs()])
        for holds, claim in claims:
            narrator.console.print(f"  {'✓' if holds else '✗ NOT TRUE:'} {claim}", style="green" if holds else "red")
        if web:
            from cli.demo import morning

            morning.serve(stage)
    return all(holds for holds, _ in claims)
