"""What a run says as it goes: one line for each event that the person would want to know of."""

import contextlib
import sys
import time
from collections.abc import Iterator

from bridge.core.state import BRIDGE, Concern, State, title
from bridge.views.status import remedy
from bridge.worktree import tree
from cli import output
from protocol.events import attention, files, mail, process, resumes, runs, tasks
from protocol.events.base import Record
from protocol.visible import clip
from store.files import open_private
from store.pairs import Pair

# An agent's words are cut to about two lines. `abg history` has them whole.
EXCERPT_CHARACTERS = 160
STEPS = {"build": "build", "fix": "fix", "review": "review", "rereview": "review the fix of"}


def progress_path(pair: Pair, task: str) -> str:
    return pair.path(f"run-{task}.log")


@contextlib.contextmanager
def outside_the_tree(pair: Pair, task: str) -> Iterator[None]:
    """Progress that grew a file of the work tree, such as nohup.out, would void every approval."""
    if not tree.counts_file(pair.cwd, sys.stderr.fileno()):
        yield
        return
    path = progress_path(pair, task)
    output.note(f"abg: this file must not change while the work tree is reviewed, so the progress goes to {path}")
    with open(path, "a", buffering=1, encoding="utf-8", opener=open_private) as file, contextlib.redirect_stderr(file):
        yield


class Progress:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.shown: set[str] = set()

    def tell(self, text: str) -> None:
        output.note(f"{output.clock(time.time())}  {output.one_line(text)}")

    def show(self, record: Record, state: State) -> None:
        if text := narrate(record.event, state):
            self.tell(text)
        # From the state, so that what was waiting before the run began is shown too.
        for concern in (*state.holds.values(), *state.attention.values()):
            if concern.id not in self.shown:
                self.shown.add(concern.id)
                self.show_concern(concern)

    def show_concern(self, concern: Concern) -> None:
        asker = f"{title(concern.agent)} asks: " if concern.kind == "question" else ""
        if concern.kind == "allowance_warning":
            self.tell(concern.text)
            return
        self.tell(f"FOR YOU: {asker}{concern.text}")
        command = remedy(self.pair, concern)
        refusal = f"  # or deny {concern.id}" if concern.kind == "permission" and concern.subject else ""
        output.note(f"          $ {command}{refusal}")


def excerpt(text: str) -> str:
    return clip(" ".join(text.split()), EXCERPT_CHARACTERS)


def narrate(event: object, state: State) -> str:
    match event:
        case runs.RunStarted() if state.active_task not in ("", event.task):
            return f"Task {event.task} waits for {state.active_task} to end."
        case runs.RunStarted():
            pauses = (f"{title(name)} is paused for quota." for name, agent in state.agents.items() if agent.pause)
            return " ".join(pauses)
        case tasks.TaskAdded() if event.origin:
            return f"{title(event.by)} adds the follow-up {event.task}: {event.title}"
        case mail.MessageQueued(kind="task"):
            nudged = state.task and state.task.nudges
            return f"{title(event.to)} is {'reminded of' if nudged else f'to {STEPS[event.step]}'} {event.task}."
        case mail.MessageQueued() if event.sender != BRIDGE and event.urgency != "filtered":
            return f"{title(event.sender) if event.sender in state.agents else 'You'}: {excerpt(event.text)}"
        case tasks.TaskReported():
            return f"{title(event.agent)} reports {event.task} done. {excerpt(event.summary)}"
        case files.CheckStarted():
            return f"Check {event.label} runs."
        case files.CheckFinished():
            return f"Check {event.label}: {event.outcome}, after {output.span(event.seconds)}."
        case tasks.VerdictGiven():
            return f"{title(event.reviewer)}'s verdict: {event.verdict.replace('_', ' ')}. {excerpt(event.summary)}"
        case tasks.ReviewVoided():
            return f"The files changed during {title(event.reviewer)}'s review, so they are checked and reviewed again."
        case tasks.TaskPassed():
            return f"Task {event.task} passes to {title(event.builder)}."
        case tasks.TaskEnded():
            return f"Task {event.task} is {event.outcome}."
        case attention.AttentionCleared(id=""):
            return f"Granted to {title(event.agent)}, as you always allow it: {event.text}"
        case attention.AttentionCleared() if event.how != "settled":
            return f"You {event.how} {event.id}."
        case resumes.PauseBegan():
            return f"{title(event.agent)} pauses, and the run goes on by itself afterwards. {event.reason}"
        case resumes.PauseEnded():
            return f"{title(event.agent)}'s pause is over."
        case process.DaemonStarted():
            return "The daemon has started again, and carries on from its log."
    return ""
