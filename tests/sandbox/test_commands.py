"""A command that an agent gives `run_checks` is never a way around its own limits. The agents are stand-ins."""

import pytest

from bridge.core.grants import access_for_command
from protocol.events.agents import Access
from tests.harness.project import make_repository
from tests.real.lifelike import need_a_sandbox

TRIES = 'for place in . ~ "$TMPDIR"; do touch "$place/new" 2>/dev/null && printf yes, || printf no,; done'


@pytest.mark.parametrize(
    ("caller", "given"),
    [
        ("ask", Access("read-only")),
        ("read-only", Access("read-only")),
        ("sandbox", Access("sandbox", writable=("/data",))),
        ("all", Access("sandbox", writable=("/data",), network=True)),
    ],
)
def test_it_has_at_most_what_its_caller_may_do_unasked(caller, given):
    for task in ("ask", "sandbox", "all"):
        assert access_for_command(Access(caller), Access(task, writable=("/data",))) == given


@pytest.mark.parametrize(("flags", "writes"), [([], "no,no,yes,"), (["--permissions=all"], "yes,no,yes,")])
def test_it_is_sandboxed_even_where_the_checks_are_not(standin, flags, writes):
    need_a_sandbox(standin)
    make_repository(standin)
    standin.use_standin_claude()
    claude = standin.standin_claude()
    standin.abg("run", "spec.md", "--to", "claude", "--unsandboxed", "--detach", *flags)
    claude.wait_for_push("Build task t1")
    assert writes in claude.call("run_checks", command=TRIES).text
    assert "not both" in claude.call("run_checks", command="true", label="tests").text
