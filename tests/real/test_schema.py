"""Every method and field of Codex's that we use, against the schema that the real binary generates."""

import json

import jsonschema
import pytest
from msgspec import inspect

from bridge.agents.codex.overrides import CAUTIOUS, UNATTENDED
from protocol import codex
from protocol.codex_requests import Request
from tests.harness import Sandbox

pytestmark = pytest.mark.real

# What we compare with, or look up in, values that the types leave open.
WORDS = {
    "ThreadItem": {"userMessage", "contextCompaction", *codex.SPEECH_ITEMS, *codex.TOOL_ITEMS},
    "CodexErrorInfo": {"usageLimitExceeded", "unauthorized", "httpStatusCode", *codex.PASSING_ERRORS},
    "ThreadStatus": {"active", "notLoaded"},
    "TurnStatus": {"inProgress", "completed", "interrupted"},
    "McpServerConnectionStatus": {"connected", "failed"},
    "McpServerStartupState": {"failed"},
    "ModeKind": {"plan"},
    "MessagePhase": {"commentary"},
    "SessionSource": {"subAgent"},
    "RateLimitSnapshot": {"limitId", "primary", "secondary"},
    "RateLimitWindow": {"usedPercent", "resetsAt", "windowDurationMins"},
}
# Only Codex's answers to `thread/start` and `thread/resume` have these, and only there do we need them.
RESUMED = {"collaborationMode", "initialTurnsPage"}
SETTINGS = {"model", "approvalPolicy", "sandbox", "activePermissionProfile", *RESUMED}
LEFT_OUT = {
    "thread/read": SETTINGS,
    "thread/started": SETTINGS,
    "thread/start": RESUMED,
    "thread/fork": RESUMED,
}
JSON_TYPES = {
    inspect.StrType: {"string"},
    inspect.BoolType: {"boolean"},
    inspect.IntType: {"integer"},
    inspect.FloatType: {"integer", "number"},
    inspect.NoneType: {"null"},
    inspect.LiteralType: {"string"},
    inspect.ListType: {"array"},
    inspect.DictType: {"object"},
    inspect.StructType: {"object"},
}


class Schema:
    def __init__(self, text):
        self.root = json.loads(text)
        self.named = self.root["definitions"] | self.root["definitions"]["v2"]

    def shapes(self, node):
        """The alternatives that a node stands for, with references followed."""
        if not isinstance(node, dict):
            return []
        if "$ref" in node:
            return self.shapes(self.named[node["$ref"].rpartition("/")[2]])
        parts = [part for key in ("oneOf", "anyOf", "allOf") for part in node.get(key, ())]
        return [node, *(shape for part in parts for shape in self.shapes(part))]

    def params(self, union, method):
        """None if there is no such method."""
        for shape in self.named[union]["oneOf"]:
            if method in shape["properties"]["method"]["enum"]:
                return shape["properties"].get("params", {})
        return None

    def response(self, params):
        """Codex names a response after its parameters."""
        name = next(node["$ref"] for node in (params, *params.get("anyOf", ())) if "$ref" in node)
        return {"$ref": name.removesuffix("Params") + "Response"}

    def words(self, node):
        """Every enumerated value and property name, short of other definitions."""
        if isinstance(node, list):
            return {word for part in node for word in self.words(part)}
        if not isinstance(node, dict):
            return set()
        return {*node.get("enum", ()), *node.get("properties", ()), *self.words(list(node.values()))}

    def accepts(self, node, value):
        return jsonschema.Draft7Validator({**node, "definitions": self.root["definitions"]}).is_valid(value)

    def compare(self, ours, shapes, where, sending, skip=()):
        """Yields how our type disagrees with theirs. What is sent must fit them, and what is read must fit us."""
        options = ours.types if isinstance(ours, inspect.UnionType) else (ours,)
        if any(isinstance(option, inspect.AnyType | inspect.CustomType) for option in options):
            return
        our_types = {name for option in options for name in JSON_TYPES[type(option)]}
        theirs = {name for shape in shapes for name in as_list(shape.get("type", []))}
        if not (our_types <= theirs if sending else theirs <= our_types):
            yield f"{where}: we have {sorted(our_types)}, and Codex has {sorted(theirs)}"
        for option in options:
            if isinstance(option, inspect.LiteralType):
                yield from (f"{where}: no value {value}" for value in set(option.values) - self.words(shapes))
            elif isinstance(option, inspect.ListType):
                items = [item for shape in shapes for item in self.shapes(shape.get("items"))]
                yield from self.compare(option.item_type, items, f"{where}[]", sending)
            elif isinstance(option, inspect.StructType):
                yield from self.compare_fields(option, shapes, where, sending, skip)

    def compare_fields(self, ours, shapes, where, sending, skip):
        if ours.tag:
            shapes = [shape for shape in shapes if ours.tag in self.words(shape.get("properties", {}).get("type"))]
        fields = {field.encode_name: field for field in ours.fields if field.encode_name not in skip}
        required = {name for shape in shapes for name in shape.get("required", ())}
        always = {name for name, field in fields.items() if field.required}
        for name in required - always - {ours.tag_field} if sending else ():
            yield f"{where}: Codex needs {name}"
        for name in () if sending else always - required:
            yield f"{where}: Codex may leave out {name}"
        for name, field in fields.items():
            if nodes := [shape["properties"][name] for shape in shapes if name in shape.get("properties", {})]:
                inner = [shape for node in nodes for shape in self.shapes(node)]
                yield from self.compare(field.type, inner, f"{where}.{name}", sending)
            else:
                yield f"{where}: no field {name}"

    def compare_message(self, kind, node, method, sending=False):
        skip = LEFT_OUT.get(method, ())
        return self.compare(inspect.type_info(kind), self.shapes(node), method, sending, skip)


def as_list(value):
    return value if isinstance(value, list) else [value]


def drift(schema):
    """Yields each way in which the schema differs from what we rely on."""
    uses = {
        "ClientRequest": [request.method for request in Request.__subclasses__()],
        "ClientNotification": ["initialized"],
        "ServerNotification": codex.NOTIFICATIONS,
        "ServerRequest": codex.APPROVALS,
    }
    if missing := [m for union, methods in uses.items() for m in methods if schema.params(union, m) is None]:
        yield from (f"no method {method}" for method in missing)
        return
    for request in Request.__subclasses__():
        params = schema.params("ClientRequest", request.method)
        if request.__struct_fields__ or request().params is not None:
            yield from schema.compare_message(request, params, request.method, sending=True)
        if request.result is not object:
            yield from schema.compare_message(request.result, schema.response(params), request.method)
    for method, kind in codex.NOTIFICATIONS.items():
        yield from schema.compare_message(kind, schema.params("ServerNotification", method), method)
    for name, words in WORDS.items():
        yield from (f"{name}: no {word}" for word in words - schema.words(schema.named[name]))
    for settings in (UNATTENDED, CAUTIOUS):
        if not schema.accepts(schema.params("ClientRequest", "thread/settings/update"), {"threadId": "", **settings}):
            yield f"thread/settings/update: refuses {settings}"
    yield from approval_drift(schema)


def approval_drift(schema):
    details = set()
    for method, answers in codex.APPROVALS.items():
        params = schema.params("ServerRequest", method)
        details |= schema.words(schema.shapes(params))
        for answer in answers or ():
            if not schema.accepts(schema.response(params), answer):
                yield f"{method}: refuses {answer}"
    yield from (f"approvals: no field {name}" for name in set(codex.APPROVAL_DETAILS) - details)


@pytest.fixture(scope="module")
def generated(system_tools):
    sandbox = Sandbox(system_tools)
    try:
        sandbox.use_real_codex()
        sandbox.run("codex", "app-server", "generate-json-schema", "--experimental", "--out", sandbox.project)
        return json.dumps(json.loads((sandbox.project / "codex_app_server_protocol.schemas.json").read_text()))
    finally:
        sandbox.close()


def test_all_that_we_use_is_in_the_schema(generated):
    assert list(drift(Schema(generated))) == []


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ('"turn/steer"', '"turn/nudge"', "no method turn/steer"),
        ('"clientUserMessageId"', '"nonce"', "turn/start: no field clientUserMessageId"),
        ('"expectedTurnId"', '"onTurn"', "turn/steer: Codex needs onTurn"),
        ('"clientId"', '"nonce"', "item/completed.item: no field clientId"),
        ('"cachedInputTokens"', '"cached"', "thread/tokenUsage/updated.tokenUsage.total: no field cachedInputTokens"),
        ('"turnId": {"type": "string"}', '"turnId": {"type": "integer"}', "item/completed.turnId: we have ['string']"),
        ('"desc"', '"down"', "thread/turns/list.sortDirection: no value desc"),
        ('"serverOverloaded"', '"busy"', "CodexErrorInfo: no serverOverloaded"),
        ('"decline"', '"refuse"', "item/fileChange/requestApproval: refuses"),
        ('"dangerFullAccess"', '"open"', "thread/settings/update: refuses"),
    ],
)
def test_a_change_in_the_schema_is_noticed(generated, old, new, finding):
    assert any(line.startswith(finding) for line in drift(Schema(generated.replace(old, new))))
