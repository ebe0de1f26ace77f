"""What stops the pair, and what waits for the person."""

from typing import Any, Literal

from protocol.events.base import Event
from protocol.events.tasks import ParkCause

HoldKind = Literal["esc", "pause", "allowance", "loop_guard", "restart"]
Asking = Literal["question", "input", "permission"]
Trouble = Literal["outage", "login", "blocked", "restarts", "doubt", "spend_cap", "stalled", "reconnect", "server"]
News = Literal["thread_lost", "failed", "allowance_warning", "service_down"]
Condition = Literal["absent", "task_silent", "unread", "resume_unacknowledged", "review_wait", "config", "tree_busy"]
Elsewhere = Literal["worker", "hub"]
OnForge = Literal["issue", "issue_waits", "pull_request", "forge"]
Unlogged = Literal["unfinished", "unstarted", "daemon_down", "log", "broken"]
# `bridge.core.inbox_kinds` says what each means.
EntryKind = Literal[HoldKind, ParkCause, Asking, Trouble, News, Condition, Elsewhere, OnForge, Unlogged]
# The bridge clears an entry as `settled`. The rest are the person's words.
Clearance = Literal["approved", "denied", "answered", "continued", "settled"]


class HoldPlaced(Event, frozen=True, tag="hold.placed"):
    """With no `agent`, it holds mail for all."""

    id: str
    kind: HoldKind
    text: str
    agent: str = ""
    task: str = ""


class HoldLifted(Event, frozen=True, tag="hold.lifted"):
    id: str
    by: str


class AttentionRaised(Event, frozen=True, tag="attention.raised"):
    """`kind`, `agent` and `subject` name the cause; one cause has one open entry.

    Requests for permission with the same `grant` are alike, so that one `approve --always` covers them all.
    """

    id: str
    kind: str
    text: str
    agent: str = ""
    subject: str = ""
    task: str = ""
    key: str = ""
    grant: str = ""


class AttentionCleared(Event, frozen=True, tag="attention.cleared"):
    """`text` is the person's reason or answer. With `always`, an approval also covers later requests like it.

    Such a request is never raised: it is cleared at once, with no `id`, and with its grant as `text`.
    """

    id: str
    how: Clearance
    agent: str = ""
    subject: str = ""
    text: str = ""
    always: bool = False


class ControlTaken(Event, frozen=True, tag="control.taken"):
    """The person's `op`, sent from `by`, made the `caused` events just before this one.

    A repeat of the request has the same `key` and `digest`, and gets this `answer`.
    """

    op: str
    by: str
    caused: int = 0
    key: str = ""
    digest: int = 0
    answer: Any = None


class AllowanceWarned(Event, frozen=True, tag="allowance.warned"):
    text: str
    task: str = ""
