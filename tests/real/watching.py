"""Questions that the tests with real agents ask of a pair."""

from tests.harness import CLAUDE_READY, CODEX_READY


def open_claude(sandbox, *arguments, **options):
    tui = sandbox.terminal("abg", "claude", *arguments, **options)
    tui.wait_for(CLAUDE_READY)
    sandbox.wait_for(lambda: sandbox.status()["claude"]["attached"])
    return tui


def open_codex(sandbox, *arguments, **options):
    tui = sandbox.terminal("abg", "codex", *arguments, **options)
    tui.wait_for(CODEX_READY)
    return tui


def endings(sandbox, agent):
    return [event["status"] for event in sandbox.events(type="turn.ended", agent=agent)]


def wait_endings(sandbox, agent, *expected):
    __tracebackhide__ = True
    sandbox.wait_for(lambda: len(endings(sandbox, agent)) >= len(expected), f"{agent}'s turns to end {expected}")
    assert endings(sandbox, agent) == list(expected)


def receipt_of(sandbox, text):
    """How the message with this text was shown to have arrived."""
    __tracebackhide__ = True
    [message] = sandbox.wait_for(lambda: sandbox.history(text=text, state="delivered"), f"a receipt for {text!r}")
    return next(event["receipt"] for event in sandbox.events(type="message.delivered") if message["id"] in event["ids"])


def entries(sandbox):
    return [entry["kind"] for entry in sandbox.status()["attention"]]


def assert_tokens_match(sandbox, agent, model):
    """The log counts cached tokens as input. Codex's API does too, and Claude's does not."""
    __tracebackhide__ = True

    def logged():
        events = sandbox.events(type="turn.tokens", agent=agent)
        return tuple(sum(event[name] for event in events) for name in ("input", "cached", "output"))

    usage = model.usage()
    expected = usage.input + (usage.cached if agent.startswith("claude") else 0), usage.cached, usage.output
    assert all(expected)
    sandbox.wait_for(lambda: logged() == expected, f"{agent}'s logged tokens to be {expected}")
