"""The decider: one function per command, the rules that follow every change, and the driver of both."""

from collections.abc import Callable
from typing import Any

from bridge.core import (
    allowances,
    caps,
    commands,
    continuations,
    controls,
    daemon,
    dispatch,
    inbox,
    links,
    mail,
    members,
    outages,
    pauses,
    probes,
    resumes,
    sessions,
    settling,
    stuck,
    turns,
)
from bridge.core.admission import carrying, intake, joining
from bridge.core.evolve import evolve
from bridge.core.fleet import gate
from bridge.core.pulls import effects, issues, looks, rounds, standing
from bridge.core.state import State
from bridge.core.steps import Steps, Wake
from bridge.core.tasks import (
    baselines,
    bases,
    endings,
    flow,
    merge_queue,
    moves,
    orders,
    outcomes,
    pace,
    retries,
    runs,
    scheduling,
    trials,
)
from protocol import control
from protocol.events.base import Event

DECIDERS: dict[type, Callable[[State, Any, float], Steps]] = {
    commands.Confirm: controls.confirm,
    commands.StartDaemon: daemon.start,
    commands.StopDaemon: daemon.stop,
    control.Revived: daemon.revive,
    commands.RecoverLog: daemon.recover_log,
    commands.TakeSpooled: daemon.take_spooled,
    commands.Configure: daemon.configure,
    commands.BeginAlert: daemon.begin_alert,
    commands.FailAlert: daemon.fail_alert,
    commands.SettleAlert: daemon.settle_alert,
    commands.ServerUp: links.server_up,
    commands.ServerDown: links.server_down,
    commands.Connect: links.connect,
    commands.Disconnect: links.disconnect,
    commands.Override: links.override,
    commands.Restore: links.restore,
    commands.Post: mail.post,
    commands.Receive: mail.receive,
    commands.Bounce: mail.bounce,
    commands.Doubt: mail.doubt,
    control.Cancel: mail.cancel,
    commands.Bind: turns.bind,
    commands.Begin: turns.begin,
    commands.TypeIn: turns.prompt,
    commands.Say: turns.say,
    commands.Compact: turns.compact,
    commands.LoseThread: turns.lose_thread,
    commands.Work: turns.work,
    commands.Spend: turns.spend,
    commands.Finish: turns.finish,
    commands.EndJob: turns.end_job,
    commands.Enrol: members.enrol,
    commands.ComeToRest: sessions.stop,
    commands.Hear: sessions.hear,
    commands.Die: sessions.die,
    commands.Retry: outages.take_retry,
    commands.FailToOpen: outages.take_failure_to_open,
    control.Raise: inbox.raise_for,
    control.Clear: inbox.clear_for,
    control.Pause: inbox.pause,
    control.Drain: inbox.drain,
    control.Continue: settling.go_on,
    control.Permit: settling.permit,
    control.Answer: settling.answer,
    commands.TakeReading: pauses.take_reading,
    commands.LoseProbe: pauses.lose_probe,
    commands.FindGuardRecord: pauses.take_guard_record,
    commands.Advise: pauses.advise,
    commands.SettleResume: resumes.settle,
    control.AddCheck: orders.add_check,
    control.RemoveCheck: orders.remove_check,
    control.AddTask: orders.add,
    control.CancelTask: orders.cancel,
    control.NoteTask: orders.note,
    control.AmendTask: orders.replace_spec,
    control.AcceptTask: orders.accept,
    commands.Reopen: orders.reopen,
    commands.Delegate: orders.delegate,
    carrying.ReopenMerged: carrying.reopen,
    intake.Admit: intake.admit,
    control.JoinRun: joining.join,
    control.StopRun: runs.stop,
    commands.FromFleet: gate.decide,
    commands.ReportDone: moves.report,
    commands.Judge: moves.judge,
    commands.Question: moves.ask_person,
    outcomes.Begin: outcomes.begin,
    outcomes.Conclude: outcomes.conclude,
    outcomes.KeepLastSnapshot: outcomes.keep_last_snapshot,
    outcomes.LoseWorktree: outcomes.lose_worktree,
    control.ReopenTask: rounds.reopen,
    issues.SeeIssues: issues.see,
    looks.SeePull: looks.see,
    effects.Begin: effects.begin,
    effects.Conclude: effects.conclude,
    effects.Fail: effects.fail,
    effects.Recover: effects.recover,
    trials.Begin: trials.begin,
    trials.Conclude: trials.conclude,
}

# In order: whatever could hold a send comes before `dispatch`.
RULES: tuple[Callable[[State, float], Steps], ...] = (
    caps.follow_inbox,
    pauses.follow_budget,
    pace.follow_quota,
    resumes.resume_when_due,
    continuations.continue_cut_turns,
    probes.follow_outages,
    endings.park_stranded,
    bases.retry_when_green,
    baselines.reuse,
    merge_queue.close_gaps,
    retries.clear_past,
    outcomes.clear_tree_busy,
    rounds.keep_up,
    standing.tell,
    gate.first_rules,
    flow.move_along,
    allowances.enforce,
    scheduling.schedule,
    gate.last_rules,
    runs.see_through,
    mail.follow_holds,
    dispatch.dispatch,
    dispatch.remind,
    stuck.raise_conditions,
)

Sink = Callable[[Event], None]
# Far more than 1,000 tasks call for. Rules that go round in circles must fail aloud, and not fill the memory.
ROUNDS = 50_000


def decide(state: State, command: object, now: float, sink: Sink, first: Any = None) -> Any:
    """Fold the command's events into `state`, hand each to `sink`, and return the command's answer.

    `first` is the event that already carries the command's key, if any. `Refused` may come after
    events, and those stand: a refusal can itself be a fact worth keeping.
    """
    request, command = (command.request, command.command) if isinstance(command, controls.Relay) else (command, command)
    if first is not None:
        if isinstance(command, commands.Post):
            return mail.repeat(command, first)
        return controls.repeat(request, first) if isinstance(request, control.Keyed) else first
    steps = DECIDERS[type(command)](state, command, now)
    if isinstance(request, control.Keyed) and request.by:  # What the daemon tells itself has no caller.
        steps = controls.recorded(state, request, steps)
    return drive(state, steps, now, sink, [])


def react(state: State, now: float, sink: Sink) -> float | None:
    """Apply the rules until the state calls for nothing more. Return when to ask them again."""
    for _ in range(ROUNDS):
        wakes: list[float] = []
        seq = state.seq
        for rule in RULES:
            # As `drive` does, without an exception for each rule that has nothing to say.
            for step in rule(state, now):
                if isinstance(step, Wake):
                    wakes.append(step.at)
                else:
                    evolve(state, step, now)
                    sink(step)
            if state.seq != seq:
                break
        else:
            return min(wakes, default=None)
    raise RuntimeError(f"the rule {rule.__name__} never comes to rest")


def drive(state: State, steps: Steps, now: float, sink: Sink, wakes: list[float]) -> Any:
    try:
        while True:
            step = next(steps)
            if isinstance(step, Wake):
                wakes.append(step.at)
            else:
                evolve(state, step, now)
                sink(step)
    except StopIteration as stop:
        return stop.value
