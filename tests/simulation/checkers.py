"""One checker for each invariant. Where they can, they go by what the agents got, not by what the log claims."""

from collections import Counter
from copy import deepcopy

from bridge.core.holds import PASS, TABLE
from bridge.core.state import BRIDGE, CLAUDE, CODEX, HUMAN, State
from bridge.runtime import replay
from protocol.events import files, mail, resumes, tasks, turns
from store.reader import Log
from tests.simulation.world import OLD_TEXT, Violation

RULES = deepcopy(TABLE)


def require(condition, invariant, text):
    if not condition:
        raise Violation(invariant, text)


def of(watch, *kinds):
    return [event for event in watch.events if isinstance(event, kinds)]


def number(message):
    return message.text.rpartition(" ")[2]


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
    for message in letters:
        if message.urgency != "filtered" and message.id not in ended:
            require(number(message) in watch.got[message.to], "loss", f"{message.id} never reached {message.to}")


def order_is_kept(watch):
    """By first arrival. Until a session has given a receipt, a dropped push looks like any other, and is overtaken."""
    for name, got in watch.got.items():
        ordinary = {
            number(message): (place, message)
            for place, message in enumerate(watch.messages.values())
            if message.to == name and message.sender != BRIDGE and message.mode == "queue" and message.kind != "wrap_up"
        }
        arrived = {}
        for place, message in (ordinary[text] for text in dict.fromkeys(got) if text in ordinary):
            for earlier_place, overtaker in arrived.get(message.sender, ()):
                blind = message.id in watch.lost_pushes and overtaker in watch.blind_pushes
                require(earlier_place < place or blind, "order", f"{overtaker} reached {name} before {message.id}")
            arrived.setdefault(message.sender, []).append((place, message.id))


def nothing_runs_twice(watch):
    for text, runs in Counter(watch.client_ids + watch.got[CODEX]).items():
        require(runs == 1, "twice", f"Codex ran {text} {runs} times")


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


def holds_hold(watch, event, at):
    """The holds and the row are worked out afresh here. Only the table is the core's."""
    if not isinstance(event, mail.MessagesSent):
        return
    state = watch.state
    agent, side, enforced = state.agents[event.to], state.ledger.sides[event.to], at >= state.ledger.override_until
    active = [hold.kind for hold in state.holds.values() if hold.agent in ("", event.to)]
    if agent.pause or (enforced and side.pause):
        active.append("budget")
    elif enforced and side.admission and event.to == CODEX:
        active.append("admission")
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


def approval_has_a_verdict(watch, event, at):
    if isinstance(event, tasks.TaskEnded) and event.outcome == "approved":
        task = watch.state.tasks[event.task]
        reviewer = CODEX if task.builder == CLAUDE else CLAUDE
        last = [verdict for verdict in of(watch, tasks.VerdictGiven) if verdict.task == task.id][-1:]
        given = [(verdict.reviewer, verdict.verdict) for verdict in last] == [(reviewer, "approved")]
        require(given and (task.id, reviewer) in watch.approvals, "verdict", f"{reviewer} never approved {task.id}")
        runs = [run.outcome for run in of(watch, files.CheckFinished) if run.task == task.id]
        require(runs[-1:] == ["passed"], "verdict", f"{task.id} is approved, though its check has not passed")


def open_business(watch):
    """All that has yet to complete, in words."""
    state, world = watch.state, watch.world
    found = [f"task {task.id} is {task.step}" for task in state.tasks.values()]
    found += [f"hold {hold.kind}" for hold in state.holds.values()]
    for name, agent in state.agents.items():
        found += [f"{message.id} waits for {name}" for message in agent.waiting.values() if message.waking]
        found += [f"{message.id} is unread by {name}" for message in agent.unread.values() if message.waking]
        found += [f"{name} is in turn {turn.id}" for turn in agent.turns.values()]
        found += [f"{name} owes work for {ask}" for ask in agent.asks if name == CODEX or world.claude.pid]
        found += [f"{name} has a {what}" for what in ("pause", "resume", "refused") if getattr(agent, what)]
    found += [f"{thread.id} is running" for thread in world.codex.threads.values() if thread.running]
    if world.claude.turn or world.person.link.pending or not world.daemon.life or world.daemon.spool:
        found.append("a process is busy")
    return found


def nothing_waits_in_silence(watch):
    """The faults have stopped, and the person has done all that the status asked of them."""
    require(not (left := open_business(watch)), "silence", "; ".join(left))
    settled = {event.id for event in of(watch, turns.AskSettled)}
    for message in (watch.messages[sent] for sent in watch.client_ids if sent in watch.messages):
        told = message.sender == BRIDGE or message.id in settled
        require(told, "silence", f"{message.sender} never learns what became of {message.id}")


def spending(world):
    return world.counts["Codex turn"] + world.counts["Claude turn"]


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
        same = state == live and all(list(state.agents[n].waiting) == list(a.waiting) for n, a in live.agents.items())
        require(same, "replay", f"a replay {how} differs from the live state at event {live.seq}")


AT_EACH_EVENT = (holds_hold, approval_has_a_verdict)
AT_THE_END = (nothing_runs_twice, nothing_is_lost, order_is_kept, one_resume_per_pause, replay_equals_live_state)
