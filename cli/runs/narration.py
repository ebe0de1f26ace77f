"""The events of a run, each in a sentence."""

import time
from collections.abc import Collection

from bridge.core.budget import pacing
from bridge.core.fleet import places
from bridge.core.state import BRIDGE, State, title
from bridge.core.tasks import cautions
from bridge.views import pulls as pull_views
from bridge.views.phrases import counted, listed, spaced
from bridge.views.speakers import name_of
from bridge.views.task_view import PullView
from bridge.views.task_words import TAKEN_BACK, changes_tests, skipping
from cli.terminal import output
from protocol.events import (
    agents,
    attention,
    budget,
    files,
    fleet,
    mail,
    outages,
    process,
    pulls,
    resumes,
    runs,
    safeguards,
    tasks,
)
from protocol.visible import clip

# An agent's words are cut to about two lines. `abg history` has them whole.
EXCERPT_CHARACTERS = 160
STEPS = {"plan": "plan", "build": "build", "fix": "fix", "review": "review", "rereview": "review the fix of"}
PURPOSES = {"setup": "", "proof": "", "baseline": " before the build", "merge": " on the merged result"}


def narrate(event: object, state: State, family: Collection[str]) -> str:
    """Empty for what is no news, or is about another run's task."""
    if (task := getattr(event, "task", "")) and task not in family:
        return ""
    if isinstance(event, resumes.PauseBegan | resumes.PauseEnded) and event.agent not in members_of(state):
        return ""  # A session pauses with its member, whose line says it for all.
    if isinstance(event, tasks.TaskEnded) and event.commit and not is_new_work(state, event):
        return ""
    return (
        of_fleet(event, state)
        or of_forge(event, state, family)
        or of_task(event)
        or of_files(event)
        or of_safeguards(event)
        or of_mail(event, state)
        or of_team(event)
    )


def is_new_work(state: State, end: tasks.TaskEnded) -> bool:
    """After a round that came to nothing, a task ends as it did before."""
    return (pull := state.forge.pull_of(end.task)) is None or any(each.end == end for each in pull.unpushed)


def members_of(state: State) -> list[str]:
    return [name for name, agent in state.agents.items() if not agent.profile.task]


def excerpt(text: str) -> str:
    return clip(" ".join(text.split()), EXCERPT_CHARACTERS)


def of_task(event: object) -> str:
    match event:
        case tasks.TaskAdded() if event.origin:
            return f"{title(event.by)} adds the follow-up {event.task}: {event.title}"
        case tasks.TaskReported():
            return f"{title(event.agent)} reports {event.task} done. {excerpt(event.summary)}"
        case tasks.VerdictGiven():
            return (
                f"{title(event.reviewer)}'s verdict on {event.task}: {spaced(event.verdict)}. {excerpt(event.summary)}"
            )
        case tasks.ReviewVoided():
            return f"The files changed during the review of {event.task}, so they are checked and reviewed again."
        case tasks.SpecReplaced():
            return f"Task {event.task} has a new spec."
        case tasks.TaskSentBack(cause="note"):
            return f"Task {event.task} goes back to its builder with your note."
        case tasks.TaskPassed():
            return f"Task {event.task} passes to {title(event.builder)}."
        case tasks.ReviewPassed():
            return f"The review of {event.task} passes to {title(event.successor)}."
        case tasks.TaskEnded() if event.commit:
            return f"Task {event.task} is {event.outcome}, and on {event.branch} as {event.commit[:12]}."
        case tasks.TaskEnded() if event.outcome != "rejected":
            return f"Task {event.task} is {event.outcome}."
    return ""


def of_files(event: object) -> str:
    match event:
        case files.CheckFinished():
            check = "Set-up" if "setup" in (event.purpose, event.label) else f"Check {event.label}"
            took = output.span(event.seconds) + (f", with {skipping(event.skipped)}" if event.skipped else "")
            more = " It runs once more." if event.retried else " It is flaky." if event.flaky else ""
            return f"{check} of {event.task}{PURPOSES[event.purpose]}: {event.outcome}, after {took}.{more}"
        case files.SetupTried():
            return f"Set-up of {event.task}, asked for by {title(event.agent)} on unreviewed files: {event.outcome}."
        case files.ReviewOpened():
            return notes_on(event)
        case files.FilesLeftOut():
            whose = f"{title(event.by)}'s review" if event.by else "A check"
            return f"{whose} left files that are no part of {event.task}: {listed(event.paths)}."
        case files.ChangesSetAside():
            return (
                f"What {title(event.reviewer)} changed in reviewing {event.task} is set aside: {listed(event.changed)}."
            )
        case files.JobRetried(outage=True):
            return f"A server that {event.task} needs is down, so that is tried again after a wait."
        case files.ChecksVoided():
            return f"The files of {event.task} changed under its checks, so those run again."
        case files.TaskRebased() if event.requested:
            markers = f", with conflicts in {listed(event.conflicts)}" if event.conflicts else ""
            return f"The worktree of {event.task} has moved to {event.base[:12]}{markers}."
        case files.MergeQueued() if event.without:
            return f"Task {event.task} was being checked on top of {event.without}, so its merge starts again."
        case files.MergeFailed():
            why = f"conflicts in {listed(event.conflicts)}" if event.conflicts else "fails its checks once merged"
            return f"Task {event.task} {why}, and goes back to its builder."
    return ""


def of_fleet(event: object, state: State) -> str:
    match event:
        case fleet.TaskGranted():
            without = f" Its owner does not allow {listed(event.withheld)}." if event.withheld else ""
            return f"Task {event.task} goes to the worker {event.worker}.{without}"
        case fleet.TaskTakenBack() if event.cause in TAKEN_BACK:
            return f"Task {event.task} leaves {event.worker}. {excerpt(event.reason) or TAKEN_BACK[event.cause]}"
        case fleet.WorkReceived():
            return f"The work on {event.task} has come from {event.worker}."
        case fleet.WorkerSeen(presence="missing") if any(task.machine == event.worker for task in places.away(state)):
            return f"The worker {event.worker} cannot be reached."
    return ""


def of_forge(event: object, state: State, family: Collection[str]) -> str:
    match event:
        case pulls.IssueTaken() if event.task in state.tasks:
            return f"Task {event.task} builds {event.issue.url}"
        case pulls.IssueWithdrawn() if (issue := state.forge.issues[event.number]).task in state.tasks:
            return f"{issue.ref.url} is {event.why}, which stops task {issue.task}."
        case pulls.ForgeFailed(lasts=False):
            return f"{event.trouble.text} It is tried again."
        case pulls.ForgeRecovered():
            return "The forge answers again."
    pull = state.forge.pulls.get(getattr(event, "pull", ""))
    view = pull_views.pull_view(state.forge, pull)
    return of_pull(event, view) if pull and view and not pull.parts.keys().isdisjoint(family) else ""


def of_pull(event: object, pull: PullView) -> str:
    name = f"#{pull.number}" if pull.number else pull.branch
    match event:
        case pulls.Pushed():
            return f"Pushed {event.commit[:12]} to {name}."
        case pulls.PullOpened():
            return f"Opened {pull.url}"
        case pulls.PullOrphaned():
            return f"The forge closed the pull request from {name} along with its parent's branch, so it gets another."
        case pulls.PullSeen() if event.ci != "pending" or event.checks:
            return f"Pull request {name} is {pull_views.standing(pull)}."
        case pulls.RoundBegan(why="feedback"):
            failed = [f"the failure of {listed([each.name for each in event.failures])}"] * bool(event.failures)
            said = [counted(len(event.comments), "comment")] * bool(event.comments)
            return f"Task {event.task} gets {' and '.join([*failed, *said])} from {name}."
        case pulls.RoundBegan(why="merge"):
            return f"What {name} lies on has changed, so {event.task} is carried over."
        case pulls.RoundBegan(why="carry"):
            return f"Somebody has pushed to {name}, so {event.task} is carried onto their commit."
        case pulls.RoundDropped():
            return f"{name} stays as it is: {'nothing had to change' if event.settled else 'the round is given up'}."
        case pulls.CommentsAnswered():
            return f"Answered {counted(len(event.comments), 'comment')} on {name}."
    return ""


def of_safeguards(event: object) -> str:
    match event:
        case safeguards.OldTestsRan():
            took = output.span(event.seconds)
            return f"Check {event.label} of {event.task} with the old tests: {event.outcome}, after {took}."
        case tasks.TaskSentBack(cause="hidden"):
            return f"Git ignores new files of {event.task}, so its builder is asked about them: {listed(event.paths)}."
        case tasks.TaskSentBack(cause="no_change" | "too_big"):
            return f"Task {event.task} goes back to its builder."
    return ""


def notes_on(review: files.ReviewOpened) -> str:
    notes = [f"{review.task} {changes_tests(review.guarded)}"] if review.guarded else []
    if review.broken_tests:
        notes = [f"{review.task}: {cautions.broken_tests(review.broken_tests)}"]
    notes += (f"{review.task}: {caution}" for caution in cautions.of(review))
    return " ".join(f"NOTE: {note}" for note in notes)


def of_mail(event: object, state: State) -> str:
    if not isinstance(event, mail.MessageQueued):
        return ""
    if event.kind == "task" and (task := state.tasks.get(event.task)):
        criticises = event.step == "plan" and task.texts.plan
        move = "criticise the plan of" if criticises else STEPS.get(event.step, event.step)
        if task.step == "reviewing" and event.to == task.crew.builder:
            move = "review the reviewer's edit to"
        asked = "reminded of" if task.request.nudges else f"to {move}"
        if task.machine:
            return f"{title(task.move.member if task.move else event.to)} is {asked} {task.id}, on {task.machine}."
        return f"{title(state.agents[event.to].member)} is {asked} {task.id}."
    if event.sender != BRIDGE and event.urgency != "filtered":
        return f"{name_of(event.sender)}: {excerpt(event.text)}"
    return ""


def of_team(event: object) -> str:
    match event:
        case attention.AttentionCleared(id=""):
            return f"Granted to {title(event.agent)}, as you always allow it: {event.text}"
        case attention.AttentionCleared() if event.how != "settled":
            return f"{event.id} is {event.how}. {excerpt(event.text)}"
        case outages.ProviderFailed():
            return f"{title(event.account)}'s provider failed, and will be tried again: {excerpt(event.error)}"
        case outages.OutageEnded(reason="recovered"):
            return f"{title(event.account)}'s provider answers again."
        case resumes.PauseBegan():
            return f"{title(event.agent)} pauses, and the run goes on by itself afterwards. {event.reason}"
        case budget.Paced() if 0 in event.room.values():
            return f"{pacing.describe(event, time.time(), None)} What waits for it goes on by itself."
        case resumes.PauseEnded():
            return f"{title(event.agent)}'s pause is over."
        case agents.SessionDied():
            return f"{title(event.agent)} ended unasked: {excerpt(event.cause)}"
        case runs.RunExpired():
            return "The time is up. Nothing new starts, and what runs comes to a clean point."
        case process.DaemonStarted():
            return "The daemon has started again, and carries on from its log."
    return ""
