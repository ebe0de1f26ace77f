"""GitHub's published description of its API, which `make github-openapi` installs."""

import functools
import json
import os
import re
import sys
from pathlib import Path

import jsonschema
import pytest

FILE = Path(sys.prefix) / "openapi" / "api.github.com.json"
BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@functools.cache
def description():
    if not FILE.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs `make github-openapi`")
    return json.loads(FILE.read_bytes())


def resolved(node):
    while "$ref" in node:
        node = functools.reduce(lambda at, name: at[name], node["$ref"].split("/")[1:], description())
    return node


def as_json_schema(schema):
    """With no reference left, and `nullable` as JSON Schema says it."""
    schema = dict(resolved(schema))
    if "properties" in schema:
        schema["properties"] = {name: as_json_schema(inner) for name, inner in schema["properties"].items()}
    for key in {"items", "additionalProperties"} & schema.keys():
        schema[key] = as_json_schema(schema[key]) if isinstance(schema[key], dict) else schema[key]
    for key in {"allOf", "anyOf", "oneOf"} & schema.keys():
        schema[key] = [as_json_schema(inner) for inner in schema[key]]
    return {"anyOf": [schema, {"type": "null"}], "inner": schema} if schema.get("nullable") else schema


def completed(value, schema):
    """The value with a blank for each required field that it lacks. It may have no field that GitHub has not."""
    schema = schema.get("inner", schema)
    if isinstance(value, list):
        return [completed(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    if "properties" not in schema:
        choice = [each for each in schema.get("oneOf") or schema.get("anyOf", ()) if "properties" in each]
        return completed(value, choice[0]) if choice else value
    fields = schema["properties"]
    assert value.keys() <= fields.keys(), f"GitHub has no {value.keys() - fields.keys()} in {schema.get('title')}"
    lacking = {name: blank(fields[name]) for name in schema.get("required", ()) if name not in value}
    return lacking | {name: completed(inner, fields[name]) for name, inner in value.items()}


def blank(schema):
    if "inner" in schema:
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
        return blank(choices[0])
    return BLANKS.get(schema.get("type")) if schema.get("type") in BLANKS else completed({}, schema)


class Operation:
    def __init__(self, method, template):
        self.method, self.template = method, template
        self.pattern = re.compile(
            re.sub(r"{(\w+)}", lambda found: "(.+)" if found[1] in ("branch", "name") else "([^/]+)", template)
        )

    @functools.cached_property
    def described(self):
        return description()["paths"][self.template][self.method.lower()]

    def check_query(self, query):
        known = {each["name"]: resolved(each["schema"]) for each in map(resolved, self.described.get("parameters", ()))}
        for name, value in query.items():
            assert name in known and value in known[name].get("enum", [value]), (
                f"{self.template} takes no {name}={value}"
            )

    def accepts(self, body):
        schema = as_json_schema(self.described["requestBody"]["content"]["application/json"]["schema"])
        assert body.keys() <= schema["properties"].keys(), f"{self.template} takes no {body}"
        return jsonschema.Draft4Validator(schema).is_valid(body)

    def reply(self, status, value):
        """As JSON, once it has passed. Any request can meet a limit, a lost right or an outage, described or not."""
        if str(status) not in self.described["responses"]:
            assert status in (401, 403, 404, 410, 429) or status >= 500, f"{self.template} never answers {status}"
        return _checked(self, status, json.dumps(value))

    @functools.cache  # noqa: B019 - There are few, and they last.
    def schema(self, status):
        response = resolved(self.described["responses"].get(str(status), {}))
        given = response.get("content", {}).get("application/json", {}).get("schema")
        return as_json_schema(given or {"$ref": "#/components/schemas/basic-error"})


@functools.lru_cache(1000)
def _checked(operation, status, text):
    whole = completed(json.loads(text), operation.schema(status))
    jsonschema.Draft4Validator(operation.schema(status)).validate(whole)
    return json.dumps(whole).encode()
