"""An approval goes to every subscriber, and the first answer wins."""

import pytest

from bridge.standins.script import Shell

APPROVAL = "item/commandExecution/requestApproval"


@pytest.fixture
def ran(codex):
    codex.script.on("risky", Shell("touch ran", ask_approval=True), "Over.")
    return (codex.sandbox.project / "ran").exists


def test_all_are_asked_and_one_answers(tui, thread, bridge, ran):
    turn = bridge.start_turn(thread, "risky")
    request = tui.wait_frame(APPROVAL, threadId=thread, turnId=turn)
    assert bridge.wait_frame(APPROVAL)["id"] == request["id"] == 0
    assert "touch ran" in request["params"]["command"]
    tui.answer(request, "accept")
    bridge.wait("serverRequest/resolved", threadId=thread, requestId=0)
    bridge.answer(request, "decline")
    assert bridge.wait_turn(turn)["status"] == "completed"
    assert ran()


@pytest.mark.parametrize(
    ("response", "ending"),
    [
        ({"result": {"decision": "decline"}}, "completed"),
        ({"result": {"decision": "cancel"}}, "interrupted"),
        ({"error": {"code": -32601, "message": "Method not found"}}, "completed"),
    ],
    ids=["decline", "cancel", "error"],
)
def test_any_other_answer_rejects_the_command(tui, thread, ran, response, ending):
    turn = tui.start_turn(thread, "risky")
    tui.send({"id": tui.wait_frame(APPROVAL)["id"], **response})
    assert tui.wait_turn(turn)["status"] == ending
    assert not ran()


def test_an_open_request_is_replayed_to_whoever_resumes(codex, tui, thread, ran):
    turn = tui.start_turn(thread, "risky")
    request = tui.wait_frame(APPROVAL)
    tui.close()
    late = codex.connect()
    assert late.resume(thread)["status"] == {"type": "active", "activeFlags": ["waitingOnApproval"]}
    assert late.wait_frame(APPROVAL)["id"] == request["id"]
    late.answer(request, "accept")
    late.wait_turn(turn)
    assert ran()


def test_unattended_settings_ask_nobody_and_outlive_the_server(codex, tui, thread, bridge, ran):
    open_sandbox = {"type": "dangerFullAccess"}
    bridge.call("thread/settings/update", threadId=thread, approvalPolicy="never", sandboxPolicy=open_sandbox)
    tui.wait("thread/settings/updated", threadSettings={"approvalPolicy": "never"})
    assert tui.run_turn(thread, "risky")["status"] == "completed"
    assert not tui.seen(APPROVAL)
    assert not ran(), "a command that asks for more rights is refused when nobody may be asked"

    codex.crash_and_restart()
    client = codex.connect()
    resumed = client.call("thread/resume", threadId=thread, excludeTurns=True)
    started = client.call("thread/start", approvalPolicy="never", sandbox="danger-full-access")
    for result in (resumed, started):
        assert (result["approvalPolicy"], result["sandbox"]) == ("never", open_sandbox)
