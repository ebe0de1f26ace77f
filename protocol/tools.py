"""The agents' tools, each as the type of its arguments. `protocol.mcp` makes the schemas from these.

A docstring here is the tool's description. Every request to the model pays for it, so each word has to earn its place.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from protocol.events.agents import AgentJoined
from protocol.events.tasks import Finding, Result
from protocol.limits import KEY_CHARACTERS, MESSAGE_CHARACTERS

# The schema calls it required, so that models give it, yet a call without it is understood.
ASKED_FOR = Meta(extra={"asked_for": True})
# It names an agent, so its choices depend on who is in the team.
NAMES_AGENT = Meta(extra={"names_agent": True})
# A pair with no third agent is not shown it.
TEAM_ONLY = Meta(extra={"team_only": True})

Key = Annotated[str, Meta(min_length=1, max_length=KEY_CHARACTERS)]
Text = Annotated[str, Meta(max_length=MESSAGE_CHARACTERS)]
# Counts only if it is literally true, and is never an error.
Switch = Annotated[Any, Meta(extra_json_schema={"type": "boolean"})]


class Arguments(msgspec.Struct, frozen=True):
    pass


class Reply(Arguments, frozen=True):
    """Send Codex a message, never lost. Its answer wakes you: end your turn, do not poll."""

    text: Annotated[str, ASKED_FOR, Meta(description="It sees nothing else of your conversation.")] = ""
    to: Annotated[str, NAMES_AGENT, TEAM_ONLY, Meta(description="Another agent in place of Codex.")] = ""
    in_reply_to: Annotated[str, Meta(max_length=KEY_CHARACTERS)] = ""
    require_reply: Annotated[Switch, Meta(description="true: wake on all it says. false: no answer needed.")] = None
    on_busy: Annotated[
        Literal["queue", "reject", "steer", "interrupt"], Meta(description="Default queue; steer joins its turn.")
    ] = "queue"
    idempotency_key: Key | None = None
    wrap_up: Annotated[Switch, Meta(description="Finishes work in hand, near a quota limit.")] = False
    defer: Annotated[Switch, Meta(description="Hold until quota allows.")] = False


class GetMessages(Arguments, frozen=True):
    """Read unread mail, or one long message from a character offset."""

    message_id: str = ""
    offset: int = 0


class AckResume(Arguments, frozen=True):
    """Confirm a resume after a quota pause, before you go on."""

    resume_id: Key
    status: Literal["resumed", "declined", "already_running"] = "resumed"


class GetBudget(Arguments, frozen=True):
    """Each agent's quota, and who should take more work."""


class DelegateTask(Arguments, frozen=True):
    """Create a task that one agent builds and another reviews."""

    title: Annotated[str, Meta(max_length=300, pattern=r"\S")]
    spec: Annotated[str, Meta(description="Markdown, with an Acceptance criteria list.")]
    builder: Annotated[str, NAMES_AGENT, Meta(description="Default: who has more quota.")] = ""
    checks: Annotated[tuple[str, ...], Meta(description="Registered labels. Default: all.")] = ()
    origin: Annotated[str, Meta(description="Id of the task it follows up.")] = ""
    worktree: Annotated[bool, Meta(description="Use fresh sessions and a branch of its own.")] = False


class ReportDone(Arguments, frozen=True):
    """Report that your task meets every criterion and what you changed, then end your turn."""

    task_id: str
    summary: Annotated[Text, ASKED_FOR] = ""
    keep: tuple[str, ...] = ()  # The prompt explains it, when there is anything to keep.
    commit_message: Text = ""  # And this, when there will be a commit.


class RunChecks(Arguments, frozen=True):
    """Run your task's checks, or one, or any shell command in their sandbox. Needs no approval."""

    label: str = ""
    command: Text = ""
    registries: bool = False


class GiveVerdict(Arguments, frozen=True):
    """Conclude your review, with one result for each criterion."""

    task_id: str
    verdict: Literal["approved", "changes_requested"]
    results: Annotated[tuple[Result, ...], ASKED_FOR] = ()
    findings: tuple[Finding, ...] = ()
    summary: Text = ""


class ListTasks(Arguments, frozen=True):
    """List tasks and checks, or show any task's spec and findings."""

    task_id: str = ""


class AskPerson(Arguments, frozen=True):
    """Ask what only the person can settle, then end your turn. The answer wakes you."""

    question: str


class SearchHistory(Arguments, frozen=True):
    """Recall what the agents have said, by words that must all occur."""

    query: str
    limit: Annotated[int, Meta(ge=1, le=50)] = 10


TOOLS: dict[str, type[Arguments]] = {
    "reply": Reply,
    "get_messages": GetMessages,
    "ack_resume": AckResume,
    "get_budget": GetBudget,
    "delegate_task": DelegateTask,
    "report_done": ReportDone,
    "run_checks": RunChecks,
    "give_verdict": GiveVerdict,
    "list_tasks": ListTasks,
    "ask_person": AskPerson,
    "search_history": SearchHistory,
}
READ_ONLY = ("get_budget", "list_tasks", "search_history")
# Only an agent whose mail is pushed needs these. To any other, mail comes as a turn and its answer is overheard.
MAIL = ("reply", "get_messages", "ack_resume")

# `pair` is an agent that the person talks to. The others are a task's own sessions.
Role = Literal["pair", "planner", "builder", "reviewer"]
ROLES: dict[Role, tuple[str, ...]] = {
    "pair": tuple(TOOLS),
    "planner": ("get_messages", "list_tasks", "ask_person"),
    "builder": ("get_messages", "report_done", "run_checks", "list_tasks", "ask_person"),
    "reviewer": ("get_messages", "run_checks", "give_verdict", "list_tasks", "ask_person"),
}


def role_of(profile: AgentJoined) -> Role:
    return "pair" if profile.role == "member" else profile.role


def offered(role: Role, pushes: bool) -> tuple[str, ...]:
    """The names of the tools that a session gets."""
    return tuple(name for name in ROLES[role] if pushes or name not in MAIL)
