"""The agents' MCP tools: arguments checked, a command decided, and the outcome put in words.

Those for tasks are in `task_tools`.
"""

from bridge.agents.claude import mailbox
from bridge.agents.claude.mailbox import Page
from bridge.agents.port import Port
from bridge.core import commands, holds, mail, sessions
from bridge.core.state import title
from bridge.daemon.quota import QuotaFeed
from bridge.daemon.task_tools import TaskTools
from bridge.daemon.tool_calls import parse, sender_key
from bridge.daemon.workspace import Workspace
from bridge.runtime.engine import Engine
from bridge.views import budget_text, history, message_text, search_text
from protocol import control, tools
from protocol.errors import Refused
from protocol.events.mail import MessageQueued
from protocol.events.resumes import tombstone_key


def standing(engine: Engine, queued: MessageQueued) -> str:
    """Where a message stands now, and why it waits if it does."""
    state = engine.state
    delivery, reason = history.delivery(engine.log, state, queued)
    if delivery == "held":
        return f"held. {holds.explain(state, queued.to, reason or '', engine.clock())}"
    if delivery != "queued":
        return f"{delivery}: {reason}." if reason else f"{delivery}."
    agent = state.agents[queued.to]  # Only now, since one that has left has had its mail cancelled.
    if not agent.link.attached:
        own = (entry for entry in state.inbox.values() if entry.agent == queued.to)
        problems = (entry.text for entry in own if entry.kind == "server" or entry.traits.stops == "agent")
        return f"queued until {title(queued.to)} has started. {next(problems, '')}".strip()
    return f"queued: {title(queued.to)} is busy." if agent.turn else "queued."


class Tools:
    def __init__(self, engine: Engine, quota: QuotaFeed, workspace: Workspace) -> None:
        self.engine, self.quota = engine, quota
        self.task_tools = TaskTools(engine, workspace)

    async def call(self, call: control.Tool) -> Page:
        if (agent := self.engine.state.agents.get(call.agent)) is None:
            raise sessions.gone(call.agent)
        if call.name not in tools.offered(tools.role_of(agent.profile), not agent.takes_turns):
            raise Refused("unknown_tool", f"There is no tool named {call.name!r}.")
        answer = await getattr(self if hasattr(self, call.name) else self.task_tools, call.name)(call)
        return answer if isinstance(answer, Page) else Page(answer)

    async def reply(self, call: control.Tool) -> str:
        given = parse(call, tools.Reply)
        key = sender_key(call.agent, given.idempotency_key) if given.idempotency_key else call.key
        post = commands.Post(
            sender=call.agent,
            to=mail.recipient(self.engine.state, call.agent, given.to),
            text=given.text,
            key=key,
            on_busy=given.on_busy,
            require_reply=given.require_reply is True,
            wrap_up=given.wrap_up is True,
            defer=given.defer is True,
            in_reply_to=given.in_reply_to,
            needs_no_answer=given.require_reply is False,
        )
        queued = await self.engine.ask(post)
        promise = "" if queued.needs_no_answer else f" {title(queued.to)}'s answer will wake you."
        return f"Message {queued.id} is stored, and {standing(self.engine, queued)}{promise}"

    async def get_messages(self, call: control.Tool) -> Page:
        given = parse(call, tools.GetMessages)
        await self.engine.committed()
        if given.message_id:
            return await self.page_of(given.message_id, max(given.offset, 0))
        page = mailbox.next_page(Port(self.engine, call.agent))
        await self.engine.committed()
        return page if page.text else Page("No unread messages.")

    async def page_of(self, message_id: str, offset: int) -> Page:
        engine = self.engine
        async with engine.reading() as log:
            record = await log.find_message(message_id)
        if record is None:
            raise Refused("unknown_message", f"There is no message {message_id}.")
        return Page(message_text.as_letter(engine.pair, engine.log, engine.state.secret, record.event, offset))

    async def ack_resume(self, call: control.Tool) -> str:
        given = parse(call, tools.AckResume)
        await self.engine.ask(commands.SettleResume(call.agent, given.status, given.resume_id))
        if self.engine.log.find(tombstone_key(given.resume_id)):
            return f"Resume {given.resume_id} is acknowledged."
        return f"No resume {given.resume_id} is waiting, so there is nothing to do."

    async def get_budget(self, call: control.Tool) -> str:
        await self.quota.freshen()
        return budget_text.describe(self.engine.state.ledger, self.engine.clock())

    async def search_history(self, call: control.Tool) -> str:
        given = parse(call, tools.SearchHistory)
        return await search_text.for_agent(self.engine.pair, given.query, given.limit)
