"""The checks that an agent has run in mid-work.

They prove nothing of any snapshot. So only a set-up is logged, which has the person's registries.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.jobs import TryCheck
from bridge.core.tasks.results import Checked
from bridge.core.tasks.state import Task
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.events.files import COMMAND, SetupRequested, SetupTried


class Begin(Struct, frozen=True):
    agent: str
    job: TryCheck


class Conclude(Struct, frozen=True):
    agent: str
    job: TryCheck
    result: Checked


def with_registries(task: Task, access: Access, hosts_in: Callable[[str], Iterable[str]]) -> Access:
    """By giving a set-up the person has opened the registries, so a command may reach those that it names too."""
    setups = [check.command for check in task.checks if check.lane == "setup"]
    if not setups or access.permissions == "read-only":
        raise Refused("no_registries", "Only the builder of a task that has a set-up can reach the package registries.")
    return replace(access, hosts=(*access.hosts, *hosts_in(" ".join(setups))))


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
