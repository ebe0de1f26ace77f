"""The MCP tools for tasks, and for questions to the person."""

import contextlib
import itertools

from msgspec.structs import replace

from bridge.core import commands, grants, sessions
from bridge.core.tasks import jobs, prompts, results, trials
from bridge.core.tasks.state import Task
from bridge.daemon.tool_calls import parse, sender_key
from bridge.daemon.workspace import Workspace
from bridge.runtime.engine import Engine
from bridge.sandbox import registries
from bridge.specs.ids import normal_id
from bridge.views import message_text
from bridge.worktree import checks
from protocol import control, tools
from protocol.errors import Refused
from protocol.events import tasks
from protocol.events.agents import Access
from protocol.events.files import COMMAND, CheckFinished

# Older tasks are of no use to an agent's next step.
ENDED_TASKS_LISTED = 20


class TaskTools:
    def __init__(self, engine: Engine, workspace: Workspace) -> None:
        self.engine, self.workspace = engine, workspace

    async def delegate_task(self, call: control.Tool) -> str:
        from bridge.specs.spec import parse_spec  # Most daemons never need the Markdown parser.

        given = parse(call, tools.DelegateTask)
        spec = await self.workspace.disk.call(parse_spec, given.spec)
        name = " ".join(given.title.split())
        origin = given.origin or self.engine.state.agents[call.agent].work.task
        terms = tasks.Terms("worktree", access=Access("sandbox")) if given.worktree else None
        request = control.AddTask(name, given.spec, spec.criteria, given.builder, labels=given.checks, terms=terms)
        command = await self.follow_up(call, request, origin) if origin else self.first_of_its_line(call, request)
        added = await self.engine.ask(command)
        task = self.engine.state.tasks.get(added.task)
        if task is None:
            return f"That is task {added.task}, which has ended. New work needs a new title."
        criteria = ", ".join(criterion.id for criterion in added.criteria)
        next_step = "It waits for the person." if task.parked else "Its builder will be asked."
        form = "an unknown format" if spec.format == "unknown" else spec.format
        recorded = f"Task {task.id} is recorded. Its spec was read as {form}, with the criteria {criteria}."
        return " ".join([recorded, next_step, *spec.warnings])

    async def follow_up(self, call: control.Tool, request: control.AddTask, origin: str) -> commands.Delegate:
        request = replace(request, key=sender_key(f"task:{origin}", request.title))
        if (task := self.engine.state.tasks.get(origin)) is None:
            await self.engine.committed()
            try:
                task, _ = await self.engine.ended_task(origin)
            except Refused:
                raise Refused(
                    "unknown_task", f"The origin {origin!r} is no task: `list_tasks` shows their ids."
                ) from None
        return commands.Delegate(call.agent, request, task)

    def first_of_its_line(self, call: control.Tool, request: control.AddTask) -> commands.Delegate:
        """With no origin, a title is free again once its task has ended."""
        specs = (task.spec for task in self.engine.state.tasks.values())
        same = next((spec for spec in specs if (spec.title, spec.by) == (request.title, call.agent)), None)
        key = getattr(self.engine.log.event(same.seq), "key", call.key) if same else call.key
        return commands.Delegate(call.agent, replace(request, key=key))

    async def report_done(self, call: control.Tool) -> str:
        given = parse(call, tools.ReportDone)
        report = commands.ReportDone(
            call.agent, given.task_id, given.summary, call.key, given.keep, given.commit_message
        )
        await self.engine.ask(report)
        return f"Task {given.task_id} is reported. End your turn now: the checks and the review follow."

    async def run_checks(self, call: control.Tool) -> str:
        given = parse(call, tools.RunChecks)
        if (task := self.engine.state.task_of(call.agent)) is None:
            raise Refused("unknown_task", "You are working on no task, so there are no checks to run.")
        if given.command.strip():
            if given.label:
                raise Refused("bad_arguments", "Give a `label` or a `command`, not both.")
            access = grants.access_for_command(sessions.access_of(self.engine.state, call.agent), task.terms.access)
            check = tasks.Check(COMMAND, given.command, "setup" if given.registries else "behavior")
            access = trials.with_registries(task, access, registries.hosts_in) if given.registries else access
            runs = [await self.try_check(call.agent, task, check, access)]
        else:
            chosen = checks.chosen(task.checks, given.label)
            runs = [await self.try_check(call.agent, task, check, task.terms.access) for check in chosen]
        parts = [message_text.cite(self.engine.log, run) for run in runs] or [f"Task {task.id} has no checks."]
        setup = " and ".join(f"`{check.label}`" for check in task.checks if check.lane == "setup")
        if setup and not given.label and any(run.outcome != "passed" for run in runs):
            parts.append(f"If you have changed the dependencies, run the set-up by its label: {setup}.")
        return message_text.defuse("\n\n".join(parts))

    async def try_check(self, agent: str, task: Task, check: tasks.Check, access: Access) -> CheckFinished:
        job = jobs.TryCheck(task.files, task.attempt, check, access)
        await self.engine.ask(trials.Begin(agent, job))
        if not isinstance(ran := await self.workspace.run(job), results.Checked):
            raise Refused("check_unavailable", getattr(ran, "text", "") or "The task's files are gone: end your turn.")
        await self.engine.ask(trials.Conclude(agent, job, ran))
        return CheckFinished(task.id, check.label, ran.outcome, ran.exit_code, ran.output, ran.seconds)

    async def give_verdict(self, call: control.Tool) -> str:
        given = parse(call, tools.GiveVerdict)
        judged = tuple(replace(r, id=normal_id(r.id) or r.id) for r in given.results)
        await self.engine.ask(
            commands.Judge(call.agent, given.task_id, given.verdict, given.summary, judged, given.findings, call.key)
        )
        return (
            f"Your verdict on task {given.task_id} is recorded: {given.verdict}. "
            "End your turn now, and change no file: it takes effect once you have stopped."
        )

    async def list_tasks(self, call: control.Tool) -> str:
        given = parse(call, tools.ListTasks)
        await self.engine.committed()
        state, log = self.engine.state, self.engine.log
        if task := state.tasks.get(given.task_id):
            return self.task_in_full(line_of(task), task, (*task.texts.findings, *task.texts.failures))
        if given.task_id:
            with contextlib.suppress(Refused):  # The list shows which ids there are.
                task, end = await self.engine.ended_task(given.task_id)
                heading = f"{task.id} {end.outcome}{f' as {end.commit[:10]}' if end.commit else ''}: {task.spec.title}"
                return self.task_in_full(heading, task, (*task.texts.reports, *task.texts.findings))
        ended = itertools.islice(log.select(tasks.TaskEnded, newest_first=True), ENDED_TASKS_LISTED)
        lines = [*map(line_of, state.tasks.values()), *(f"{end.event.task} {end.event.outcome}" for end in ended)]
        registered = f"Registered checks: {', '.join(state.checks) or 'none'}."
        return message_text.defuse("\n".join([*(lines or ["No tasks."]), registered]))

    def task_in_full(self, heading: str, task: Task, more: tuple[int, ...]) -> str:
        log = self.engine.log
        cited = (message_text.cite(log, log.event(seq)) for seq in (*prompts.briefing(task), *more))
        return message_text.defuse("\n\n".join([heading, *cited]))

    async def ask_person(self, call: control.Tool) -> str:
        raised = await self.engine.ask(commands.Question(call.agent, parse(call, tools.AskPerson).question, call.key))
        return f"The person is asked ({raised.id}). End your turn, or do other work: their answer will wake you."


def line_of(task: Task) -> str:
    crew = task.crew
    roles = f" (builder {crew.builder}, reviewer {' and '.join(crew.reviewers)})" if crew.reviewers else ""
    return f"{task.id} {task.step}{', waiting for the person' if task.parked else ''}: {task.spec.title}{roles}"
