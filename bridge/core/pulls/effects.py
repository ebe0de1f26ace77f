"""Which push or post is due, and what its result means.

Each stays due until its fact is in the log, and the forge looks before it does any, so a crash only repeats the look.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import Struct

from bridge.core import inbox
from bridge.core.pulls import rounds, stacks
from bridge.core.pulls.state import OwedAnswer, Pull
from bridge.core.state import State
from bridge.core.steps import Steps
from protocol.events import pulls as events
from protocol.forge import PullRequest, Trouble


class Effect(Struct, frozen=True):
    """It is made only while these pull requests, by number, are open."""

    pull: str
    commit: str
    needs_open: tuple[int, ...]


class Push(Effect, frozen=True):
    lease: str | None


class Post(Effect, frozen=True):
    word: ClassVar[Literal["open", "describe", "answer"]]


class Open(Post, frozen=True):
    word = "open"
    base: str
    title: str
    draft: bool


class Describe(Post, frozen=True):
    """Only a base that we mean to change is set, since the person may have chosen another."""

    word = "describe"
    number: int
    base: str
    moves: bool


class Answer(Post, frozen=True):
    word = "answer"
    number: int
    owed: OwedAnswer


class Begin(Struct, frozen=True):
    job: Effect


class Conclude(Struct, frozen=True):
    """A push that came too late has found the branch `overtaken_by` this commit."""

    job: Effect
    opened: PullRequest | None = None
    overtaken_by: str = ""


class Fail(Struct, frozen=True):
    """With a `pull`, it was a push or post for that one."""

    trouble: Trouble
    pull: str = ""


class Recover(Struct, frozen=True):
    pass


def due(state: State) -> Iterator[Effect]:
    return filter(None, (due_for(state, pull) for pull in rounds.followed(state)))


def due_for(state: State, pull: Pull) -> Effect | None:
    if pull.is_blocked or not pull.parts:
        return None
    if pull.is_over:
        return None if pull.unpushed else answer(pull)
    if pull.request is None and not may_open(state, pull):
        return None
    if pull.unpushed:
        return push(state, pull)
    return (describe(state, pull) or answer(pull)) if pull.request else opening(state, pull)


def may_open(state: State, pull: Pull) -> bool:
    return not (stacks.is_undermined(state.forge, pull) or state.forge.is_withdrawn(pull))


def numbers(*pulls: Pull | None) -> tuple[int, ...]:
    return tuple(pull.request.number for pull in pulls if pull and pull.request and pull.state == "open")


def push(state: State, pull: Pull) -> Push | None:
    if pull.head != pull.lease or pull.into in state.board.resets:
        return None  # It is first to be carried onto the forge's head.
    return Push(pull.branch, pull.unpushed[-1].end.commit, numbers(pull), pull.lease)


def opening(state: State, pull: Pull) -> Open | None:
    if not pull.pushed:
        return None
    title = f"The work on {pull.into}" if pull.into else next(iter(pull.parts.values())).reopening.title
    base, parent = stacks.base_of(state.forge, pull), stacks.parent_of(state.forge, pull)
    return Open(pull.branch, pull.pushed, numbers(parent), base, title, pull.draft)


def describe(state: State, pull: Pull) -> Describe | None:
    base, posts = stacks.base_of(state.forge, pull), pull.posts
    if pull.request is None or (base, pull.pushed) == (posts.base, posts.described):
        return None
    return Describe(pull.branch, pull.pushed, numbers(pull), pull.request.number, base, moves=base != posts.base)


def answer(pull: Pull) -> Answer | None:
    """After one more look, since the comment may have been edited meanwhile."""
    if pull.request is None or not pull.posts.answers or pull.rounds or pull.unseen:
        return None
    return Answer(pull.branch, pull.pushed, (), pull.request.number, pull.posts.answers[0])


def to_look_at(state: State) -> list[Pull]:
    """A closed one may be reopened, and one that is stacked on it then goes on."""
    opened = (pull for pull in state.forge.pulls.values() if pull.request and pull.run in state.runs)
    return [pull for pull in opened if pull.state != "merged" or pull.unseen]


def wants_look(state: State, pull: Pull) -> bool:
    """Before its time has come."""
    return pull.unseen and (pull.is_over or rounds.is_at_rest(state, pull))


def begin(state: State, command: Begin, now: float) -> Steps:
    """Return whether it may be made. The intent of a push is as old as its commit."""
    job, pull = command.job, state.forge.pulls[command.job.pull]
    if job != due_for(state, pull):
        return False
    if isinstance(job, Post) and pull.posts.intended != job.word:
        yield events.PostIntended(pull.branch, job.word)
    return True


def conclude(state: State, command: Conclude, now: float) -> Steps:
    match job := command.job:
        case Push() if command.overtaken_by:
            yield events.PushOvertaken(job.pull, command.overtaken_by)
        case Push():
            yield events.Pushed(job.pull, job.commit)
        case Open() if command.opened:
            yield events.PullOpened(job.pull, command.opened, job.commit)
        case Describe():
            yield events.PullDescribed(job.pull, job.commit, job.base)
        case Answer():
            yield events.CommentsAnswered(job.pull, tuple(job.owed.comments))


def fail(state: State, command: Fail, now: float) -> Steps:
    """What is refused of one pull request holds up no other."""
    trouble, known = command.trouble, state.forge.trouble
    if command.pull and trouble.kind != "wait":
        pull = state.forge.pulls[command.pull]
        yield from block(state, pull, "refused", f"{pull.name} cannot go on. {trouble.text}")
    elif known is None or (known.kind == "wait") != (trouble.kind == "wait"):
        yield from inbox.clear(state, "forge")
        yield from recover(state, Recover(), now)
        yield events.ForgeFailed(trouble)


def block(state: State, pull: Pull, obstacle: events.PullObstacle, text: str) -> Steps:
    yield from inbox.clear(state, "pull_request", subject=pull.branch)
    yield events.PullStuck(pull.branch, obstacle)
    yield from inbox.put(state, "pull_request", text, subject=pull.branch)


def recover(state: State, command: Recover, now: float) -> Steps:
    if state.forge.trouble:
        yield events.ForgeRecovered()
