"""Carries out each job on a task's files, with git and the checks' sandbox."""

from bridge.core.tasks.jobs import Job
from bridge.core.tasks.outcomes import Failed
from bridge.daemon.jobs import Report
from bridge.runtime.engine import Engine


class FileWork:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    async def carry_out(self, job: Job, report: Report) -> None:
        await report(Failed(f"{type(job).__name__} cannot be carried out."))
