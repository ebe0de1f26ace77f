"""What an agent is granted or refused unasked, and what `approve --always` covers. Adapters only describe a request."""

from hashlib import blake2s
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.state import title
from protocol import control
from protocol.events.agents import Access

Kind = Literal["command", "edit", "network", "question", "our_tool", "other"]

# Settings that make an agent or git run a command. All others have a dot at the start of their name or directory.
SETTINGS_WITHOUT_A_DOT = ("opencode.json", "opencode.jsonc", "lefthook.yml", "lefthook.yaml", "lefthook-local.yml")

NO_TERMINAL = "Nobody is at a terminal: ask with the `ask_person` tool."
READ_ONLY = "This session may only read. `run_checks` runs the task's checks or a command, if it has that tool."
NO_NETWORK = "The sandbox has no network. If the task needs it, ask the person to run it with --network."
OUTSIDE = (
    "The sandbox does not allow this: work inside the working directory, and leave git and the agents' settings "
    "alone. If the task needs another place, ask the person to run it with --writable PATH."
)


class Request(Struct, frozen=True, kw_only=True):
    """An agent's request for permission."""

    kind: Kind
    text: str  # All that it asks for, as the person reads it.
    command: str = ""  # Its shell line, if that is all that would be allowed.
    paths: tuple[str, ...] = ()  # The files of an edit, with links resolved, relative to the agent's directory.
    stays_in_sandbox: bool = False  # A sandbox would still hold whatever it goes on to do.


class Answer(NamedTuple):
    allowed: bool
    reason: str = ""


def answer_unasked(access: Access, request: Request) -> Answer | None:
    """The answer that follows from the session's rights, or None if it is the person's to give."""
    if request.kind == "question":
        return Answer(False, NO_TERMINAL)
    if request.kind == "our_tool" or access.permissions == "all":
        return Answer(True)
    if not access.is_confined:
        return None
    if request.stays_in_sandbox:
        return Answer(True)
    if access.permissions == "read-only":
        return Answer(False, READ_ONLY)
    if request.kind == "network":
        return Answer(True) if access.network else Answer(False, NO_NETWORK)
    return Answer(False, OUTSIDE)


def access_for_command(caller: Access, task: Access) -> Access:
    """For a command that the bridge runs for an agent: in a sandbox, and writing only what the agent may unasked."""
    if caller.permissions in ("ask", "read-only"):
        return replace(task, permissions="read-only", writable=())
    return replace(task, permissions="sandbox", network=task.network or caller.permissions == "all")


def for_the_person(agent: str, subject: str, request: Request) -> control.Raise:
    text = f"{title(agent)} asks permission: {request.text}"
    return control.Raise(kind="permission", text=text, agent=agent, subject=subject, grant=grant_of(request))


def grant_of(request: Request) -> str:
    """What `approve --always` then allows: all edits to ordinary files, one command, or else this very request."""
    if request.kind == "edit":
        if not request.paths:
            return ""  # The agent has not said what it would change.
        if all(map(is_ordinary, request.paths)):
            return "edit"
    if request.command:
        return f"command:{request.command}"
    return f"{request.kind}:{blake2s(request.text.encode(errors='replace')).hexdigest()}"


def is_ordinary(path: str) -> bool:
    """Not one outside the agent's directory, nor such as `.git/hooks/pre-commit` and `.mcp.json`."""
    parts = path.casefold().split("/")  # A Mac's disk ignores case.
    return parts[-1] not in SETTINGS_WITHOUT_A_DOT and all(part and not part.startswith(".") for part in parts)
