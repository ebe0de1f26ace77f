"""The stand-in Codex, made to say something broken or unknown before each of its notifications."""

import itertools
import json
import sys

from websockets.asyncio.server import broadcast

from bridge.standins.codex.hub import Client
from bridge.standins.codex.main import main
from protocol.codex import APPROVALS, NOTIFICATIONS

ODD_PARAMS = [None, [], "text", {}, {"threadId": 7}, {"thread": {"id": "nobody"}}, {"rateLimits": {"primary": [1]}}]
NOISE = [
    "not json",
    "",
    "[]",
    "{}",
    b"\xff\xfe",
    "[" * 100_000,
    '{"method": 7}',
    '{"id": 1e999, "result": {}}',
    '{"id": 987654, "error": "no such call"}',
    '{"method": "future/notice", "params": {"text": "\\ud800"}}',
    '{"id": "a", "method": "future/request", "params": {}}',
    *(json.dumps({"method": method, "params": params}) for method in NOTIFICATIONS for params in ODD_PARAMS),
    *(json.dumps({"id": "b", "method": method, "params": []}) for method in APPROVALS),
]


def with_unknown_fields(value):
    if not isinstance(value, dict):
        return value
    return {name: with_unknown_fields(inner) for name, inner in value.items()} | {"future": [{"field": None}]}


def send_noisily(client, frame):
    if "method" in frame:
        frames = itertools.chain(NOISE, [json.dumps(with_unknown_fields(frame))])
    else:
        frames = [json.dumps(frame | {"future": 1})]
    for text in frames:
        broadcast([client._connection], text)


if __name__ == "__main__":
    Client.send = send_noisily
    sys.exit(main())
