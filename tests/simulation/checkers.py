"""One checker for each invariant. Where they can, they go by what the agents got, not by what the log claims."""

from collections import Counter
from copy import deepcopy

from bridge.core.holds import PASS, TABLE
from bridge.core.pair import AGENTS, CLAUDE
from bridge.core.state import BRIDGE, HUMAN, State
from bridge.runtime import replay
from protocol.events import agents, mail, resumes, turns
from store.reader import Log
from tests.simulation.world import OLD_TEXT, Violation

RULES = deepcopy(TABLE)


def require(condition, invariant, text):
    if not condition:
        raise Violation(invariant, text)


def of(watch, *kinds):
    return [event for event in watch.events if isinstance(event, kinds)]


def number(message):
    """Empty for what the bridge words, such as the person's answer to a question."""
    word = message.text.rpartition(" ")[2]
    return word if word.startswith("<") else ""


def nothing_is_lost(watch):
    """What was accepted, or said in the pair's thread, is logged once, and then arrives or is visibly ended."""
    letters = [message for message in watch.messages.values() if message.sender != BRIDGE]
    logged = Counter(message.text for message in letters)
    # Once the clock has gone back, the first turns in a newly bound thread cannot be told from its older ones.
    spoken = [text for text in watch.spoken if not (watch.clock_went_back and text in watch.unwatched)]
    for text in watch.accepted + spoken:
        require(logged[text] == 1, "loss", f"{text} is in the log {logged[text]} times")
    require(watch.clock_went_back or not logged[OLD_TEXT], "loss", "a turn from before the pair crossed to Claude")
    ended = {event.id for event in of(watch, mail.MessageCancelled, mail.MessageFailed)}
    # Codex took these in, and was then killed before it had saved them. Their senders are told if they stay undone.
    ended |= {event.id for event in of(watch, turns.AskSettled) if event.outcome == "failed"}
    # An added agent may be told to stop a turn before it has read what began it.
    stopped = (event for event in of(watch, turns.AskSettled) if event.outcome == "interrupted")
    ended |= {event.id for event in stopped if not event.agent.startswith(AGENTS)}
    for message in letters:
        if message.urgency != "filtered" and message.id not in ended and number(message) and message.to != HUMAN:
            require(number(message) in watch.got[message.to], "loss", f"{message.id} never reached {message.to}")


def a_lost_turn_loses_nothing(watch):
    """Being seen by a session is not enough: what woke a turn that died must reach the session that goes on."""
    given_up = {event.agent for event in of(watch, turns.AskSettled) if event.outcome == "failed"}
    stopped = {event.id for event in of(watch, turns.AskSettled) if event.outcome == "interrupted"}  # By the person.
    for message in (message for message in watch.messages.values() if message.id not in stopped):
        if message.to == CLAUDE and message.urgency == "waking" and message.sender != BRIDGE and CLAUDE not in given_up:
            lost = number(message) in watch.lost[CLAUDE] - watch.worked_on[CLAUDE]
            require(not lost, "forgotten", f"{message.id} died with a session of Claude, and no other was told of it")


def order_is_kept(watch):
    """By first arrival. Until a session has given a receipt, a dropped push looks like any other, and is overtaken."""
    for name, got in watch.got.items():
        ordinary = {
            number(message): (place, message)
            for place, message in enumerate(watch.messages.values())
            if message.to == name and message.sender != BRIDGE and message.mode == "queue"
            if message.kind != "wrap_up" and message.urgency != "filtered"
        }
        arrived = {}
        for place, message in (ordinary[text] for text in dict.fromkeys(got) if text in ordinary):
            for earlier_place, overtaker in arrived.get(message.sender, ()):
                blind = message.id in watch.lost_pushes and overtaker in watch.blind_pushes
                require(earlier_place < place or blind, "order", f"{overtaker} reached {name} before {message.id}")
            arrived.setdefault(message.sender, []).append((place, message.id))


def nothing_runs_twice(watch):
    texts = [text for name in watch.world.members if name != CLAUDE for text in watch.got[name]]
    for text, runs in Counter(watch.client_ids + texts).items():
        require(runs == 1, "twice", f"{text} was run {runs} times")


def one_resume_per_pause(watch):
    unused, open_claims, ran = set(), {}, Counter()
    for event in watch.events:
        if isinstance(event, resumes.PauseBegan):
            unused.add(event.agent)
        elif isinstance(event, resumes.ResumeClaimed):
            require(event.agent in unused, "resume", f"{event.id} is a second resume for one pause")
            require(event.agent not in open_claims, "resume", f"{event.id} is claimed while another is open")
            unused.remove(event.agent)
            open_claims[event.agent] = event.id
        elif isinstance(event, resumes.ResumeTombstoned):
            require(open_claims.pop(event.agent, None) == event.id, "resume", f"{event.id} is settled twice")
        elif isinstance(event, mail.MessagesSent):
            for message in (watch.messages[message_id] for message_id in event.ids):
                is_open = message.kind != "resume" or open_claims.get(event.to) == message.resume_id
                require(is_open, "resume", f"{message.id} is sent after its resume was settled")
    ran.update(watch.messages[sent].resume_id for sent in watch.client_ids if sent in watch.messages)
    for resume, runs in ran.items():
        require(runs == 1 or not resume, "resume", f"Codex was resumed {runs} times for {resume}")


def binds(state, hold, agent):
    if hold.agent:
        return hold.agent == agent.profile.name or (hold.kind == "pause" and hold.agent == agent.member)
    if hold.task in state.tasks:
        return agent.profile.task == (hold.task if state.tasks[hold.task].has_sessions else "")
    return hold.kind == "allowance" or not agent.profile.task


def holds_hold(watch, event, at):
    """The holds and the row are worked out afresh here. Only the table is the core's."""
    if not isinstance(event, mail.MessagesSent):
        return
    state = watch.state
    agent, enforced = state.agents[event.to], at >= state.ledger.override_until
    side, task = state.ledger.sides[agent.account], state.tasks.get(agent.profile.task)
    active = [hold.kind for hold in state.holds.values() if binds(state, hold, agent)]
    if agent.pause or (enforced and side.pause):
        active.append("budget")
    elif enforced and side.admission and agent.takes_turns:
        active.append("admission")
    if task and not task.running:
        active.append("suspended")
    outage = state.outages.get(agent.account)
    if outage and outage.answered_at is None and outage.probe != (agent.profile.task or event.to):
        active.append("outage")
    passed = set()
    for message in (watch.messages[message_id] for message_id in reversed(event.ids)):
        row = message.kind
        if message.sender != BRIDGE and (event.how == "steer" or message.sender == HUMAN):
            row = "steer" if event.how == "steer" else "person"
        blocking = [hold for hold in active if RULES[row][hold] != PASS]
        # A message that passes takes its sender's earlier ones along, since it may not overtake them.
        require(not blocking or message.sender in passed, "holds", f"{message.id} ({row}) passed {blocking}")
        if message.sender != BRIDGE:
            passed.add(message.sender)
        if active:
            watch.world.counts["send that passes a hold"] += 1


def sends_are_committed(watch, message_id):
    require(watch.unwritten[message_id] >= 0, "holds", f"{message_id} went out with no committed decision to send it")


def answered_means_worked_on(watch, event, at):
    """A resume that leaves a request out sends the agent back to other work, whose end is no answer to it."""
    if isinstance(event, turns.AskSettled) and event.outcome == "answered":
        message = watch.messages[event.id]
        if message.sender == HUMAN and message.key and watch.state.agents[event.agent].takes_turns:
            worked = number(message) in watch.worked_on[event.agent]
            require(worked, "dropped", f"{event.id} counts as answered, but {event.agent} never went back to it")


def nobody_leaves_with_work(watch, event, at):
    """Its mail and its asks go with it, so each must have been ended in a way that its sender can see."""
    if isinstance(event, agents.AgentLeft):
        agent = watch.state.agents[event.name]
        held = [*agent.work.asks.values(), *agent.mail.unread.values(), *agent.mail.waiting.values()]
        left = [one.id for one in held if one.sender != BRIDGE]
        require(not left, "loss", f"{event.name} left with {left}")


def open_business(watch):
    """All that has yet to complete, in words."""
    state, world = watch.state, watch.world
    found = [f"task {task.id} is {task.step}" for task in state.tasks.values()]
    found += [f"{name}'s provider is down" for name, account in world.accounts.items() if world.now < account.back_at]
    found += [f"hold {hold.kind}" for hold in state.holds.values()]
    for name, agent in state.agents.items():
        found += [f"{message.id} waits for {name}" for message in agent.mail.waiting.values() if message.waking]
        found += [f"{message.id} is unread by {name}" for message in agent.mail.unread.values() if message.waking]
        found += [f"{name} is in turn {turn.id}" for turn in agent.conversation.turns.values()]
        found += [f"{name} owes work for {ask}" for ask in agent.work.asks if name != CLAUDE or world.claude.pid]
        found += [f"{name} has a {what}" for what in ("pause", "resume") if getattr(agent, what)]
        found += [f"{name} has refused {sender}" for sender in agent.mail.refused]
    found += [f"{body.name} is at work" for body in world.bodies() if body.turn or body.jobs]
    found += [f"{body.name} is left running" for body in world.bodies() if body not in (world.claude, world.codex)]
    found += [f"run {run} is open" for run in state.runs]
    found += [f"the worktree of {task} is left" for task in state.board.spent_worktrees]
    if world.person.link.pending or not world.daemon.life or world.daemon.spool:
        found.append("a process is busy")
    return found


def nothing_waits_in_silence(watch):
    """The faults have stopped, and the person has done all that the status asked of them."""
    require(not (left := open_business(watch)), "silence", "; ".join(left))
    settled = {event.id for event in of(watch, turns.AskSettled, mail.MessageCancelled)}
    for message in (watch.messages[sent] for sent in watch.client_ids if sent in watch.messages):
        told = message.sender == BRIDGE or message.id in settled
        require(told, "silence", f"{message.sender} never learns what became of {message.id}")


def spending(world):
    return world.counts["Codex turn"] + world.counts["Claude turn"] + world.counts["ACP turn"]


def idle_pair_spends_nothing(watch, before):
    require(spending(watch.world) == before, "idle", f"{spending(watch.world) - before} turns began with no news")


class Reader(Log):
    def __init__(self, db):
        self.connect = lambda: db
        super().__init__("the simulated log")


def replay_equals_live_state(watch):
    daemon = watch.world.daemon
    if not (daemon.life and daemon.life.service) or daemon.db.in_transaction:
        return
    live, log = daemon.life.service.engine.state, Reader(daemon.db)
    watch.world.counts["replay compared"] += 1
    # Equality alone overlooks the order of a queue.
    for how, state in (("from a snapshot", replay.replay(log)), ("from the start", replay.catch_up(State(), log))):
        same = state == live and all(
            list(state.agents[n].mail.waiting) == list(a.mail.waiting) for n, a in live.agents.items()
        )
        require(same, "replay", f"a replay {how} differs from the live state at event {live.seq}")


AT_EACH_EVENT = (holds_hold, answered_means_worked_on, nobody_leaves_with_work)
AT_THE_END = (
    nothing_runs_twice, nothing_is_lost, a_lost_turn_loses_nothing, order_is_kept, one_resume_per_pause,
    replay_equals_live_state,
)  # fmt: skip
