"""A checker that cannot fail proves nothing. Each bug here is planted in the production code, and must be caught."""

import pytest
from msgspec.structs import replace

from bridge.agents.claude import mailbox
from bridge.agents.codex import observe
from bridge.core import commands, decide, dispatch, holds, mail, pauses, resumes, stuck, tasks
from bridge.core.steps import notice
from bridge.runtime import engine, replay
from protocol.events.resumes import ResumeClaimed
from tests.simulation.run import run_seeds

# Each bug shows in a few seeds. The search stops at the first.
SEEDS = 150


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
        return [m for m in reversed(agent.waiting.values()) if m.waking and not holds.blocker_of(active, agent, m)]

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
        yield from mail.connect(state, command, now)
        yield notice(state, "claude", "connected", "Codex is connected.")

    plant(decide, "DECIDERS", decide.DECIDERS | {commands.Connect: seat})


def tell_nobody(plant):
    plant(decide, "RULES", tuple(rule for rule in decide.RULES if rule is not stuck.review))


def take_passing_checks_for_approval(plant):
    def conclude(state, command, now):
        yield from tasks.conclude_checks(state, command, now)
        if state.task and state.task.step == "reviewing":
            yield from tasks.end(state, state.task, "approved")

    plant(decide, "DECIDERS", decide.DECIDERS | {commands.ConcludeChecks: conclude})


def write_to_the_state_in_a_decision(plant):
    def post(state, command, now):
        state.concern_count += 1
        return (yield from mail.post(state, command, now))

    plant(decide, "DECIDERS", decide.DECIDERS | {commands.Post: post})


def leave_a_field_out_of_snapshots(plant):
    encode = replay.encode_snapshot
    plant(replay, "encode_snapshot", lambda state: encode(replace(state, active_at=0, task_count=99)))


BUGS = {
    answer_before_the_commit: "loss",
    take_a_push_for_its_receipt: "loss",
    send_the_newest_first: "order",
    push_past_a_dropped_push: "order",
    overlook_receipts_in_the_history: "twice",
    claim_again_after_the_tombstone: "resume",
    overlook_the_persons_pause: "holds",
    resume_an_idle_agent: "idle",
    greet_claude_at_each_attach: "idle",
    tell_nobody: "silence",
    take_passing_checks_for_approval: "verdict",
    write_to_the_state_in_a_decision: "replay",
    leave_a_field_out_of_snapshots: "replay",
}


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.__name__)
def test_its_checker_catches(bug, monkeypatch):
    bug(monkeypatch.setattr)
    caught = (invariant for seed in range(SEEDS) for invariant, _ in run_seeds([seed])[1].values())
    assert BUGS[bug] in caught
