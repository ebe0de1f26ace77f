"""The decisions of `--on` that need no server."""

import datetime
import time

import pytest

from bridge.fleet.ssh import LINE_BEGINS, bookmark
from bridge.fleet.ssh.branches import Branch
from bridge.fleet.ssh.console import Console
from bridge.fleet.ssh.messages import ERRORS, Data
from bridge.fleet.ssh.project import without_login
from cli.remote.request import Request


# A commit is written as its history: `ab` is a child of `a`.
@pytest.mark.parametrize(
    ("here", "there", "agreed", "way"),
    [
        (None, "ab", None, "home"),
        ("ab", "abc", "ab", "home"),
        ("ab", "xb", "ab", "home"),  # Rebased there.
        ("abc", "ab", "abc", "home"),  # A task was dropped there.
        ("abc", "abcd", "ab", "home"),  # The link was lost before `abc` was noted.
        (None, "abc", "ab", "home"),  # Deleted here, before the last task.
        ("abx", "ab", "ab", "out"),
        ("a", "ab", "ab", "out"),
        (None, "ab", "ab", "out"),
        ("ab", None, "ab", "out"),
        ("abcx", "abc", "ab", "out"),
        ("abx", "abc", "ab", "apart"),
        ("abx", "yb", "ab", "apart"),  # The reset was decided without the person's commit.
        ("x", "ab", None, "apart"),
    ],
)
def test_a_branch_follows_the_end_that_moved_it_and_no_unseen_commit_is_lost(here, there, agreed, way):
    assert Branch("night", here, there, agreed).way(lambda commit, tip: tip.startswith(commit)) == way


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://token@forge.example/me/shop.git", "https://forge.example/me/shop.git"),
        ("https://me:p/a@ss@forge.example:3000/me/shop?token=x", "https://forge.example:3000/me/shop"),
        ("ssh://git:password@forge.example:22/me/shop", "ssh://git@forge.example:22/me/shop"),
        ("git@forge.example:me/shop.git", "git@forge.example:me/shop.git"),
        ("me:password@forge.example:me/shop.git", ""),
        ("ext::sh -c 'login secret'", ""),
        ("/home/me/shop.git", ""),
    ],
)
def test_origin_crosses_without_a_login(url, sent):
    assert without_login(url) == sent


@pytest.mark.parametrize("ahead", [0, 3 * 3600 + 7, -40])
def test_a_deadline_and_the_times_that_are_shown_are_on_the_persons_clock(monkeypatch, ahead):
    try:
        monkeypatch.setenv("TZ", "Asia/Kolkata")
        time.tzset()
        request = Request(["run", "specs", "--until", "07:00"])
        monkeypatch.setenv("TZ", request.on_clock(ahead))
        time.tzset()
        (until,) = (word.partition("=")[2] for word in request.words if word.startswith("--until"))
        there = datetime.datetime.fromisoformat(until).timestamp()
        assert time.gmtime(there - ahead)[3:6] == (1, 30, 0) and time.localtime(there)[3:6] == (7, 0, 0)
    finally:
        monkeypatch.undo()
        time.tzset()


def test_a_line_of_the_story_is_shown_once_wherever_the_link_is_cut(capfd):
    lines = [b"first\n", b"second\n"]
    framed = [LINE_BEGINS + line + bookmark("log", seq) for seq, line in enumerate(lines, 1)]
    for cut in range(len(b"".join(framed)) + 1):
        seen = {"log": 0}
        before, after = Console(None, 0, None), Console(None, 0, None)
        for byte in b"".join(framed)[:cut]:
            before.show_story(Data(ERRORS, bytes([byte])), seen.__setitem__)
        after.show_story(Data(ERRORS, b"".join(framed[seen["log"] :])), seen.__setitem__)
        assert capfd.readouterr().err == "first\nsecond\n"
