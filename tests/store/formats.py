"""`python -m tests.store.formats` writes the fixture of the present format version, with its answers and shapes.

Once a version is released, its files never change: every later release must give the same answers.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import msgspec
from msgspec import inspect

from protocol.events import EVENT_TYPES, attention, budget, mail, process, tasks, turns
from protocol.quota import Reading, Window
from store import integrity
from store.schema import FORMAT_VERSION
from store.writer import LogWriter
from tests.harness import Sandbox
from tests.store import logs

FIXTURES = Path(__file__).with_name("fixtures")
QUERIES = ("history --all", "status", f"budget --at {logs.START + 600:.0f}", "task list", "stats")
# These tell of the machine, or of the time of asking.
LOCAL_KEYS = ("pairId", "cwd", "log", "socket", "waitingSeconds")
# What a field must hold for its event to make sense. Any other text field holds its own name.
WORDS = {"agent": "codex", "to": "codex", "from": "human", "sender": "claude", "builder": "codex", "task": "t1"}
WORDS |= {"reviewer": "claude", "by": "human", "verdict": "approved", "status": "completed", "outcome": "cancelled"}


def sample(kind, name=""):
    """A value with every field set to something other than its default."""
    match kind:
        case inspect.StructType():
            return kind.cls(**{field.name: sample(field.type, field.encode_name) for field in kind.fields})
        case inspect.UnionType():
            return sample(kind.types[0], name)
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.VarTupleType():
            return (sample(kind.item_type, name),)
        case inspect.TupleType():
            return tuple(sample(member, name) for member in kind.item_types)
        case inspect.DictType():
            return {"fiveHour": sample(kind.value_type, name)}
        case inspect.StrType() | inspect.AnyType():
            return WORDS.get(name, name)
    return {inspect.BoolType: True, inspect.IntType: 2, inspect.FloatType: 1.5}[type(kind)]


def story():
    """A conversation that leaves a message in each state, a hold, a task and a quota reading."""
    yield process.LogCreated("pair", logs.SALT, "secret")
    yield budget.Configured(budget.Settings())
    yield budget.QuotaRead("codex", Reading("codex", logs.START + 500, Window(42, logs.START + 9000)))
    yield mail.MessageQueued("m11", "claude", "codex", "Review this: 日本語 \x00 \u2028 🙂", "key:claude:1")
    yield mail.MessagesSent("codex", ("m11",), "turn", "main")
    yield turns.TurnStarted("codex", "main", "1", "turn:1")
    yield mail.MessagesDelivered("codex", ("m11",), "item", "main")
    yield mail.MessageQueued("m12", "codex", "claude", "[FYI] Looking.", urgency="filtered")
    yield mail.MessageQueued("m13", "codex", "claude", "[IMPORTANT] Two bugs.", in_reply_to="m11")
    yield turns.TokensSpent("codex", "main", "1", "a-model", 100, 20, 10, "tokens:1")
    yield turns.AskSettled("codex", "m11", "answered")
    yield turns.TurnEnded("codex", "main", "1", "completed", "ended:1")
    yield mail.MessagesSent("claude", ("m13",), "push")
    for number in (14, 15, 16, 17):
        yield mail.MessageQueued(f"m{number}", "human", "codex", f"Message {number}")
    yield mail.MessageCancelled("codex", "m14", "the person cancelled it", mail.end_key("m14"))
    yield mail.MessageFailed("codex", "m15", "Codex refused it", mail.end_key("m15"))
    yield attention.HoldPlaced("h9", "pause", "The person paused Codex.", "codex")
    yield mail.MessagesHeld("codex", ("m16",), "pause")
    yield tasks.TaskAdded("t9", "A task", "Its spec.", (tasks.Criterion("AC-001", "It works."),), (), "human")


def shape(kind):
    """What a stored value's meaning depends on: names, types, and the defaults of fields that are left out."""
    match kind:
        case inspect.StructType():
            omits = kind.cls.__struct_config__.omit_defaults
            return {field.encode_name: field_shape(field, omits) for field in kind.fields}
        case inspect.UnionType():
            return {"union": [shape(member) for member in kind.types]}
        case inspect.LiteralType():
            return {"values": dict.fromkeys(kind.values, True)}
        case inspect.VarTupleType():
            return {"list": shape(kind.item_type)}
        case inspect.TupleType():
            return {"tuple": [shape(member) for member in kind.item_types]}
        case inspect.DictType():
            return {"map": shape(kind.value_type)}
    return type(kind).__name__.removesuffix("Type").lower()


def field_shape(field, omits_defaults):
    if field.required or not omits_defaults:
        return [shape(field.type), "required" if field.required else "optional"]
    default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return [shape(field.type), {"default": json.loads(msgspec.json.encode(default))}]


def shapes():
    return {name: shape(inspect.type_info(kind)) for name, kind in sorted(EVENT_TYPES.items())}


def answers(sandbox, fixture, queries):
    """What the public commands say of a copy of the fixture."""
    sandbox.env["TZ"] = "UTC"
    shutil.copy(fixture, logs.pair_in(sandbox).log)
    found = {query: sandbox.abg_json(*query.split()) for query in queries if query != "events"}
    return without_local_keys(found) | {"events": sandbox.events()}


def without_local_keys(value):
    if isinstance(value, dict):
        return {key: without_local_keys(member) for key, member in value.items() if key not in LOCAL_KEYS}
    return [without_local_keys(member) for member in value] if isinstance(value, list) else value


def save(path, entries):
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    FIXTURES.mkdir(exist_ok=True)
    fixture = FIXTURES / f"format-{FORMAT_VERSION}.db"
    fixture.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        with LogWriter(f"{scratch}/events.db") as log:
            logs.append(log, [*(sample(inspect.type_info(kind)) for kind in EVENT_TYPES.values()), *story()])
        integrity.backup(log.path, str(fixture))
        with contextlib.closing(Sandbox(scratch)) as sandbox:
            save(fixture.with_suffix(".answers.json"), answers(sandbox, fixture, QUERIES))
    save(fixture.with_suffix(".shapes.json"), shapes())


if __name__ == "__main__":
    main()
