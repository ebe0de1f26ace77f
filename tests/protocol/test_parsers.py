"""Whatever a parser is given, it returns a value or its own clear error."""

import contextlib
import json
import os
import tempfile
import typing
from datetime import UTC, datetime

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.agents import arguments
from bridge.agents.claude.transcript import Transcript
from bridge.agents.codex import observe, rpc
from bridge.core.state import Cursor, State
from bridge.runtime import peers
from bridge.views import message_text
from cli.arguments.options import UNITS, parse_duration, parse_time
from protocol import codex, control
from protocol.errors import Refused
from protocol.framing import LineReader, decode_frame, encode_line, well_formed
from store.pairs import check_name, pair_at

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
any_text = st.text(st.characters(exclude_categories=()), max_size=20)  # With lone surrogates, as in `argv`.
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)


def json_of(*words):
    """JSON whose keys and strings are often the words that a parser looks for."""
    text = st.sampled_from(words) | st.text(max_size=5)
    values = st.recursive(
        scalars | text, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner), max_leaves=8
    )
    return st.dictionaries(text, values, max_size=5)


def pieces(*words):
    return st.lists(st.sampled_from(words) | any_text, max_size=6).map("".join)


@quick
@given(st.lists(json_of("id"), max_size=3), st.integers(1, 30), st.binary(max_size=60))
def test_frames_survive_any_chunking_and_any_line_before_them(frames, size, noise):
    data, reader = noise + b"\n" + b"".join(map(encode_line, frames)), LineReader()
    read = [frame for start in range(0, len(data), size) for frame in reader.feed(data[start : start + size])]
    assert read[len(read) - len(frames) :] == frames


@quick
@given(pieces("{", "}", "[", '"a":', "NaN", "1e999", "9" * 5000, '"\\ud800"', ","))
def test_a_frame_is_an_object_that_can_be_written_again(text):
    for data in (text, '{"a":' + text + "}"):
        with contextlib.suppress(Refused):
            assert encode_line(decode_frame(data.encode(errors="surrogatepass"))).startswith(b"{")


@quick
@given(any_text)
def test_half_a_surrogate_pair_costs_one_character(text):
    assert decode_frame(json.dumps({"text": text})) == {"text": well_formed(text)}


@quick
@given(st.sampled_from(typing.get_args(control.AnyRequest)), json_of("to", "text", "agents", "check", "ids", "kind"))
def test_a_control_request_is_of_its_kind_or_refused(kind, fields):
    with contextlib.suppress(Refused):
        request = peers.parse(fields | {"op": kind.__name__.lower()})
        assert type(request) is kind and peers.parse(decode_frame(encode_line(request))) == request


@quick
@given(json_of("id", "method", "params", "error", "threadId", "thread", "status", "turn", "type"), st.binary())
def test_a_codex_frame_is_decoded_or_an_rpc_error(frame, noise):
    for kind in (codex.Frame, *codex.NOTIFICATIONS.values()):
        for data in (encode_line(frame), noise):
            with contextlib.suppress(rpc.RpcError):
                assert isinstance(rpc.decode(msgspec.Raw(data), kind), kind)


@quick
@given(
    st.sampled_from(["agentMessage", "userMessage", "mcpToolCall", "new"]),
    json_of("text", "phase", "clientId", "server"),
    json_of("message", "codexErrorInfo", "httpStatusCode", "responseStreamDisconnected", "usageLimitExceeded"),
)
def test_any_turn_of_codex_gives_commands(kind, fields, error):
    state = State(salt="salt")
    state.agents["codex"].conversation.threads["t"] = Cursor()
    turn = {"id": "1", "status": "failed", "error": error, "items": [fields | {"id": "i", "type": kind}]}
    with contextlib.suppress(rpc.RpcError):
        turn = rpc.decode(msgspec.Raw(encode_line(turn)), codex.Turn)
        assert len(list(observe.turn_commands(state.agents["codex"], "salt", "t", turn, Cursor()))) in (1, 2)
        assert observe.finish_command("codex", "t", turn).status in ("failed", "cut", "limited")


@quick
@given(json_of("type", "user", "assistant", "message", "content", "text", "attachment", "timestamp"), st.binary())
def test_no_row_of_a_transcript_hides_the_next(row, noise):
    good = encode_line({"type": "user", "message": {"content": "The last"}})
    with tempfile.NamedTemporaryFile(suffix=".jsonl", buffering=0) as file:
        transcript = Transcript(file.name)
        file.write(encode_line(row) + noise + b"\n" + good[:9])
        assert all(isinstance(row.taken_text, str) and row.shows_work in (True, False) for row in transcript.new_rows())
        file.write(good[9:])
        assert [row.taken_text for row in transcript.new_rows()] == ["The last"]


MARK = message_text.mark("secret", "m1-salt")


@quick
@given(pieces("[", "abg:", "]", " ", "\\", f"{MARK} ", f"{message_text.mark('other', 'm2-salt')} "))
def test_only_the_bridges_own_mark_is_a_receipt(text):
    assert message_text.receipts("secret", message_text.defuse(text)) == ()
    assert message_text.receipts("secret", f"{text}{MARK} from") == ("m1-salt",)


@quick
@given(st.lists(st.sampled_from(["--pairs", "-p", "", "=", "pair", "--x=--pair"])), any_text, st.lists(any_text))
def test_picking_an_option_leaves_every_other_word(before, value, after):
    rest = [*before, "--", "--pair", *after]
    for spelling in (["--pair", value], [f"--pair={value}"]):
        assert arguments.take_option([*before, *spelling, *rest[len(before) :]], "--pair") == (value, rest)
    assert arguments.take_flag(["--pair", *rest], "--pair") == (True, rest)
    assert arguments.take_flag(rest, "--pair") == (False, rest)


@quick
@given(pieces("1", "9" * 400, "0", ".", "h", "w", "ſ", "٣", " ago", "2026-03-01", "T22:00", "+25:00", "Z", "-"))
def test_a_time_or_a_duration_is_in_range_or_refused(text):
    for parse in (parse_time, parse_duration):
        with contextlib.suppress(Refused):
            assert 0 <= parse(text) < 1e11


@quick
@given(st.dictionaries(st.sampled_from(list(UNITS)), st.integers(1, 999), min_size=1), st.integers(0, 2**32))
def test_times_and_durations_read_back(parts, at):
    text = "".join(f"{count}{unit}" for unit, count in parts.items())
    assert parse_duration(text) == sum(count * UNITS[unit] for unit, count in parts.items())
    assert parse_time(str(at)) == parse_time(datetime.fromtimestamp(at, UTC).isoformat()) == at


@quick
@given(pieces("..", "/", ".", "-", "main", "nul", "a", "\n", " "))
def test_no_pair_name_leaves_the_state_directory(name):
    with contextlib.suppress(Refused):
        pair = pair_at("/project", check_name(name), "/nonexistent")
        assert os.path.dirname(os.path.normpath(pair.dir)) == "/nonexistent/bridges"
        assert pair.id.isascii() and not pair.id.startswith("-")
