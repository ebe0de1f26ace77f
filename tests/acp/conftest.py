import pytest

from .guests import Guest

REAL = [pytest.param(kind, marks=pytest.mark.real) for kind in ("gemini", "opencode", "qwen")]


@pytest.fixture
def machine(sandbox):
    sandbox.use_standin_codex()
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.05"
    return sandbox


@pytest.fixture(params=["standin", *REAL])
def guest(request, machine):
    """The stand-in, and again each real agent that is installed."""
    return Guest(machine, request.param)
