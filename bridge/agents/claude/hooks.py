"""What each of Claude Code's hooks means to the core, and what the hook is to tell Claude."""

from typing import Any

from bridge.agents.claude import mailbox, permissions
from bridge.agents.claude.mailbox import Page
from bridge.agents.claude.watcher import Watcher
from bridge.core import commands, resumes
from bridge.core.state import title
from protocol import control

Hook = dict[str, Any]

TURN_HOOKS = ("UserPromptSubmit", "Stop", "StopFailure")
# Claude Code puts a longer hook output in a file, where it would not be read.
CONTEXT_CHARACTERS = 9000
# How Claude Code's own wake-ups begin. They are not the person.
AUTOMATIC_PROMPTS = ("<task-notification>", "<channel ")
# A scheduled prompt bears no mark, so it is known by this much of its text.
SCHEDULED_CHARACTERS = 200
# The terminal shows the whole request.
PERMISSION_CHARACTERS = 500


class Hooks:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.port, self.name = watcher, watcher.port, watcher.name

    def handle(self, hook: Hook, live: bool) -> Page:
        """A hook that is not `live` can tell Claude nothing, as one from the spool, which has long since returned."""
        name, session = hook.get("hook_event_name"), hook.get("session_id")
        if not (session and isinstance(session, str)) or self.is_overtaken(hook, session):
            return Page()
        self.watcher.enter_session(session, str(hook.get("transcript_path") or ""))
        match name:
            case "SessionStart":
                return self.start(hook, live)
            case "UserPromptSubmit":
                return self.take_prompt(hook, live)
            case "Stop":
                return self.stop(hook, live)
        self.note(hook)
        return Page()

    def is_overtaken(self, hook: Hook, session: str) -> bool:
        """A hook that gives up on a slow daemon is heard twice, and its second copy must not act on a later turn."""
        agent, prompt = self.port.agent, prompt_of(hook)
        if hook.get("hook_event_name") == "SessionEnd":
            return session != agent.conversation.thread
        if hook.get("hook_event_name") not in TURN_HOOKS or not agent.turn or prompt == self.watcher.running_prompt:
            return False
        return self.port.has_seen(commands.Finish(self.name, session, prompt, "completed").key)

    def note(self, hook: Hook) -> None:
        match hook.get("hook_event_name"):
            case "StopFailure":
                self.watcher.read_transcript(prompt_of(hook))
                self.watcher.enter_turn("")
                self.watcher.fail_turn(str(hook.get("error")), str(hook.get("last_assistant_message") or ""))
            case "SessionEnd":
                self.watcher.read_transcript()
                self.watcher.end_turn("interrupted")
            case "PermissionRequest" if not self.port.agent.link.headless:
                what = permissions.describe(str(hook.get("tool_name")), hook.get("tool_input"))
                text = f"{title(self.name)} asks permission in its terminal: {what}"
                self.port.tell(control.Raise("permission", text[:PERMISSION_CHARACTERS], self.name))
            case "Notification" if hook.get("notification_type") == "quota_auto_resume_fired":
                self.port.tell(commands.SettleResume(self.name, "self"))

    def start(self, hook: Hook, live: bool) -> Page:
        if hook.get("source") == "compact":
            self.port.tell(commands.Compact(self.name))
            return Page()
        self.watcher.lose_turn()
        resume = self.port.agent.resume
        if not live or resume is None or resume.degraded_at is None:
            return Page()
        self.port.tell(commands.SettleResume(self.name, "hinted", resume.id))
        checkpoint = self.port.cite(resume.checkpoint)
        return Page(f"AgentBridge: your quota pause is over. {resumes.instructions(resume)}\n\n{checkpoint}".strip())

    def take_prompt(self, hook: Hook, live: bool) -> Page:
        agent, prompt = self.port.agent, str(hook.get("prompt") or "")
        ids = self.port.receipts(prompt)
        if not agent.turn or prompt_of(hook) not in ("", self.watcher.running_prompt):
            self.watcher.read_transcript(hook_prompt="")  # What the turn before used is its own.
        turn = self.watcher.enter_turn(prompt_of(hook))
        if ids:
            self.port.tell(commands.Receive(self.name, ids, "hook", agent.conversation.thread))
        elif self.is_typed(prompt):
            self.port.tell(commands.TypeIn(self.name, agent.conversation.thread, turn))
            if live:
                return mailbox.next_page(self.port, CONTEXT_CHARACTERS)
        return Page()

    def is_typed(self, prompt: str) -> bool:
        agent = self.port.agent
        if agent.link.headless and agent.link.attached:
            return False
        text = prompt.strip()
        return not (text.startswith(AUTOMATIC_PROMPTS) or text[:SCHEDULED_CHARACTERS] in self.watcher.scheduled)

    def stop(self, hook: Hook, live: bool) -> Page:
        self.watcher.read_transcript(prompt_of(hook))
        again = bool(hook.get("stop_hook_active"))
        if live and (objection := self.port.tell(commands.ComeToRest(self.name, self.watcher.enqueued, again))):
            self.watcher.enter_turn("")  # It goes on, whatever the transcript says.
            return Page(objection)
        wake_ups = objects_in(hook, "session_crons")
        self.watcher.scheduled = tuple(str(one.get("prompt")).strip()[:SCHEDULED_CHARACTERS] for one in wake_ups)
        self.watcher.moved.set()
        # A recurring wake-up never ends, so there is nothing to wait for.
        pending = [*objects_in(hook, "background_tasks"), *(one for one in wake_ups if not one.get("recurring"))]
        background = tuple(str(job.get("id")) for job in pending)
        self.watcher.end_turn("completed", answer=str(hook.get("last_assistant_message") or ""), background=background)
        return Page()


def prompt_of(hook: Hook) -> str:
    return str(hook.get("prompt_id") or "")


def objects_in(hook: Hook, name: str) -> list[dict[str, Any]]:
    given = hook.get(name)
    return [one for one in given if isinstance(one, dict)] if isinstance(given, list) else []
