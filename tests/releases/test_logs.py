"""The logs of every release mean today what they meant then."""

import copy
import json

import pytest

from bridge.core.state import State
from bridge.runtime import integrity, replay
from store.reader import Log
from tests.releases import asking, pins
from tests.store import formats

STORIES = pins.stories(*pins.RELEASES)
ADVICE = "If the release's answer was wrong, add `NAME@SEQ PATH` (`*` matches anything) to its corrections.json."


@pytest.fixture(scope="module")
def asker(tmp_path_factory):
    with asking.running_pair(tmp_path_factory.mktemp("pins")) as asker:
        yield asker


def faults(asker, story):
    for seq, questions in story.points.items():
        for question, pinned in questions.items():
            for path, found in pins.broken(pinned, asker.ask(story, seq, question)).items():
                yield f"{story.name}@{seq} {path}: was {pinned[path]!r}, is {found!r}"


@pytest.mark.parametrize("story", STORIES, ids=repr)
def test_a_released_log_gives_its_pinned_answers(asker, story):
    found = list(faults(asker, story))
    assert not found, "\n".join([*found[:30], f"{len(found)} pins are broken. {ADVICE}"])


@pytest.mark.parametrize("story", STORIES, ids=repr)
def test_a_released_log_is_whole_and_events_prints_every_stored_field(asker, story):
    asker.show(story, len(story.rows))
    assert integrity.verify(asker.pair.log) == []
    printed = [json.loads(line) for line in asking.run("events")[1].splitlines()]
    for (seq, at, *_), stored, event in zip(story.rows, story.events, printed, strict=True):
        assert not pins.broken(pins.facts({"seq": seq, "at": at, **stored}), pins.facts(event))


@pytest.mark.parametrize("story", STORIES, ids=repr)
def test_the_core_goes_on_from_wherever_a_release_stopped(asker, story):
    asker.show(story, len(story.rows))
    state = State()
    with Log(asker.pair.log) as log:
        for seq in story.commit_ends:
            cached = replay.encode_snapshot(replay.catch_up(state, log, seq))
            asking.go_on(replay.decode_snapshot(cached), state.at + 60)
    assert state.seq == len(story.rows)


@pytest.mark.parametrize("kind", ["message.delivered", "review.verdict", "quota.read", "attention.cleared"])
def test_the_pins_notice_events_that_have_lost_their_meaning(asker, kind):
    story = copy.copy(next(story for story in STORIES if kind in story.types))
    lost = ("log.lost", '{"type":"log.lost"}')
    story.rows = [[*row[:2], *lost] if row[2] == kind else row for row in story.rows]
    assert any(faults(asker, story))


@pytest.mark.parametrize("release", pins.RELEASES, ids=lambda release: release.name)
def test_the_logs_of_a_release_have_every_event_type_of_its_format(release):
    types = {kind for story in pins.stories(release) for kind in story.types}
    assert types == formats.load(release.name, "shapes").keys()
