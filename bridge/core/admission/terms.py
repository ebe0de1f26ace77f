"""On what terms, and with which checks, an order leaves a task. What the order does not name stays as it is."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from bridge.core.state import State
from bridge.core.tasks import bases
from bridge.core.tasks.orders import merged
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Permissions
from protocol.events.tasks import Check, Limits, Terms

# What a task that has begun keeps, whatever is asked, with the flags that ask.
SETTLED = {
    "reviewers": "--reviewer",
    "plan": "--plan",
    "builder_model": "the builder's model",
    "reviewer_model": "the reviewer's model",
    "base": "--base",
    "pr": "--pr",
}

Value = TypeVar("Value", bound=Struct)


def overlaid(stored: Value, asked: Value) -> Value:
    """A list grows, but for that of the reviewers."""

    def either(name: str, old: Any, new: Any) -> Any:
        if isinstance(new, Struct):
            return overlaid(old, new)
        return tuple(dict.fromkeys((*old, *new))) if isinstance(new, tuple) and name != "reviewers" else new or old

    return replace(stored, **{name: either(name, getattr(stored, name), new) for name, new in asdict(asked).items()})


def asked_for(state: State, order: control.Order, asked: Terms, task: Task | None) -> Terms:
    """`asked` over the terms of this task, or of none."""
    terms = overlaid(task.terms if task else Terms(), asked)
    return replace(terms, access=replace(terms.access, permissions=permissions(state, order, asked, task)))


def permissions(state: State, order: control.Order, asked: Terms, task: Task | None) -> Permissions:
    if order.permissions:
        return order.permissions
    is_kept = task is not None and task.terms.kind == asked.kind
    if task and is_kept and not (task.terms.access.permissions == "all" and (order.safe or has_lapsed(state, task))):
        return task.terms.access.permissions
    return "ask" if asked.kind == "in_place" else "sandbox"


def has_lapsed(state: State, task: Task) -> bool:
    """In the person's own directory, all permissions last only for the run that asked for them."""
    is_over = task.step != "draft" and task.run not in state.runs
    return is_over and not task.has_sessions and task.terms.access.permissions == "all"


def granted(task: Task | None, terms: Terms) -> Terms:
    """A task that has begun keeps its place and its crew."""
    if task is None or not task.has_begun:
        return terms
    models = terms if has_failing_turns(task) else task.terms
    return replace(
        task.terms,
        builder_model=models.builder_model,
        reviewer_model=models.reviewer_model,
        access=terms.access,
        protect=terms.protect,
        fallback=terms.fallback,
        red_base=terms.red_base,
        signoff=terms.signoff,
    )


def has_failing_turns(task: Task) -> bool:
    """As they do with a mistyped model, so that may still be changed."""
    return task.has_sessions and task.parked in ("no_report", "no_verdict") and bool(task.request.error)


def too_late(task: Task, terms: Terms, builder: str) -> list[str]:
    """The flags that ask a task that has begun for what it cannot take."""
    kept = replace(granted(task, terms), base=terms.base if bases.is_stuck(task) or task.terms.pr else task.terms.base)
    late = ["--to"] if builder not in ("", task.crew.builder, task.crew.passed_from) else []
    return late + [flag for name, flag in SETTLED.items() if getattr(terms, name) != getattr(kept, name)]


def checks_for(
    state: State, order: control.Order, task: Task | None, terms: Terms, remembered: tuple[Check, ...] = ()
) -> tuple[Check, ...]:
    """A draft gets the checks that are registered when it starts, and a new task those that are `remembered`."""
    is_draft, has_all = task is None or task.step == "draft", terms.access.permissions == "all"
    registered = state.checks.values() if is_draft and order.starts and terms.kind != "review" else ()
    own = own_checks(state, task, has_all) if task else remembered
    return merged([*registered, *own, *order.checks], order.unsandboxed)


def own_checks(state: State, task: Task, has_all: bool) -> list[Check]:
    """When `all` ends, only a check that is registered as unsandboxed stays so."""
    if has_all or task.terms.access.permissions != "all":
        return list(task.checks)
    return [check if check in state.checks.values() else replace(check, unsandboxed=False) for check in task.checks]


def check_change_of_checks(task: Task, checks: tuple[Check, ...]) -> None:
    old, new = ({c.label: c.command for c in each if c.lane != "setup"} for each in (task.checks, checks))
    is_open_to_it = task.round.carried and not task.is_moving_branch  # Only its candidate is ever checked.
    if task.step in ("checking", "reviewing", "merging") and old != new and not is_open_to_it:
        raise Refused(
            "wrong_step",
            f"Task {task.id} is {task.step}, so its checks cannot change now: leave out --check, or cancel the task.",
        )


def limits_for(stored: Limits, asked: Limits) -> Limits:
    return replace(stored, **{name: limit for name, limit in asdict(asked).items() if limit is not None})
