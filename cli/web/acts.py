"""All that a page can do. It names a verb, and the control is made here, so none can carry a command or a right."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from bridge.admin import lifecycle, watchdog
from bridge.core.actions import Action
from bridge.core.admission.joining import going_on
from bridge.core.mail import check_text
from bridge.core.state import State
from bridge.runtime.replay import state_of
from bridge.system import client, saved_environment
from bridge.views.inbox import aftermath, waiting
from cli.web.access import hashed
from protocol import control
from protocol.errors import Refused
from store.pairs import Pair

if TYPE_CHECKING:
    from bridge.specs.spec import Spec

OVERRIDE_SECONDS = 3600


class Comment(Struct, frozen=True):
    """It quotes the line's `code`, so it still makes sense once the line has moved."""

    path: str
    line: int
    code: str
    text: str
    removed: bool = False


class Act(Struct, frozen=True, tag="act"):
    """A form as it was sent. One that is sent twice has the same `nonce`. A `plan` comes only if it was edited."""

    number: int
    nonce: str
    do: str
    pair: str
    target: str = ""
    shown: str = ""
    text: str = ""
    plan: str | None = None
    comments: tuple[Comment, ...] = ()


def approve(act: Act) -> control.Permit:
    if act.plan is not None and not act.plan.strip():
        raise Refused("empty", "The plan is empty, so nothing was approved. Write one, or deny it.")
    return control.Permit(act.target, allow=True, text=act.plan or "")


def feedback(act: Act) -> str:
    """The person's words, and then their comments on lines, as one text."""
    comments = sorted((each for each in act.comments if each.text.strip()), key=lambda each: (each.path, each.line))
    quoted = (
        f"{each.path}:{each.line}{' (a removed line)' * each.removed}\n> {each.code.strip()}\n{each.text.strip()}"
        for each in comments
    )
    return "\n\n".join(filter(None, [act.text.strip(), *quoted]))


def spec_in(text: str) -> "Spec":
    from bridge.specs.spec import parse_spec

    check_text(text, "task")
    return parse_spec(text)


def reading(text: str) -> str:
    """What the terminal says of a new task. Nobody should count on a criterion or an order that was not read."""
    from cli.terminal.spec_view import count

    spec = spec_in(text)
    unread = ["Its front matter sets nothing."] if text.lstrip().startswith("---") else []
    return " ".join([f", with {count(spec)}.", *spec.warnings, *unread])


def add(act: Act) -> control.JoinRun | control.AddTasks:
    """The text is only ever the spec itself, and never the name of a file."""
    spec = spec_in(act.text)
    if act.target:
        return control.JoinRun(act.target, spec.title, act.text, spec.criteria)
    return control.AddTasks((control.Item(spec.title, act.text, spec.criteria),))


# Each verb's control, and what the person is told once it is done.
VERBS: dict[str, tuple[Callable[[Act], control.Control | control.Send], str]] = {
    "answer": (lambda act: control.Answer(act.target, act.text), "Answered."),
    "approve": (approve, "Approved."),
    "deny": (lambda act: control.Permit(act.target, allow=False, text=act.text), "Denied."),
    "continue": (lambda act: control.Continue(act.target), "Done."),
    "override": (lambda act: control.Continue(override_seconds=OVERRIDE_SECONDS), "The gates are open for an hour."),
    "pause": (lambda act: control.Pause((act.target,)), "Paused. A running turn finishes."),
    "send": (lambda act: control.Send(act.target, act.text), "Queued."),
    "add": (add, "The task is added"),
    "note": (lambda act: control.NoteTask(act.target, feedback(act)), "Sent to the task as one note."),
    "reopen": (lambda act: control.ReopenTask(act.target, feedback(act)), "Reopened, with your words."),
    "accept": (lambda act: control.AcceptTask(act.target), "Accepted, on your word."),
    "cancel": (lambda act: control.CancelTask(act.target), "Cancelled."),
    "drop": (lambda act: control.StartRun(drop=(act.target,)), "Dropped from its branch."),
    "run": (lambda act: control.StartRun(tasks=tuple(act.target.split())), "The run goes on."),
    "overrun": (lambda act: control.StartRun(tasks=tuple(act.target.split())), "The run goes on, with no deadline."),
    "stop": (lambda act: control.StopRun(act.target), "The run is stopped. Nothing is lost."),
}


def carry_out(pair: Pair, act: Act, device: str) -> str:
    """Return what to tell the person. It blocks."""
    if act.do == "start":
        start(pair)
        return "The daemon is running."
    has_target = act.target.strip() or act.do in ("add", "override")  # With none, some would act on all.
    if act.do not in VERBS or not has_target:
        raise Refused("bad_request", "The page asked for something that it cannot do: reload it.")
    make, done = VERBS[act.do]
    request, state = make(act), state_of(pair)
    if isinstance(request, control.StartRun) and request.tasks:
        request = resumption(pair, state, request.tasks, keeps_deadline=act.do == "run")
    request = replace(request, by=f"web:{device}", key=key_of(act, device))
    if isinstance(request, control.Control):
        request = replace(request, shown=act.shown)
    more = reading(act.text) if act.do == "add" else aftermath(pair, state, act.target)
    start(pair)
    if isinstance(request, control.StartRun):
        return f"{done} {run(pair, request)}".strip()
    lifecycle.ask(pair, request)
    return done + more


def resumption(pair: Pair, state: State, tasks: tuple[str, ...], keeps_deadline: bool) -> control.StartRun:
    """Only of what an entry offers. Such an entry may be in no log, so the daemon could not tell."""
    if not any(Action("run", tasks[0], tasks[1:]) in entry.actions for entry in waiting(pair, state)):
        raise Refused("settled", "That was settled or has changed meanwhile, so nothing was done.")
    order = going_on(state, tasks)
    if keeps_deadline == (0 < order.until <= time.time()):
        raise Refused("changed", "The run's deadline is not as it was shown, so nothing was done. Read it again.")
    return order if keeps_deadline else replace(order, until=0)


def key_of(act: Act, device: str) -> str:
    return f"web:{hashed(repr((device, replace(act, number=0))))[:32]}"


def start(pair: Pair) -> None:
    """As the watchdog does. This terminal's tools and accounts may be those of quite another project."""
    if client.daemon_pid(pair) is None:
        environ = saved_environment.recalled(pair, os.environ)
        lifecycle.wake(pair)
        watchdog.start_with(pair, environ)


def run(pair: Pair, order: control.StartRun) -> str:
    """As `abg run` and `abg task drop` do. The daemon answers before it moves a branch, and that may still fail."""
    from cli.runs import branch, proposal, workers

    foreseen = proposal.Proposal(pair, order)
    if order.tasks and foreseen.terms.kind == "worktree":
        order = replace(order, local_jobs=workers.local_jobs(foreseen, order.local_jobs))
    lifecycle.ask(pair, order)
    return branch.await_reset(foreseen)
