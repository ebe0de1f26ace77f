"""What each of Claude Code's hooks means to the pair, and what the hook is to tell Claude."""

import uuid
from typing import Any

from bridge.agents import checkpoints
from bridge.agents.claude import mailbox
from bridge.agents.claude.watcher import Watcher
from bridge.core import commands, resumes
from bridge.core.state import CLAUDE, Agent
from bridge.runtime.engine import Engine
from bridge.views import message_text
from protocol import control
from protocol.events.turns import TurnStatus

# Claude Code puts a longer hook output in a file, where it would not be read.
CONTEXT_CHARACTERS = 9000
FAILURES: dict[str, TurnStatus] = {
    "rate_limit": "limited",
    "server_error": "cut",
    "overloaded": "cut",
    "unknown": "cut",
}
# How Claude Code's own wake-ups begin. They are not the person.
AUTOMATIC_PROMPTS = ("<task-notification>", "<channel ")


class Hooks:
    def __init__(self, engine: Engine, watcher: Watcher) -> None:
        self.engine, self.watcher = engine, watcher

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CLAUDE]

    def handle(self, hook: dict[str, Any], live: bool) -> mailbox.Page:
        """A hook from the spool is not `live`: it has long since returned, so it can tell Claude nothing."""
        name, session = hook.get("hook_event_name"), hook.get("session_id")
        if not (session and isinstance(session, str)) or (name == "SessionEnd" and session != self.agent.thread):
            return mailbox.Page()
        self.watcher.enter_session(session, str(hook.get("transcript_path") or ""))
        match name:
            case "SessionStart" if hook.get("source") != "compact":
                self.watcher.lose_turn()
                return self.resume_hint() if live else mailbox.Page()
            case "UserPromptSubmit":
                return self.take_prompt(hook, live)
            case "Stop":
                return self.stop(hook, live)
            case "StopFailure":
                error = str(hook.get("error"))
                detail = str(hook.get("last_assistant_message") or error)
                self.finish(FAILURES.get(error, "failed"), error=detail, login_lost=error == "authentication_failed")
            case "SessionEnd":
                self.watcher.read_transcript()
                if self.agent.headless:
                    self.watcher.lose_turn()
                else:
                    self.watcher.interrupt_turn()
            case "PermissionRequest" if not self.agent.headless:
                text = f"Claude asks permission in its terminal: {hook.get('tool_name')} {hook.get('tool_input')}"
                self.engine.tell(control.Raise("permission", text[:500], CLAUDE))
            case "Notification" if hook.get("notification_type") == "quota_auto_resume_fired":
                self.engine.tell(commands.SettleResume(CLAUDE, "self"))
        return mailbox.Page()

    def resume_hint(self) -> mailbox.Page:
        resume = self.agent.resume
        if resume is None or resume.degraded_at is None:
            return mailbox.Page()
        self.engine.tell(commands.SettleResume(CLAUDE, "hinted", resume.id))
        checkpoint = message_text.defuse(message_text.cite(self.engine.log, self.engine.log.event(resume.checkpoint)))
        text = f"AgentBridge: your quota pause is over. {resumes.instructions(resume)}\n\n{checkpoint}"
        return mailbox.Page(text.strip())

    def take_prompt(self, hook: dict[str, Any], live: bool) -> mailbox.Page:
        prompt, session = str(hook.get("prompt") or ""), self.agent.thread
        running = self.agent.turn
        turn = str(hook.get("prompt_id") or (running.id if running else uuid.uuid4()))
        if running is None or running.id != turn:
            self.watcher.read_transcript()  # What the turn before used is its own.
            if self.engine.log.find(commands.Finish(CLAUDE, session, turn, "completed").key):
                turn = f"{turn}+{self.engine.state.seq}"  # Another Stop hook made that turn go on.
            self.engine.tell(commands.Begin(CLAUDE, session, turn))
        if ids := message_text.receipts(self.engine.state.secret, prompt):
            self.engine.tell(commands.Receive(CLAUDE, ids, "hook", session))
        elif not prompt.lstrip().startswith(AUTOMATIC_PROMPTS):
            self.engine.tell(commands.Prompt(CLAUDE, session, turn))
            if live:
                return mailbox.next_page(self.engine, CONTEXT_CHARACTERS)
        return mailbox.Page()

    def stop(self, hook: dict[str, Any], live: bool) -> mailbox.Page:
        self.watcher.read_transcript()
        agent = self.agent
        # A push that is in Claude Code's queue, or on its way there, starts the next turn by itself.
        began = agent.turn.seq if agent.turn else 0
        missed = any(
            m.waking and m.sent_seq < began and m.id not in self.watcher.enqueued for m in agent.unread.values()
        )
        if missed and live and not hook.get("stop_hook_active") and not agent.pause and not self.engine.state.holds:
            return mailbox.Page(f"AgentBridge: {len(agent.unread)} unread. Call `get_messages` before you stop.")
        self.finish("completed", answer=str(hook.get("last_assistant_message") or ""))
        return mailbox.Page()

    def finish(self, status: TurnStatus, **facts: Any) -> None:
        self.watcher.read_transcript()
        agent = self.agent
        if agent.turn is None and status != "completed":
            self.engine.tell(commands.Begin(CLAUDE, agent.thread, str(uuid.uuid4())))
        if turn := agent.turn:
            checkpoint = checkpoints.written_in_turn(self.engine.pair.cwd, agent, agent.thread)
            self.engine.tell(commands.Finish(CLAUDE, agent.thread, turn.id, status, checkpoint=checkpoint, **facts))
