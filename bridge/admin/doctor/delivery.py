"""Checks of the way that mail takes, from what the log says."""

import time

from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, ago, ok, skip, warn
from bridge.core import holds, sessions
from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import Message, State, title
from bridge.views.inbox import live_pid, waiting
from protocol.events.mail import MessagesDelivered
from store.pairs import Pair
from store.reader import Log

# An idle agent takes a message within a second or two.
STUCK_SECONDS = 60


def thread(facts: PairFacts) -> Diagnosis:
    if not facts.pair.exists:
        return skip("No pair yet.")
    if (codex := facts.state.agents[CODEX]).conversation.thread:
        return ok(f"{codex.conversation.thread}, bound {ago(codex.conversation.bound_at)}.")
    return skip("There is none yet. The first message starts one.")


def push_route(facts: PairFacts) -> Diagnosis:
    claude = facts.state.agents[CLAUDE]
    with Log(facts.pair.log) as log:
        receipts = log.select(MessagesDelivered, newest_first=True)
        last = next((record for record in receipts if record.event.to == CLAUDE), None)
    receipt = f"The last receipt came {ago(last.at)}, by {last.event.receipt}." if last else "No receipt has come yet."
    if not (facts.hello and claude.link.attached):
        if pid := live_pid(claude):
            hint = "Type `/mcp` there and reconnect agentbridge." if facts.hello else facts.run("start")
            return warn(f"Claude Code is open (pid {pid}), but not attached. {receipt}", hint)
        return skip(f"Claude is not attached. `{facts.pair.command('claude')}` opens it.")
    if overdue := [message for message in claude.mail.unread.values() if is_overdue(facts.state, CLAUDE, message)]:
        text = f"A push by {claude.link.route} went {ago(overdue[0].moved_at)}, and was not confirmed. {receipt}"
        return warn(text, push_remedy(facts.pair, claude.link.route))
    return ok(f"By {claude.link.route}. {receipt}")


def push_remedy(pair: Pair, route: str) -> str:
    then = "claude --push socket" if route == "channel" else "resume claude"
    return f"Tell Claude to call get_messages. If pushes stay unread, quit it and run `{pair.command(then)}`."


def is_overdue(state: State, name: str, message: Message) -> bool:
    """Quiet mail waits by design, and so does mail for an agent in mid-turn."""
    agent = state.agents[name]
    since = max(message.moved_at + message.delay_seconds, agent.conversation.idle_since)
    return message.waking and not agent.turn and time.time() - since > STUCK_SECONDS


def obstacle(pair: Pair, state: State, name: str, running: bool) -> tuple[str, str] | None:
    """Why this agent takes no mail, and what to type."""
    now, agent = time.time(), state.agents[name]
    if not running:
        return "The daemon is not running.", f"Run `{pair.command('start')}`."
    if held := holds.holds_on(state, name, now):
        words = {"budget": "budget", "admission": "budget", "outage": "status"}.get(held[0], "continue")
        return holds.explain(state, name, held[0], now), f"Run `{pair.command(words)}`."
    for entry in waiting(pair, state):
        if entry.agent == name and (entry.traits.stops == "turn" or (entry.traits.fault and not entry.traits.watched)):
            return entry.text, f"Run `{pair.command('restart') if entry.kind == 'server' else entry.command}`."
    if not agent.link.attached and not agent.starts_on_mail:
        words = {CLAUDE: "claude", CODEX: "restart"}.get(name, "logs")
        return f"{title(name)} is not attached.", f"Run `{pair.command(words)}`."
    return None


def stuck_messages(facts: PairFacts) -> Diagnosis:
    pair, state = facts.pair, facts.state
    lines, hints, count = [], [], 0
    for name, agent in state.agents.items():
        if agent.profile.task and not sessions.is_wanted(state, name):
            continue  # Its task is not running, so its mail waits by design.
        mail = sorted((*agent.mail.waiting.values(), *agent.mail.unread.values()), key=lambda message: message.seq)
        count += len(mail)
        blocked = obstacle(pair, state, name, bool(facts.hello))
        if stuck := [message for message in mail if (blocked and message.waking) or is_overdue(state, name, message)]:
            remedy = facts.run("restart codex" if name == CODEX else "logs")
            remedy = push_remedy(pair, agent.link.route) if name == CLAUDE else remedy
            cause, hint = blocked or ("No receipt has come.", remedy)
            lines.append(f"{len(stuck)} for {title(name)}, the oldest {stuck[0].id} from {ago(stuck[0].at)}. {cause}")
            hints.append(hint)
    if lines:
        return warn("\n".join(lines), " ".join(dict.fromkeys(hints)))
    return ok(f"None. {count} on the way, or quiet." if count else "None.")
