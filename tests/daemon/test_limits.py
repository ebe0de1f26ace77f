"""Each limit refuses clearly, and whoever meets one harms nobody else."""

import contextlib
import socket

import anyio
import psutil
import pytest

from bridge.agents.codex import rpc
from bridge.core.commands import Post
from bridge.core.decide import decide
from bridge.core.state import State
from bridge.system import client
from protocol import control, limits
from protocol.errors import Refused
from protocol.framing import LineReader, decode_frame, encode_line
from tests.store.logs import pair_in


@pytest.fixture
def pair(standin):
    standin.abg("start")
    return pair_in(standin)


def refusal(act):
    with pytest.raises(Refused) as refused:
        act()
    return f"{refused.value.code}: {refused.value}"


def nested(depth):
    return b'{"op":"pong","a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}\n"


def test_sizes_and_nesting_are_refused_and_the_connection_goes_on(pair):
    longest, key = "x" * limits.MESSAGE_CHARACTERS, "k" * limits.KEY_CHARACTERS
    with client.Connection(pair) as daemon, daemon.link.makefile("rb") as answers:

        def answer(line):
            daemon.link.sendall(line)
            return decode_frame(answers.readline())

        for line, limit in [
            (encode_line(control.Send("claude", longest + "x")), limits.MESSAGE_CHARACTERS),
            (encode_line(control.Send("claude", "Hello", key + "k")), limits.KEY_CHARACTERS),
            (b" " * limits.FRAME_BYTES + b"{}\n", limits.FRAME_BYTES),
            (nested(limits.JSON_DEPTH + 1), limits.JSON_DEPTH),
            (nested(1_000_000), limits.JSON_DEPTH),
        ]:
            assert f"limit of {limit:,}" in answer(line)["error"]
        assert "result" in answer(nested(limits.JSON_DEPTH))
        assert answer(encode_line(control.Send("claude", longest, key)))["result"]["state"] == "queued"


def test_the_longest_message_fits_in_a_frame():
    line = b'{"op":"send","to":"codex","text":"' + b"\\ud83d\\ude00" * limits.MESSAGE_CHARACTERS + b'"}\n'
    assert len(LineReader().feed(line)[0]["text"]) == limits.MESSAGE_CHARACTERS


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        (lambda number: Post("human", "codex", "Hello"), limits.QUEUE_DEPTH),
        (
            lambda number: control.AddTask(f"Task {number}", "Spec", (control.Criterion("AC-001", "It works"),)),
            limits.OPEN_TASKS,
        ),
    ],
)
def test_queues_have_a_depth(command, limit):
    state, events = State(), []
    for number in range(limit):
        decide(state, command(number), 0, events.append)
    events.clear()
    assert f"limit of {limit:,}" in refusal(lambda: decide(state, command(limit), 0, events.append))
    assert not events


def test_a_frame_of_codexs_over_the_limit_ends_the_link_and_says_so(pair, monkeypatch):
    async def converse():
        with contextlib.closing(await rpc.Rpc.connect(pair.socket("codex"))) as link:
            await link.send({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "a", "version": "0"}}})
            await link.read(print)

    monkeypatch.setattr(rpc, "CODEX_FRAME_BYTES", 10)  # The real limit would take seconds to reach.
    with pytest.raises(ConnectionError, match="exceeds limit of 10 bytes"):
        anyio.run(converse)


def test_a_connection_too_many_is_told_why(standin, pair):
    with contextlib.ExitStack() as stack:
        for _ in range(limits.CONNECTIONS):
            stack.enter_context(client.dial(pair))
        told = standin.abg("send", "claude", "-", input="x" * 500_000, check=False).stderr
        assert f"limit of {limits.CONNECTIONS} connections" in told
    assert standin.abg_json("send", "claude", "Hello")["ok"]


@pytest.mark.parametrize("line", [encode_line({"id": "x" * 50_000, "op": "pong"}), b"garbage\n" * 6000])
def test_a_client_that_stops_reading_is_cut_off_and_holds_up_nobody(pair, line):
    daemon = psutil.Process(client.daemon_pid(pair))
    before = daemon.memory_info().rss
    with client.Connection(pair) as other, client.dial(pair) as deaf, pytest.raises(ConnectionError):
        for _ in range(4000):  # The answers to all of these would take 200 MB.
            deaf.sendall(line, getattr(socket, "MSG_NOSIGNAL", 0))
            assert other.call(control.Hello())["pid"] == daemon.pid
    assert daemon.memory_info().rss - before < 50 * 2**20
