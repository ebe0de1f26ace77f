"""`abg doctor --live`: a real message to each agent, followed through the log as far as it gets."""

import contextlib
import time

from bridge.admin import lifecycle
from bridge.admin.doctor.delivery import obstacle, push_remedy
from bridge.admin.doctor.diagnosis import Diagnosis, fail, ok
from bridge.core import outages
from bridge.core.pair import CLAUDE, CODEX
from bridge.core.state import title
from bridge.runtime.replay import replay
from bridge.system import client
from protocol import control
from protocol.errors import Refused
from protocol.events import mail
from protocol.events.outages import ProviderFailed
from protocol.events.turns import AskSettled
from store.pairs import Pair
from store.reader import Log

TEXTS = {
    # Marked [FYI], the answer is logged and wakes nobody.
    CODEX: "This is `abg doctor` testing the bridge. Use no tool, and answer only: [FYI] ok",
    CLAUDE: "This is `abg doctor` testing the bridge. It needs no answer and no work.",
}


def try_route(pair: Pair, name: str, seconds: float) -> Diagnosis:
    """Codex must answer. Of Claude a receipt is enough, since its answer would start a turn of Codex's."""
    try:
        lifecycle.ask(pair, control.Hello(ready=True))
        with Log(pair.log) as log:
            if blocked := obstacle(pair, replay(log), name, running=True):
                return fail(f"Stopped before sending. {blocked[0]}", blocked[1])
            sent = client.call(pair, control.Send(name, TEXTS[name]))
            try:
                return follow(pair, log, name, sent["id"], sent["seq"], seconds)
            finally:
                with contextlib.suppress(Refused):  # Only one that has not arrived can be cancelled.
                    client.call(pair, control.Cancel(sent["id"]))
    except Refused as refusal:
        return fail(f"Stopped at the daemon. {refusal}", f"Run `{pair.command('logs')}`.")


def follow(pair: Pair, log: Log, name: str, message_id: str, seq: int, seconds: float) -> Diagnosis:
    began, stage = time.monotonic(), "queued"
    for record in log.follow(seq):
        took = time.monotonic() - began
        match event := record and record.event:
            case None if took > seconds:
                break
            case mail.MessagesSent() if message_id in event.ids:
                stage = "sent"
            case mail.MessagesDelivered() if message_id in event.ids:
                if name == CLAUDE:
                    return ok(f"{message_id} was queued, sent and confirmed by {event.receipt} in {took:.1f} s.")
                stage = "delivered"
            case AskSettled(outcome="answered") if event.id == message_id:
                return ok(f"{message_id} was queued, sent, delivered and answered in {took:.1f} s.")
            case AskSettled() if event.id == message_id:
                text = f"{message_id} stopped at delivered: its turn ended {event.outcome}. {event.text}"
                return fail(text.strip(), f"Run `{pair.command('codex')}` and look at the turn.")
            case ProviderFailed() if event.agent == name and stage == "delivered":
                text = f"{message_id} stopped at delivered. {outages.headline(name, event.cause, event.error)}"
                return fail(text, f"Run `{pair.command(name)}` and look at the turn.")
            case mail.MessageFailed() | mail.MessageCancelled() if event.id == message_id:
                return fail(f"{message_id} stopped at {stage}: {event.reason}.", f"Run `{pair.command('logs')}`.")
    cause, hint = why_no_further(pair, log, name, stage, seconds)
    return fail(f"{message_id} stopped at {stage}. {cause}", hint)


def why_no_further(pair: Pair, log: Log, name: str, stage: str, seconds: float) -> tuple[str, str]:
    state = replay(log)
    agent = state.agents[name]
    if blocked := obstacle(pair, state, name, client.daemon_pid(pair) is not None):
        return blocked
    if stage == "delivered":
        return f"The model gave no answer in {seconds:g} s.", f"Run `{pair.command('codex')}` and look at the turn."
    if agent.turn:
        return f"{title(name)} is busy with a turn.", f"When it is idle, run `{pair.command('doctor --live')}` again."
    remedy = push_remedy(pair, agent.link.route) if name == CLAUDE else f"Run `{pair.command('restart codex')}`."
    return f"No receipt came by {agent.link.route} in {seconds:g} s.", remedy
