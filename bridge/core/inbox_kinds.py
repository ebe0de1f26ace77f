"""Each kind of inbox entry: what it stops, and what the person can do about it. Only this table says so.

To add a kind, name it in `protocol.events.attention.EntryKind`, and give it a row here and in docs/watching.md.
"""

from typing import Literal

from msgspec import Struct

from protocol.events.attention import EntryKind

Verb = Literal[
    "continue",
    "answer",
    "approve",
    "edit",
    "deny",
    "accept",
    "cancel",
    # The rest settle no entry themselves. They lead the person to its cause.
    "run",
    "open",
    "launch",
    "resume",
    "start",
    "budget",
    "pairs",
    "doctor",
    "logs",
    "salvage",
]
# `mail` is a hold, and `task` parks one. An `agent` can do no work at all. A `turn` hangs until the person has spoken,
# and a `move` until then does not end, though its turn may go on.
Stops = Literal["", "mail", "task", "agent", "turn", "move"]


class Kind(Struct, frozen=True):
    verbs: tuple[Verb, ...]  # The first is the advice.
    stops: Stops = ""
    watched: bool = False  # `stuck` raises and clears it, for as long as its condition holds.
    fault: bool = False  # Its agent is out of order, rather than asking something.
    retried: bool = False  # A new run clears it, and so tries again.
    own: bool = False  # The person placed it, so they are not called for it.
    timed: bool = True  # The statistics count it as waiting.
    quotes_output: bool = False  # Its text ends with a command's output, whose last lines say the most.

    @property
    def asks(self) -> bool:
        return self.stops in ("turn", "move")

    @property
    def is_judged(self) -> bool:
        """The person approves or answers its very text, so none of that may be cut."""
        return "approve" in self.verbs or "answer" in self.verbs


NEWS = Kind(("continue",))
HOLD = Kind(("continue",), stops="mail")
OWN_HOLD = Kind(("continue",), stops="mail", own=True)
PARKED = Kind(("continue", "cancel"), stops="task")
AFTER_A_CHECK = Kind(("continue", "cancel"), stops="task", quotes_output=True)
AT_LIMIT = Kind(("continue", "accept", "cancel"), stops="task")
LAST_WORDS = Kind(("answer", "continue", "cancel"), stops="task")

KINDS: dict[EntryKind, Kind] = {
    "question": Kind(("answer",), stops="move"),
    "input": Kind(("answer",), stops="turn"),
    "permission": Kind(("approve", "deny"), stops="turn"),
    # A parked task waits under its cause.
    "plan": Kind(("approve", "edit", "answer", "deny"), stops="task"),
    "no_report": LAST_WORDS,
    "no_verdict": LAST_WORDS,
    "round_limit": AT_LIMIT,
    "check_limit": Kind(AT_LIMIT.verbs, stops="task", quotes_output=True),
    "no_change": AT_LIMIT,
    "too_big": AT_LIMIT,
    "follow_up_limit": PARKED,
    "dependency": PARKED,
    "unsettled": PARKED,
    "check_unavailable": AFTER_A_CHECK,
    "setup_failed": AFTER_A_CHECK,
    "red_base": AFTER_A_CHECK,
    "merge_blocked": PARKED,
    "taken": Kind(("accept", "continue"), stops="task"),
    "no_worker": AFTER_A_CHECK,
    "parents": Kind(("run", "cancel"), stops="task"),
    # On a forge.
    "issue": Kind(("approve", "deny")),
    "issue_waits": NEWS,
    "pull_request": NEWS,
    "forge": NEWS,
    # Holds.
    "allowance": HOLD,
    "loop_guard": HOLD,
    "pause": OWN_HOLD,
    "esc": OWN_HOLD,
    "restart": OWN_HOLD,
    # An agent is in trouble.
    "outage": Kind(("continue",), fault=True, retried=True),
    "login": Kind(("continue",), stops="agent", fault=True),
    "blocked": Kind(("continue",), stops="agent", fault=True, retried=True),
    "restarts": Kind(("continue",), stops="agent", fault=True, retried=True, timed=False),
    "doubt": Kind(("approve", "deny"), stops="agent", fault=True),
    "spend_cap": Kind(("continue",), retried=True),
    "stalled": Kind(("continue",), fault=True),
    "reconnect": Kind(("continue",), fault=True),
    "server": Kind(("doctor", "logs"), fault=True),
    "worker": NEWS,  # Or anything else is, on a worker.
    "hub": Kind(("doctor", "logs")),
    # News.
    "thread_lost": NEWS,
    "failed": Kind(("continue",), timed=False),
    "allowance_warning": Kind(("continue",), timed=False),
    "service_down": Kind(("continue",), quotes_output=True),
    # These go with their cause.
    "absent": Kind(("launch",), watched=True, fault=True),
    "task_silent": Kind(("open",), watched=True, fault=True),
    "unread": Kind(("doctor", "logs"), watched=True, fault=True),
    "resume_unacknowledged": Kind(("resume",), watched=True),
    "review_wait": Kind(("budget",), watched=True),
    "config": Kind(("doctor", "logs"), watched=True, timed=False),
    "tree_busy": Kind(("pairs",)),
    # These are never logged: whoever looks finds them.
    "unfinished": Kind(("run",)),
    "unstarted": Kind(("run",)),
    "daemon_down": Kind(("start",)),
    "log": Kind(("doctor",)),
    "broken": Kind(("doctor",)),
}


def stored_kind(name: str) -> EntryKind:
    """The log's format takes any word. One that means nothing now is news, which the person can dismiss."""
    return name if name in KINDS else "failed"


class Entry(Struct):
    """Something that waits for the person. A hold is one too."""

    id: str
    kind: EntryKind
    since: float
    text: str
    agent: str = ""
    subject: str = ""
    task: str = ""
    grant: str = ""

    @property
    def traits(self) -> Kind:
        return KINDS["outage" if self.is_outage else self.kind]

    @property
    def is_outage(self) -> bool:
        """A login that the provider dropped is tried again by itself. One with a `subject` lets no agent start."""
        return self.kind == "outage" or (self.kind == "login" and not self.subject)
