"""The agents' MCP tools: arguments checked, a command decided, and the outcome put in words."""

import time
from typing import Annotated, Any, Literal, TypeVar

import anyio.to_thread
import msgspec

from bridge import letters
from bridge.budget import text as budget_text
from bridge.claude import mailbox
from bridge.claude.mailbox import Page
from bridge.core import commands, holds
from bridge.core.state import other, title
from bridge.daemon.engine import Engine
from bridge.daemon.jobs import Jobs
from bridge.daemon.quota import QuotaFeed
from bridge.views import history, search_text
from protocol import control, mcp
from protocol.errors import Refused
from protocol.events import tasks
from protocol.events.mail import MessageQueued
from protocol.events.resumes import tombstone_key
from protocol.limits import KEY_CHARACTERS, MESSAGE_CHARACTERS

Key = Annotated[str, msgspec.Meta(min_length=1, max_length=KEY_CHARACTERS)]
Text = Annotated[str, msgspec.Meta(max_length=MESSAGE_CHARACTERS)]
Title = Annotated[str, msgspec.Meta(min_length=1, max_length=300)]
Arguments = TypeVar("Arguments")


class Reply(msgspec.Struct):
    text: str = ""
    on_busy: control.OnBusy = "queue"
    idempotency_key: Key | None = None
    in_reply_to: Annotated[str, msgspec.Meta(max_length=KEY_CHARACTERS)] = ""
    # These count only if they are literally true.
    require_reply: Any = False
    wrap_up: Any = False
    defer: Any = False


class GetMessages(msgspec.Struct):
    message_id: str = ""
    offset: int = 0


class AckResume(msgspec.Struct):
    resume_id: Key
    status: Literal["resumed", "declined", "already_running"] = "resumed"


class DelegateTask(msgspec.Struct):
    title: Title
    spec: str
    builder: str = ""
    checks: tuple[str, ...] = ()
    origin: str = ""


class ReportDone(msgspec.Struct):
    task_id: str
    summary: Text = ""


class GiveVerdict(msgspec.Struct):
    task_id: str
    verdict: Literal["approved", "changes_requested"]
    results: tuple[tasks.Result, ...]
    findings: tuple[tasks.Finding, ...] = ()
    summary: Text = ""


class ListTasks(msgspec.Struct):
    task_id: str = ""


class AskPerson(msgspec.Struct):
    question: str


class SearchHistory(msgspec.Struct):
    query: str
    limit: Annotated[int, msgspec.Meta(ge=1, le=50)] = 10


def parse(call: control.Tool, kind: type[Arguments]) -> Arguments:
    try:
        return msgspec.convert({name: value for name, value in call.arguments.items() if value is not None}, kind)
    except msgspec.ValidationError as error:
        raise Refused("bad_arguments", f"Bad arguments for {call.name}: {error}.") from None


def sender_key(sender: str, key: str) -> str:
    """In ASCII, since SQLite's JSON functions stop at a NUL."""
    return f"key:{sender}:{key!a}"


def standing(engine: Engine, queued: MessageQueued) -> str:
    """Where a message stands now, and why it waits if it does."""
    state, agent = engine.state, engine.state.agents[queued.to]
    delivery, reason = history.delivery(engine.log, state, queued)
    if delivery == "held":
        return f"held. {holds.explain(state, queued.to, reason or '', time.time())}"
    if delivery != "queued":
        return f"{delivery}: {reason}." if reason else f"{delivery}."
    if not agent.attached:
        problems = (
            concern.text
            for concern in state.attention.values()
            if (concern.kind, concern.agent) == ("server", queued.to)
        )
        return f"queued until {title(queued.to)} is there. {next(problems, '')}".strip()
    return f"queued: {title(queued.to)} is busy." if agent.turn else "queued."


class Tools:
    def __init__(self, engine: Engine, quota: QuotaFeed, jobs: Jobs) -> None:
        self.engine, self.quota, self.jobs = engine, quota, jobs

    async def call(self, call: control.Tool) -> Page:
        if not any(tool["name"] == call.name for tool in mcp.TOOLS.get(call.agent, ())):
            raise Refused("unknown_tool", f"There is no tool named {call.name!r}.")
        answer = await getattr(self, call.name)(call)
        return answer if isinstance(answer, Page) else Page(answer)

    async def reply(self, call: control.Tool) -> str:
        given = parse(call, Reply)
        key = sender_key(call.agent, given.idempotency_key) if given.idempotency_key else call.key
        queued = await self.engine.ask(commands.Post(
            call.agent, other(call.agent), given.text, key, given.on_busy,
            given.require_reply is True, given.wrap_up is True, given.defer is True, given.in_reply_to,
        ))  # fmt: skip
        return f"Message {queued.id} is stored, and {standing(self.engine, queued)} Codex's answer will wake you."

    async def get_messages(self, call: control.Tool) -> Page:
        given = parse(call, GetMessages)
        await self.engine.committed()
        if given.message_id:
            return mailbox.page_of(self.engine, given.message_id, given.offset)
        page = mailbox.next_page(self.engine)
        await self.engine.committed()
        return page if page.text else Page("No unread messages.")

    async def ack_resume(self, call: control.Tool) -> str:
        given = parse(call, AckResume)
        await self.engine.ask(commands.SettleResume(call.agent, given.status, given.resume_id))
        if self.engine.log.find(tombstone_key(given.resume_id)):
            return f"Resume {given.resume_id} is acknowledged."
        return f"No resume {given.resume_id} is waiting, so there is nothing to do."

    async def get_budget(self, call: control.Tool) -> str:
        await self.quota.freshen()
        return budget_text.describe(self.engine.state.ledger, time.time())

    async def delegate_task(self, call: control.Tool) -> str:
        from bridge.work.spec import parse_spec  # Most daemons never need the Markdown parser.

        given = parse(call, DelegateTask)
        spec = await anyio.to_thread.run_sync(parse_spec, given.spec)
        origin = given.origin or self.engine.state.agents[call.agent].task
        roots = {record.event.task: record.event.root for record in self.engine.log.select(tasks.TaskAdded)}
        if origin and origin not in roots:
            raise Refused("unknown_task", f"The origin {origin!r} is no task: `list_tasks` shows their ids.")
        root = roots.get(origin) or origin
        key = sender_key(f"task:{origin}", " ".join(given.title.split()))
        if not origin and (same := self.engine.log.find(key)) and same.event.task not in self.engine.state.tasks:
            # With no origin, a title is free again once its task has ended.
            twins = (t for t in self.engine.state.tasks.values() if (t.title, t.by) == (given.title, call.agent))
            key = self.engine.log.event(twin.seq).key if (twin := next(twins, None)) else call.key
        request = control.AddTask(given.title, given.spec, spec.criteria, given.builder, labels=given.checks, key=key)
        added = await self.engine.ask(
            commands.Delegate(call.agent, request, origin, root, list(roots.values()).count(root))
        )
        criteria = ", ".join(criterion.id for criterion in added.criteria)
        return " ".join(
            [
                f"Task {added.task} is recorded, with the criteria {criteria}. Its builder will be asked.",
                *spec.warnings,
            ]
        )

    async def report_done(self, call: control.Tool) -> str:
        given = parse(call, ReportDone)
        await self.engine.ask(commands.Report(call.agent, given.task_id, given.summary, call.key))
        return f"Task {given.task_id} is reported. End your turn now: the checks and the review follow."

    async def give_verdict(self, call: control.Tool) -> str:
        from bridge.work.ids import normal_id

        given = parse(call, GiveVerdict)
        results = tuple(
            msgspec.structs.replace(result, id=normal_id(result.id) or result.id) for result in given.results
        )
        files = await self.jobs.tree_hash() if given.verdict == "approved" else ""
        verdict = commands.Judge(
            call.agent, given.task_id, given.verdict, files, given.summary, results, given.findings, call.key
        )
        if isinstance(await self.engine.ask(verdict), tasks.ReviewVoided):
            return (
                "The files changed during your review, so the approval does not hold. "
                f"The checks run again, and {title(other(call.agent))} reviews the change. End your turn."
            )
        return f"Your verdict on task {given.task_id} is recorded: {given.verdict}."

    async def list_tasks(self, call: control.Tool) -> str:
        given, state, log = parse(call, ListTasks), self.engine.state, self.engine.log
        if task := state.tasks.get(given.task_id):
            cited = (letters.cite(log, log.event(seq)) for seq in (task.seq, task.verdict, *task.failures) if seq)
            return letters.defuse("\n\n".join([f"Task {task.id} is {task.step}.", *cited]))
        lines = [
            f"{task.id} {task.step}{', waiting for the person' if task.parked else ''}: {task.title}"
            + (f" (builder {task.builder}, reviewer {other(task.builder)})" if task.builder else "")
            for task in state.tasks.values()
        ]
        ended = [
            record.event for record, _ in zip(log.select(tasks.TaskEnded, newest_first=True), range(20), strict=False)
        ]
        lines += [f"{event.task} {event.outcome}" for event in ended]
        return letters.defuse(
            "\n".join([*(lines or ["No tasks."]), f"Registered checks: {', '.join(state.checks) or 'none'}."])
        )

    async def ask_person(self, call: control.Tool) -> str:
        raised = await self.engine.ask(commands.Question(call.agent, parse(call, AskPerson).question, call.key))
        return f"The person is asked ({raised.id}). End your turn, or do other work: their answer will wake you."

    async def search_history(self, call: control.Tool) -> str:
        given = parse(call, SearchHistory)
        return await anyio.to_thread.run_sync(search_text.for_agent, self.engine.pair, given.query, given.limit)
