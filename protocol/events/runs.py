"""Runs: tasks that the daemon sees through, with nobody at a terminal."""

from protocol.events.agents import Access
from protocol.events.base import Event


class RunStarted(Event, frozen=True, tag="run.started"):
    """An `abg run` began the run of this id, or joined it. `task` is the first of `tasks`.

    `pid` and `birth` name that command's process. In format 1 there is no `run`: the process was the run.
    """

    task: str
    pid: int
    birth: str
    run: str = ""
    tasks: tuple[str, ...] = ()
    jobs: int = 0
    until: float = 0
    no_input: bool = False
    access: Access = Access()
    local_jobs: int | None = None  # With a number, the rest of its jobs go to workers.


class RunEnded(Event, frozen=True, tag="run.ended"):
    """`reason` is its tasks' outcome, the kind of entry that needs the person, `deadline`, `interrupted` or `killed`.

    A run that is only `stalled` goes on by itself once the person has settled what stopped it.
    """

    task: str
    pid: int
    reason: str
    run: str = ""
    stalled: bool = False


class RunExpired(Event, frozen=True, tag="run.expired"):
    """Its deadline has come. It ends once its tasks are at a clean point."""

    run: str


class RunResumed(Event, frozen=True, tag="run.resumed"):
    run: str
