"""The person's controls act once, and the log says who sent them."""

import pytest
from msgspec.structs import replace

from bridge.system import client
from protocol import control
from protocol.errors import Refused
from tests.views.logs import pair_of


def test_a_repeat_gets_the_first_answer_and_does_nothing_even_after_a_crash(standin):
    standin.standin_claude().call("ask_person", question="Which colour?")
    standin.abg("task", "add", "Paint the shed.")

    def send(request):
        with client.Connection(pair_of(standin)) as connection:
            return connection.call(request)

    requests = [
        control.Answer("a1", "Green", key="one", by="dashboard"),
        control.NoteTask("t1", "Two coats.", key="two"),
        control.Pause(("codex",), key="three"),
        control.Continue("codex", key="four"),
        control.CancelTask("t1", key="five"),
    ]
    with pytest.raises(Refused, match="No question a9"):
        send(replace(requests[0], target="a9"))  # That does not use up its key.
    answers = [send(request) for request in requests]
    taken = standin.events(type="control.taken")
    standin.kill_daemon()
    standin.abg("start")
    assert [send(request) for request in requests] == answers and answers[0].startswith("m")
    with pytest.raises(Refused, match="another request"):
        send(replace(requests[0], text="Red"))

    assert standin.events(type="control.taken") == taken and standin.status()["attention"] == []
    assert [note["text"] for note in standin.abg_json("task", "show", "t1")["task"]["notes"]] == ["Two coats."]
    assert [(event["op"], event["by"]) for event in taken[:3]] == [
        ("addtasks", "cli"),
        ("answer", "dashboard"),
        ("notetask", "cli"),
    ]
    assert taken[1]["seq"] - taken[1]["caused"] == standin.events(type="attention.cleared")[0]["seq"]
    standin.abg("pause")
    assert standin.events(type="control.taken")[-1]["key"], "a command has a key without being given one"
