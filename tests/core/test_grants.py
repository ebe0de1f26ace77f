"""What is granted unasked, and what `approve --always` covers."""

import pytest

from bridge.core.grants import Request, answer_unasked, grant_of
from protocol.events.agents import Access


def edit(*paths, text="a diff"):
    return Request(kind="edit", text=text, paths=paths)


def allowed(access, **fields):
    answer = answer_unasked(access, Request(text="", **fields))
    return answer and answer.allowed


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ({"kind": "our_tool"}, [True, True, True, True, True]),
        ({"kind": "question"}, [False, False, False, False, False]),
        ({"kind": "command"}, [None, False, False, False, True]),
        ({"kind": "command", "stays_in_sandbox": True}, [None, True, True, True, True]),
        ({"kind": "network"}, [None, False, False, True, True]),
    ],
)
def test_a_sessions_rights_answer_for_the_person(fields, answers):
    rights = [Access("ask"), Access("read-only"), Access("sandbox"), Access("sandbox", network=True), Access("all")]
    assert [allowed(access, **fields) for access in rights] == answers


@pytest.mark.parametrize(
    "path",
    [".git/hooks/pre-commit", ".mcp.json", "web/.claude/settings.json", "OpenCode.json", "../a.py", "/etc/hosts"],
)
def test_always_covers_no_settings_and_nothing_outside_but_for_the_very_same_edit(path):
    assert grant_of(edit("src/a.py")) == grant_of(edit("b.py", "c.py", text="another diff"))
    assert grant_of(edit("src/a.py")) != grant_of(edit("src/a.py", path))
    assert grant_of(edit(path)) == grant_of(edit(path)) != grant_of(edit(path, text="another diff"))


def test_an_edit_of_unknown_files_is_one_of_a_kind():
    assert grant_of(edit()) == ""
