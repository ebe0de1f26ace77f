"""Small readers of frames and history."""

import pytest

from tests.harness import RpcError, wait_for


def refused(message):
    return pytest.raises(RpcError, match=message)


def text_input(text):
    return [{"type": "text", "text": text}]


def client_ids(turns):
    return [item["clientId"] for turn in turns for item in turn["items"] if item["type"] == "userMessage"]


def answers(client, **fields):
    return [item["text"] for item in client.items("agentMessage", **fields)]


def settled_history(client, thread, count):
    """History may lag behind the notifications."""

    def finished():
        turns = client.turns(thread)
        return turns if len(turns) == count and turns[-1]["status"] != "inProgress" else None

    return wait_for(finished)
