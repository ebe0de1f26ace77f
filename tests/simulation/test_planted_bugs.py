"""A checker that cannot fail proves nothing. Each bug here is planted in the production code, and must be caught."""

import pytest
from msgspec.structs import replace

from bridge.agents.claude import mailbox, watcher
from bridge.agents.codex import observe, threads
from bridge.core import (
    commands,
    daemon,
    decide,
    dispatch,
    evolve,
    holds,
    links,
    mail,
    outages,
    pauses,
    probes,
    resumes,
    stuck,
)
from bridge.core.admission import resets, whereabouts
from bridge.core.evolve import mail as mail_folds
from bridge.core.evolve.table import FOLDS
from bridge.core.state import Activity, Counts
from bridge.core.steps import notice
from bridge.core.tasks import bases, crew, flow, jobs, merge_queue, old_tests, retries, safeguards, scheduling
from bridge.core.tasks.state import Task
from bridge.runtime import engine, replay
from protocol.events.files import MergeQueued, SnapshotTaken
from protocol.events.resumes import ResumeClaimed
from protocol.events.tasks import TaskAmended
from tests.simulation import stories
from tests.simulation.run import run_seeds, simulated
from tests.simulation.world import Violation

# Each of `BUGS` shows in a few days of talk, which are the even seeds. The search stops at the first.
SEEDS = 400
# A story's timing depends on its seed too.
STORY_SEEDS = 30


def answer_before_the_commit(plant):
    async def ask(self, command):
        answer = self.decide(command)
        if not isinstance(command, commands.Post):
            await self.committed()
        return answer

    plant(engine.Engine, "ask", ask)
    plant(engine.Engine, "commit_soon", lambda self: self.loop.call_later(0.01, self.commit))


def take_a_push_for_its_receipt(plant):
    compose = mailbox.compose

    def compose_and_trust(port, record):
        push = compose(port, record)
        port.tell(commands.Receive("claude", getattr(record.event, "ids", ()), "hook"))
        return push

    plant(mailbox, "compose", compose_and_trust)


def send_the_newest_first(plant):
    def newest_first(agent, active):
        return [m for m in reversed(agent.mail.waiting.values()) if m.waking and not holds.blocker_of(active, agent, m)]

    plant(dispatch, "candidates", newest_first)


def push_past_a_dropped_push(plant):
    def always(*_):
        return True
        yield

    plant(dispatch, "keeps_order", always)


def overlook_receipts_in_the_history(plant):
    shown = observe.turn_commands
    plant(observe, "turn_commands", lambda *given: (c for c in shown(*given) if type(c) is not commands.Receive))


def claim_again_after_the_tombstone(plant):
    tombstone = resumes.tombstone

    def tombstone_and_claim(state, name, outcome):
        resume = state.agents[name].resume
        yield from tombstone(state, name, outcome)
        if resume and not resume.id.endswith("again"):
            yield ResumeClaimed(f"{resume.id}_again", name, resume.work)

    plant(resumes, "tombstone", tombstone_and_claim)


def overlook_the_persons_pause(plant):
    holds_on = holds.holds_on
    plant(holds, "holds_on", lambda *given: [hold for hold in holds_on(*given) if hold != "pause"])


def resume_an_idle_agent(plant):
    plant(resumes, "unfinished_work", lambda *given: pauses.unfinished_work(*given) or ["nothing"])


def greet_claude_at_each_attach(plant):
    def seat(state, command, now):
        yield from links.connect(state, command, now)
        yield notice(state, "claude", "connected", "Codex is connected.")

    plant(decide, "DECIDERS", decide.DECIDERS | {commands.Connect: seat})


def tell_nobody(plant):
    plant(decide, "RULES", tuple(rule for rule in decide.RULES if rule is not stuck.raise_conditions))


def write_to_the_state_in_a_decision(plant):
    def post(state, command, now):
        state.counts.entries += 1
        return (yield from mail.post(state, command, now))

    plant(decide, "DECIDERS", decide.DECIDERS | {commands.Post: post})


def leave_a_field_out_of_snapshots(plant):
    encode = replay.encode_snapshot
    plant(replay, "encode_snapshot", lambda state: encode(replace(state, activity=Activity(), counts=Counts(tasks=99))))


def keep_one_ask_for_all_pushes(plant):
    open_ask = mail_folds.open_ask

    def open_and_forget(state, agent, *message):
        open_ask(state, agent, *message)
        for ask in agent.work.asks.values():
            ask.also.clear()

    plant(mail_folds, "open_ask", open_and_forget)


def resume_only_the_task_that_passed(plant):
    def only_the_task(state, name):
        work = pauses.unfinished_work(state, name)
        return [part for part in work if "which passed to" in part] or work

    plant(resumes, "unfinished_work", only_the_task)


def take_passing_checks_for_approval(plant):
    plant(
        flow,
        "ask",
        lambda *given, ask=flow.ask: flow.approve(*given[:2], 0) if given[2].role == "reviewer" else ask(*given),
    )


def let_checks_outlive_an_edit(plant):
    def keep_results(state, event, at, fold=FOLDS[SnapshotTaken]):
        results = (task := state.tasks[event.task]).proof.results
        fold(state, event, at)
        task.proof.results = results

    plant(evolve, "FOLDS", FOLDS | {SnapshotTaken: keep_results})


def let_a_reviewer_approve_its_own_edit(plant):
    plant(Task, "panel", property(lambda task: task.crew.reviewers))


def take_a_verdict_before_its_turn_ends(plant):
    plant(
        crew,
        "is_still",
        lambda state, task, *rest, still=crew.is_still: task.step == "reviewing" or still(state, task, *rest),
    )


def merge_again_after_a_crash(plant):
    def forget_the_intent(state, command, now):
        yield from daemon.start(state, command, now)
        yield from (MergeQueued(task.id) for task in state.working_tasks if task.is_moving_branch)

    plant(decide, "DECIDERS", decide.DECIDERS | {commands.StartDaemon: forget_the_intent})


def start_a_task_before_its_dependency(plant):
    def release_early(state, now):
        for task in state.tasks.values():
            if task.after:
                yield TaskAmended(task.id, task.checks, task.limits, after=())

    plant(decide, "RULES", (release_early, *decide.RULES))


def merge_on_the_strength_of_the_review(plant):
    plant(jobs, "LANES", jobs.LANES | {"merge": ("setup",)})


def close_no_gap_in_the_line(plant):
    plant(decide, "RULES", tuple(rule for rule in decide.RULES if rule is not merge_queue.close_gaps))


def count_no_jobs(plant):
    plant(
        scheduling,
        "has_room",
        lambda state, task, busy, room=scheduling.has_room: task.in_worktree or room(state, task, busy),
    )


def run_serial_checks_at_once(plant):
    plant(jobs, "is_serial", lambda job: False)


def never_nudge(plant):
    plant(flow, "chase", lambda *_: iter(()))


def know_only_turns_that_a_hook_told_of(plant):
    enter = watcher.Watcher.enter_turn
    plant(watcher.Watcher, "enter_turn", lambda self, prompt, by_hook=True: by_hook and enter(self, prompt))


def doubt_a_turn_that_codex_accepted(plant):
    plant(threads.Threads, "awaits_a_turn", lambda *_: False)


def dismiss_a_session_in_silence(plant):
    plant(resumes, "give_up", lambda *_: iter(()))


def know_no_squash(plant):
    plant(whereabouts, "judge", lambda in_base, on_branch, dropped: "lost" if in_base else "branch")


def forget_a_drop(plant):
    plant(whereabouts, "REJECTED", ())


def carry_only_tasks(plant):
    plan = resets.plan

    def without_the_persons(*arguments):
        reset = plan(*arguments)
        return reset and replace(reset, carries=tuple(carry for carry in reset.carries if carry.task))

    plant(resets, "plan", without_the_persons)


def believe_the_first_failure(plant):
    plant(retries, "is_worth_another", lambda *_: False)


def overlook_an_outage(plant):
    plant(retries, "is_outage", lambda *_: False)


def build_on_a_red_base(plant):
    plant(bases, "must_be_green", lambda *_: False)


def give_up_after_three_continuations(plant):
    plant(outages, "take_failure", lambda *_: iter(()))


def blame_the_work_for_a_lost_login(plant):
    plant(observe, "fault_of", lambda error: "")


def never_probe(plant):
    plant(probes, "waiters", lambda *_: [])


def trust_the_new_tests(plant):
    plant(old_tests, "call_for", lambda *_: None)


def approve_what_nobody_was_shown(plant):
    plant(safeguards, "is_unseen", lambda *_: False)


def overlook_ignored_files(plant):
    plant(safeguards, "note_ignored", lambda *_: iter(()))


def overlook_dead_tools(plant):
    plant(observe, "needs_tools", lambda agent: False)


BUGS = {
    answer_before_the_commit: "loss",
    take_a_push_for_its_receipt: "loss",
    send_the_newest_first: "order",
    overlook_receipts_in_the_history: "twice",
    claim_again_after_the_tombstone: "resume",
    overlook_the_persons_pause: "holds",
    resume_an_idle_agent: "idle",
    greet_claude_at_each_attach: "idle",
    tell_nobody: "silence",
    write_to_the_state_in_a_decision: "replay",
    leave_a_field_out_of_snapshots: "replay",
}
STORY_BUGS = {
    give_up_after_three_continuations: (stories.the_providers_fail("outage"), "provider"),
    blame_the_work_for_a_lost_login: (stories.the_providers_fail("login"), "provider"),
    never_probe: (stories.the_providers_fail("outage"), "runs"),
    know_only_turns_that_a_hook_told_of: (stories.claude_dies_with_its_hooks_off, "forgotten"),
    doubt_a_turn_that_codex_accepted: (stories.codex_begins_a_turn_late, "twice"),
    overlook_dead_tools: (stories.a_sessions_tools_die, "tools"),
    dismiss_a_session_in_silence: (stories.a_task_is_cancelled_as_its_session_takes_mail, "loss"),
    push_past_a_dropped_push: (stories.a_push_is_dropped, "order"),
    keep_one_ask_for_all_pushes: (stories.claude_dies_with_two_messages, "forgotten"),
    resume_only_the_task_that_passed: (stories.a_limit_cuts_the_persons_request_beside_a_task, "dropped"),
    take_passing_checks_for_approval: (stories.two_tasks_fail_together, "proof"),
    let_checks_outlive_an_edit: (stories.a_task_in_place("reviewer mends the work"), "proof"),
    let_a_reviewer_approve_its_own_edit: (stories.a_task_in_place("reviewer mends the work"), "proof"),
    take_a_verdict_before_its_turn_ends: (stories.a_task_in_place("reviewer edits after its verdict"), "proof"),
    merge_again_after_a_crash: (stories.the_daemon_dies_as_the_branch_moves, "once"),
    start_a_task_before_its_dependency: (stories.one_task_comes_after_another, "dependencies"),
    merge_on_the_strength_of_the_review: (stories.two_tasks_fail_together, "unchecked"),
    close_no_gap_in_the_line: (stories.a_task_in_the_middle_of_the_line_fails, "runs"),
    count_no_jobs: (stories.two_tasks_fail_together, "jobs"),
    run_serial_checks_at_once: (stories.two_tasks_share_a_database, "serial"),
    know_no_squash: (stories.a_branch_is_squashed_rebased_and_thinned, "once"),
    forget_a_drop: (stories.a_branch_is_squashed_rebased_and_thinned, "once"),
    carry_only_tasks: (stories.a_branch_is_squashed_rebased_and_thinned, "lost"),
    believe_the_first_failure: (stories.a_test_flakes_on_the_work, "owner"),
    overlook_an_outage: (stories.the_database_is_restarted_under_the_work, "owner"),
    build_on_a_red_base: (stories.the_database_is_down_all_night, "owner"),
    trust_the_new_tests: (stories.a_task_in_place("builder guts a test"), "unseen"),
    approve_what_nobody_was_shown: (stories.a_backlog("builder adds a huge file"), "unseen"),
    overlook_ignored_files: (stories.a_backlog("builder hides a file"), "unseen"),
    never_nudge: (stories.a_task_in_place("agent forgets its tool"), "runs"),
}


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.__name__)
def test_its_checker_catches(bug, monkeypatch):
    bug(monkeypatch.setattr)
    caught = (invariant for seed in range(0, SEEDS, 2) for invariant, _ in run_seeds([seed])[1].values())
    assert BUGS[bug] in caught


@pytest.mark.parametrize("bug", STORY_BUGS, ids=lambda bug: bug.__name__)
def test_its_story_ends_well_until_it_is_planted(bug, monkeypatch):
    story, invariant = STORY_BUGS[bug]
    with simulated(0) as world:
        story(world)
    bug(monkeypatch.setattr)
    with pytest.raises(Violation, match=f"^{invariant}:"):
        for seed in range(STORY_SEEDS):
            with simulated(seed) as world:
                story(world)
