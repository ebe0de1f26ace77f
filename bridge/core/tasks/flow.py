"""Moving each task along: concluding its step, and asking for the next move. Nothing here loops for ever."""

from bridge.core import holds, inbox, outages
from bridge.core.budget import queries
from bridge.core.state import State, title
from bridge.core.steps import Steps, notice
from bridge.core.tasks import bases, crew, jobs, pace, prompts, safeguards
from bridge.core.tasks.endings import check_rounds, drop_cut_work, end, park, withdraw_prompt
from bridge.core.tasks.state import Move, Task
from protocol.events import files
from protocol.events import tasks as events

# Each turn that changes the files earns a new nudge, up to this many in one step.
NUDGES = 20


def move_along(state: State, now: float) -> Steps:
    for task in state.working_tasks:
        if task.parked or not task.has_begun:
            continue
        seq = state.seq
        yield from crew.watch_background(state, task, now)
        if not task.halted:
            yield from hand_over(state, task, now)
        if task.running and not (jobs.due_for(state, task, now) or jobs.awaits_setup(task)):
            yield from advance(state, task, now)
        if state.seq != seq:
            return  # The rules begin again, with the tasks as they now are.


def advance(state: State, task: Task, now: float) -> Steps:
    """No job is due, so all that is known of the files is in."""
    if task.step == "merging":
        yield from conclude_merge(state, task)
    elif task.round.accepted:
        yield from approve(state, task, now)
    elif task.moves_to or (task.proof.stale and task.step != "building"):
        return
    elif task.step == "checking" or (task.step == "reviewing" and jobs.must_fix(task)):
        yield from fail_checks(state, task)
    elif move := task.move:
        if not task.halted:
            yield from ask(state, task, move, now)
    elif task.step == "reviewing" and all(crew.is_still(state, task, name, now) for name in task.agents):
        yield from conclude_review(state, task, now)


def fail_checks(state: State, task: Task) -> Steps:
    yield from withdraw_prompt(state, task)
    yield files.ChecksFailed(task.id)
    if task.counts.failed_runs >= state.settings.failed_check_runs:
        text = f"The checks of task {task.id} have failed {task.counts.failed_runs} times in a row."
        yield from park(state, task, "check_limit", f"{text} {task.texts.last_failure}")


def conclude_review(state: State, task: Task, now: float) -> Steps:
    if task.terms.kind == "review":
        yield from end(state, task, "approved" if task.is_proven else "rejected")
    elif task.is_proven:
        yield from approve(state, task, now)
    else:
        yield events.ChangesRequested(task.id)
        yield from check_rounds(state, task)


def approve(state: State, task: Task, now: float) -> Steps:
    if task.proof.stale:
        return
    if safeguards.is_unseen(task):
        yield from safeguards.park_unseen(state, task)
    elif task.in_worktree:
        for name in task.agents:
            yield from drop_cut_work(state, task, name)
        yield files.MergeQueued(task.id)
    else:
        yield from end(state, task, "accepted" if task.round.accepted else "approved")


def conclude_merge(state: State, task: Task) -> Steps:
    if (merge := task.candidate) is None or merge.behind:
        return  # Others come first.
    if merge.conflicts:
        yield files.MergeFailed(task.id, merge.tip or "", merge.conflicts)
    elif not merge.id:
        yield files.MergeQueued(task.id)  # It added nothing to those ahead. The real branch has the last word.
    elif merge.is_bare or (merge.has_failed and bases.is_in_doubt(state, task)):
        yield from bases.try_the_tip(state, task, merge)
    elif merge.has_failed:
        yield files.MergeFailed(task.id, merge.tip or "")
    elif task.terms.into:
        yield files.MergeIntended(task.id)
    else:
        yield from end(state, task, "accepted" if task.round.accepted else "approved")


def ask(state: State, task: Task, move: Move, now: float) -> Steps:
    name = task.agent_for(move)
    if not (pace.is_under_way(task) or pace.fits(state, task, move)):
        return
    if not name:
        if crew.takes_work(state, task, move.member, now):
            yield crew.join(state, task, move)
    elif not task.request.prompt:
        prompt = prompts.compose(state, task, move)
        fields = {"cites": prompt.cites, "task": task.id, "step": prompt.step, "only_news": prompt.only_news}
        yield notice(state, name, f"task_{prompt.step}", prompt.text, "task", **fields)
    elif (
        task.request.abridged
        and task.request.prompt in state.agents[name].mail.waiting
        and not state.agents[name].knows(task.id)
    ):
        yield from withdraw_prompt(state, task)  # The session has changed. The nudge that follows is whole.
    elif task.request.turn_over and not task.proof.stale and crew.is_at_rest(state, task, name, now):
        yield from chase(state, task, move)


def chase(state: State, task: Task, move: Move) -> Steps:
    """A turn ended without the move that it owed: a nudge, and unless that brings progress, the person."""
    if not task.request.nudges or (task.request.progressed and task.request.nudges < NUDGES):
        yield events.TaskNudged(task.id)
        return
    who, words = title(move.member), last_sign(task, move)
    if move.role == "reviewer":
        yield events.VerdictGiven(task.id, move.member, "not_run")
        yield from park(state, task, "no_verdict", f"{who} gave no verdict on task {task.id}.{words}")
    elif move.role == "planner":
        text = f"{who} stopped without a word on the plan for task {task.id}.{words}"
        yield from park(state, task, "no_report", text)
    else:
        yield from park(state, task, "no_report", f"{who} stopped without reporting task {task.id} done.{words}")


def last_sign(task: Task, move: Move) -> str:
    if not task.request.error:
        return f" Its last words:\n{task.request.words}" if task.request.words else ""
    flag = "--builder-model" if move.member == task.crew.builder and move.role != "reviewer" else "--reviewer-model"
    advice = f" If the model is the cause, give `abg run` again with another `{flag}`." if task.has_sessions else ""
    return f" Its turns fail: {task.request.error.rstrip('. ')}.{advice}"


def hand_over(state: State, task: Task, now: float) -> Steps:
    """A member at rest in a quota pause or a lasting outage, or with no room for its step, passes its move on."""
    move = task.move
    if move is None or task.proof.stale or not has_paused(state, task, move, now):
        return
    name = task.agent_for(move)
    successor = successor_for(state, task, move, now)
    if not successor or crew.has_asked(state, task, name):  # A successor would need the same answer.
        return
    pause = state.agents[name].pause if name else None
    yield from relieve(state, task, name)
    if move.role == "reviewer":
        yield events.ReviewPassed(task.id, move.member, successor)
        return
    if idle_reviewer := task.crew.sessions.get(f"reviewer:{successor}"):
        yield from crew.dismiss(state, idle_reviewer, "the roles have changed")
    yield events.TaskPassed(task.id, successor, pause.checkpoint if pause else 0)


def relieve(state: State, task: Task, name: str) -> Steps:
    yield from withdraw_prompt(state, task)
    if name in task.crew.sessions.values():
        yield from crew.dismiss(state, name, "its work has passed to another agent")
    elif name and outages.of(state, name):  # After a quota pause, its resume says that the task has passed.
        yield from drop_cut_work(state, task, name)


def successor_for(state: State, task: Task, move: Move, now: float) -> str:
    """A review passes only to the person's fallback, and never to the builder."""
    if move.member == task.crew.builder and move.role != "reviewer":
        return crew.successor_of(state, task, move.member, now)
    successor = task.terms.fallback
    eligible = (
        move.role == "reviewer"
        and move.member in task.crew.reviewers
        and successor not in (task.crew.builder, *task.crew.reviewers)
    )
    return successor if eligible and successor in state.agents and crew.is_free(state, task, successor, now) else ""


def has_paused(state: State, task: Task, move: Move, now: float) -> bool:
    if pace.is_short(state, task, move):
        return not inbox.find(state.holds, "pause", move.member)
    if not (name := task.agent_for(move)):
        paused_by_person = any(hold.kind == "pause" and hold.agent == move.member for hold in state.holds.values())
        return not paused_by_person and not crew.takes_work(state, task, move.member, now)
    return is_out(state, name, now) or rests_in_pause(state, name, now)


def is_out(state: State, name: str, now: float) -> bool:
    """Its provider has failed for long. What the person holds stays where it is."""
    agent = state.agents[name]
    if not outages.is_lasting(state, name) or agent.conversation.turns or (agent.takes_turns and agent.mail.unread):
        return False
    return set(holds.holds_on(state, name, now)) & {"outage", "pause", "esc"} == {"outage"}


def rests_in_pause(state: State, name: str, now: float) -> bool:
    agent = state.agents[name]
    if agent.pause is None or agent.conversation.turns or not queries.is_paused(state.ledger, agent.account, now):
        return False
    # Its baton or handoff comes first, since that saves what it knows.
    if agent.takes_turns and (agent.mail.unread or agent.pause.messages.get("baton") in agent.mail.waiting):
        return False
    return not (agent.link.attached and agent.message(agent.pause.messages.get("handoff", "")))
