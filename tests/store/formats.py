"""`python -m tests.store.formats` brings the present format's fixtures, and the table in `docs/log.md`, up to date.

Each format has the shape of every event type, and from format 2 on a stored sample of each. Both files have a line
for each type, so that a change shows in a diff. Once a format is released, its files never change.
"""

import json
import re
from pathlib import Path

import msgspec
from msgspec import inspect

from protocol.events import EVENT_TYPES
from store.schema import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")
PAGE = Path(__file__).parents[2] / "docs" / "log.md"


def sample(kind, name=""):
    """A value with every field set. A text field holds its own name."""
    match kind:
        case inspect.StructType():
            return kind.cls(**{field.name: sample(field.type, field.encode_name) for field in kind.fields})
        case inspect.UnionType():
            return sample(kind.types[0], name)
        case inspect.LiteralType():
            return kind.values[-1]
        case inspect.VarTupleType() | inspect.ListType():
            return (sample(kind.item_type, name),)
        case inspect.TupleType():
            return tuple(sample(member, name) for member in kind.item_types)
        case inspect.DictType():
            return {sample(kind.key_type, "key"): sample(kind.value_type, name)}
    return {inspect.BoolType: True, inspect.IntType: 2, inspect.FloatType: 1.5}.get(type(kind), name)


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
    return [shape(field.type), {"default": as_json(default)}]


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def shapes():
    return {name: shape(inspect.type_info(kind)) for name, kind in sorted(EVENT_TYPES.items())}


def samples():
    return {name: as_json(sample(inspect.type_info(kind))) for name, kind in sorted(EVENT_TYPES.items())}


def load(version, what):
    return json.loads((FIXTURES / f"format-{version}.{what}.json").read_text())


def save(what, entries):
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    (FIXTURES / f"format-{FORMAT_VERSION}.{what}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def table():
    """The rows of the table of event types."""
    section = PAGE.read_text().partition("## Event types")[2].partition("\n## ")[0]
    return [line for line in section.splitlines() if line.startswith("| `")]


def documented():
    return [name for row in table() for name in re.findall(r"`(.+?)`", row.split("|")[1])]


def document(name):
    """Add a row from the event's docstring, beside those of its family."""
    doc = EVENT_TYPES[name].__doc__ or name.replace(".", " ").replace("_", " ")
    sentence = re.split(r"\.(?:\s|$)", " ".join(doc.split()))[0]
    family = [row for row in table() if f"`{name.partition('.')[0]}." in row]
    above, row = (family or table())[-1], f"| `{name}` | {sentence[0].lower()}{sentence[1:]} |"
    PAGE.write_text(PAGE.read_text().replace(above, f"{above}\n{row}"))
    print(f"Added to {PAGE.name}, to be reworded if need be: {row}")


def main():
    save("shapes", shapes())
    save("samples", samples())
    for name in sorted(EVENT_TYPES.keys() - documented()):
        document(name)


if __name__ == "__main__":
    main()
