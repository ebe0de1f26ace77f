"""The checks that an agent has run in mid-work.

They prove nothing of any snapshot. So only a set-up is logged, which has the person's registries.
"""

from msgspec import Struct

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.jobs import TryCheck
from bridge.core.tasks.results import Checked
from protocol.events.files import COMMAND, SetupRequested, SetupTried


class Begin(Struct, frozen=True):
    agent: str
    job: TryCheck


class Conclude(Struct, frozen=True):
    agent: str
    job: TryCheck
    result: Checked


def begin(state: State, command: Begin, now: float) -> Steps:
    if (job := command.job).check.lane == "setup":
        own = job.check.command if job.check.label == COMMAND else ""
        yield SetupRequested(task=job.task, agent=command.agent, label=job.check.label, command=own)


def conclude(state: State, command: Conclude, now: float) -> Steps:
    job, result = command.job, command.result
    if job.check.lane == "setup":
        yield SetupTried(
            task=job.task,
            agent=command.agent,
            label=job.check.label,
            tree=result.snapshot,
            outcome=result.outcome,
            exit_code=result.exit_code,
            output=result.output,
            seconds=result.seconds,
        )
