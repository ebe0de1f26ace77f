"""Every release opens the logs of every earlier one. `tests/releases` pins what those logs mean."""

import json
import struct
import zlib

import pytest

from bridge.core.state import State
from bridge.runtime import integrity, opening, replay
from protocol import limits
from protocol.events import DECODERS, EVENT_TYPES
from store.reader import Log
from store.schema import FORMAT_VERSION
from tests.releases import asking, pins
from tests.store import formats, logs

ADVICE = "run `python -m tests.store.formats`, after raising FORMAT_VERSION if the present one is released"
MARK_OF_RELEASE_2 = 2405479387


def released(name):
    return pins.Story(pins.RELEASES[0].parent / f"{name}.log.jsonl")


def changes(old, new, path, words):
    """Where a value of the shape `old` would not be read as it was meant, given the shape `new`."""
    if old == "str" and "values" in new:  # A text field may become a choice among the words that were written there.
        written = words.get(path) or words.get(path.rpartition(".")[2], ["any text"])
        yield from (f"{path} no longer takes {word!r}" for word in written if word not in new["values"])
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from changes(old[key], new.get(key, "gone"), f"{path}.{key}", words)
        yield from (f"{path}.{key} needs a default" for key in new.keys() - old.keys() if is_required(new[key]))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from changes(before, after, path, words)
    elif old != new and old != "required":
        yield f"{path} was {old}, and is {new}"


def is_required(field):
    return isinstance(field, list) and field[-1:] == ["required"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_no_field_or_default_of_a_format_changes(version):
    now, words = formats.shapes(), formats.load(1, "words") if version == 1 else {}
    then = formats.load(version, "shapes")
    assert [change for name in then for change in changes(then[name], now.get(name, "gone"), name, words)] == []


def test_the_fixtures_have_every_event_type_and_field():
    assert formats.load(FORMAT_VERSION, "shapes") == formats.shapes(), ADVICE
    assert formats.load(FORMAT_VERSION, "samples").keys() == EVENT_TYPES.keys(), ADVICE


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_each_sample_reads_back_whole(version):
    for name, stored in formats.load(version, "samples").items():
        read = formats.as_json(DECODERS[name](json.dumps(stored)))
        assert not pins.broken(dict(pins.flatten(stored, name)), dict(pins.flatten(read, name)))


def test_the_checksum_is_as_the_docs_say(tmp_path):
    path = logs.write(tmp_path / "events.db", logs.conversation(1))
    stored = logs.sql(path, "SELECT seq, at, body, crc FROM events")
    assert [row[3] for row in stored] == [zlib.crc32(struct.pack(">qd", *row[:2]) + row[2].encode()) for row in stored]


@pytest.mark.parametrize(
    ("name", "next_id"), [("1/ends-with-mail-in-flight", "m11-salt"), ("2/mishaps", "m6-salt")], ids=["1", "2"]
)
def test_an_older_log_is_carried_on_and_no_row_is_rewritten(standin, name, next_id):
    pair, story = logs.pair_in(standin), released(name)
    asking.write_log(pair.log, story.format, story.rows)
    before = standin.history()
    assert logs.sql(pair.log, "PRAGMA user_version") == [(story.format,)], "a query must not write"

    assert standin.abg_json("send", "claude", "Hello")["id"] == next_id
    stored = logs.sql(pair.log, "SELECT * FROM events")
    old, new = stored[: len(story.rows)], stored[len(story.rows) :]
    assert old == [(*row, None)[:5] for row in story.rows] and new and None not in [row[4] for row in new]
    assert logs.sql(pair.log, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    assert [message["text"] for message in standin.history()[: len(before)]] == [message["text"] for message in before]
    assert integrity.verify(pair.log) == []


@pytest.mark.parametrize(
    ("mark", "trusted"), [(MARK_OF_RELEASE_2, False), (replay.code_mark(), True)], ids=["2", "own"]
)
def test_only_a_state_cache_of_this_code_is_trusted(tmp_path, mark, trusted):
    """The cache is well formed and wrong, so only its mark can tell."""
    path, story = str(tmp_path / "events.db"), released("2/mishaps")
    asking.write_log(path, story.format, story.rows)
    cache = replay.encode_snapshot(State(seq=len(story.rows)))
    logs.sql(
        path, f"INSERT INTO snapshots VALUES ({len(story.rows)}, 0, {mark}, {zlib.crc32(cache)}, x'{cache.hex()}')"
    )
    with Log(path) as log:
        queried = replay.replay(log)
    writer, opened, _ = opening.open_log(path)
    writer.db.close()
    assert [not state.checks for state in (queried, opened)] == [trusted, trusted]


def test_the_docs_list_every_event_type_and_limit():
    assert sorted(formats.documented()) == sorted(EVENT_TYPES), ADVICE
    page = formats.PAGE.with_name("reliability.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            assert f"| {f'{value >> 20} MiB' if name.endswith('BYTES') else f'{value:,}'} " in page, name
