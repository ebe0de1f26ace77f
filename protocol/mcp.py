"""What the MCP server says of itself, and the tools' schemas, made from their argument types.

msgspec's own schemas carry titles, defaults, limits and references: twice the tokens, and no help to a model.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import inspect

from protocol import tools

SERVER_NAME = "agentbridge"
# Newest first. Claude Code never takes a server of a later revision as a channel.
PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
PAIR = ("claude", "codex")
SCALARS: dict[type, str] = {inspect.StrType: "string", inspect.IntType: "integer", inspect.BoolType: "boolean"}

Schema = dict[str, Any]


def describe(name: str, guests: Sequence[str] = ()) -> dict[str, Any]:
    """An entry of `tools/list`. `guests` are the agents in the team beside the pair's two."""
    kind = tools.TOOLS[name]
    return {
        "name": name,
        "description": kind.__doc__,
        "inputSchema": schema_of(inspect.type_info(kind), guests),
        "_meta": {"anthropic/alwaysLoad": True},
        **({"annotations": {"readOnlyHint": True}} if name in tools.READ_ONLY else {}),
    }


def schema_of(kind: inspect.Type, guests: Sequence[str]) -> Schema:
    match kind:
        case inspect.Metadata():
            choices = {"enum": [*PAIR, *guests]} if is_marked(kind, "names_agent") else {}
            return schema_of(kind.type, guests) | (kind.extra_json_schema or {}) | choices
        case inspect.StructType():
            fields = [field for field in kind.fields if guests or not is_marked(field.type, "team_only")]
            return {
                "type": "object",
                "properties": {field.encode_name: schema_of(field.type, guests) for field in fields},
                "required": [f.encode_name for f in fields if f.required or is_marked(f.type, "asked_for")],
            }
        case inspect.VarTupleType():
            return {"type": "array", "items": schema_of(kind.item_type, guests)}
        case inspect.LiteralType():  # An empty choice stands for "not given".
            return {"type": "string", "enum": [value for value in kind.values if value]}
        case inspect.UnionType():  # So does None.
            return schema_of(kind.types[0], guests)
        case inspect.AnyType():
            return {}
    return {"type": SCALARS[type(kind)]}


def is_marked(kind: inspect.Type, mark: str) -> bool:
    return isinstance(kind, inspect.Metadata) and mark in (kind.extra or {})


def shape(name: str) -> str:
    """The tool's arguments in one line, for a prompt or an error. A `?` marks what may be left out."""
    return shape_of(describe(name)["inputSchema"])


def shape_of(schema: Schema) -> str:
    if "enum" in schema:
        return "|".join(f'"{choice}"' for choice in schema["enum"])
    if schema["type"] == "array":
        return f"[{shape_of(schema['items'])}]"
    if schema["type"] != "object":
        return str(schema["type"])
    fields = (
        f"{name}{'' if name in schema['required'] else '?'}: {shape_of(field)}"
        for name, field in schema["properties"].items()
    )
    return f"{{{', '.join(fields)}}}"
