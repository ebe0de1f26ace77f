"""The logs of every release mean today what they meant then."""

import json

import pytest

from tests.releases import asking, folds, pins
from tests.store.formats import FIXTURES

STORIES = pins.stories(*pins.RELEASES)
TYPES = {kind for story in STORIES for _, _, kind, _ in story.rows}
ADVICE = "If the release's answer was wrong, add `NAME@SEQ PATH` (`*` matches anything) to its corrections.json."


@pytest.fixture(scope="module")
def asker(tmp_path_factory):
    with asking.running_pair(tmp_path_factory.mktemp("pins")) as asker:
        yield asker


def faults(asker, story, seq):
    for question, pinned in story.points[seq].items():
        for path, found in pins.broken(pinned, asker.ask(story, seq, question)).items():
            yield f"{story.name}@{seq} {path}: was {pinned[path]!r}, is {found!r}"


@pytest.mark.parametrize("story", STORIES, ids=repr)
def test_a_released_log_gives_its_pinned_answers(asker, story):
    found = [fault for seq in story.points for fault in faults(asker, story, seq)]
    assert not found, "\n".join([*found[:30], f"{len(found)} pins are broken. {ADVICE}"])


@pytest.mark.parametrize("story", STORIES, ids=repr)
def test_events_prints_every_stored_field(asker, story):
    asker.ask(story, len(story.rows), "status")
    printed = [json.loads(line) for line in asking.run("events")[1].splitlines()]
    for (seq, at, _, body), event in zip(story.rows, printed, strict=True):
        assert not pins.broken(pins.facts("", {"seq": seq, "at": at, **json.loads(body)}), pins.facts("", event))


def test_disabling_any_one_fold_breaks_a_pin(asker):
    def is_noticed(name):
        for story, seq in folds.points_after(name, STORIES, lambda story: story.points):
            with folds.disabled(name):
                found = set(faults(asker, story, seq))
            if found and found != set(faults(asker, story, seq)):
                return True
        return False

    # A run of format 1 was a process, so its events have no bearing on the state.
    names = sorted(TYPES & folds.folded_types().keys() - {"run.started", "run.ended"})
    assert names
    assert [name for name in names if not is_noticed(name)] == []


def test_the_logs_have_every_event_type_of_format_1():
    assert set(json.loads((FIXTURES / "format-1.shapes.json").read_text())) <= TYPES
