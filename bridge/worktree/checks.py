"""Running one of the person's checks or set-up commands, in the sandbox or outside it."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import anyio
import msgspec
from anyio.abc import Process
from msgspec.structs import replace

from bridge.core.tasks.check_output import NO_ANSWER
from bridge.sandbox import confine, hints, passwords, policies, services
from bridge.sandbox.policy import Policy
from bridge.sandbox.site import Site
from bridge.system import environment
from bridge.worktree import disk, local_secrets, supervisor
from bridge.worktree.errors import disk_full, explained
from bridge.worktree.old_tests import Version
from bridge.worktree.scratch_copy import ScratchCopy
from bridge.worktree.trees import Trees, is_for_merges
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.events.files import COMMAND, CheckOutcome
from protocol.events.tasks import Check

# Printed inside the sandbox before the check starts. Without it, the fault is the sandbox's.
_MARK = "[agentbridge: the sandbox is up]"
# The supervisor needs two graces to end a check. This is for a supervisor that is itself stuck.
_SUPERVISOR_SECONDS = 2 * supervisor.GRACE_SECONDS + 10
# Isolated, so that a project's modules cannot shadow ours.
_ROOT = os.path.dirname(environment.ENTRY)
_SUPERVISOR = ("-I", "-c", f"import sys; sys.path.insert(0, {_ROOT!r}); import {supervisor.__name__} as s; s.main()")
# A run that lost more time than this has been through a sleep of the machine.
SLEEP_SECONDS = 30
# Far more than a parallel build has at once, and few enough to leave the machine usable.
PROCESSES = 2048


class CheckResult(NamedTuple):
    """`hint` is set, and ends the output, if the failure looks like the sandbox's doing."""

    outcome: CheckOutcome
    exit_code: int | None
    output: str
    seconds: float
    hint: str = ""


class _Report(msgspec.Struct):
    output: str
    started: bool = True
    timed_out: bool = False
    status: int | None = None
    seconds: float | None = None


async def run(command: str, policy: Policy, *, timeout_seconds: float, environ: Mapping[str, str]) -> CheckResult:
    """Run a shell line. Cancellation ends it and all that it started, as does the death of this process."""
    began = time.time()
    result = await _run_once(command, policy, timeout_seconds, environ)
    if result.outcome != "passed" and time.time() - began - result.seconds > SLEEP_SECONDS:
        # The check's own timers and connections did not survive the sleep.
        return await _run_once(command, policy, timeout_seconds, environ)
    return result


def chosen(checks: Sequence[Check], label: str) -> list[Check]:
    """The one with this label. With none, all but the set-up, in a task's order."""
    if not label:
        return [check for lane in ("static", "behavior") for check in checks if check.lane == lane]
    if found := [check for check in checks if check.label == label]:
        return found
    labels = ", ".join(check.label for check in checks) or "none"
    raise Refused("unknown_check", f"There is no check {label!r}. The labels are: {labels}.")


async def run_for(
    trees: Trees,
    tree: str,
    check: Check,
    access: Access,
    *,
    reviewed: bool = True,
    instead: Mapping[str, Version] | None = None,
) -> CheckResult:
    """Run a check as a task does: in the worktree named `tree`, or with no name in the person's directory.

    A set-up has the open network only if the files there are committed or `reviewed`. Given files to have
    `instead` of the person's, if only none, it runs in a copy of their directory.
    """
    pair, environ = trees.pair, environment.joined(trees.pair, environment.of_tasks(), environment.CLAUDE_SESSION)
    if missing := [name for name in access.env if name not in environ]:
        lack = f"It needs {', '.join(missing)}, and the daemon was started again without that. No value is ever stored."
        return CheckResult("unavailable", None, f"{lack} Run `{pair.command('start')}` in a shell that has it.", 0)
    dir, temp = trees.dir(tree) if tree else pair.cwd, os.path.join(trees.checks_temp, os.urandom(4).hex())
    site = Site(pair, dir, temp, merge=is_for_merges(tree))
    access = replace(access, permissions="all") if check.unsandboxed else access
    copy = f"{temp}-copy"

    def make_policy() -> Policy:
        if instead is not None:
            return ScratchCopy(site, copy).make(instead, access, environ)
        if check.lane == "setup" and check.label == COMMAND:  # An agent's words name no host.
            return policies.for_setup(site, access, environ, command="", reviewed=False)
        if check.lane == "setup":
            return policies.for_setup(site, access, environ, command=check.command, reviewed=reviewed)
        if check.label == COMMAND:
            return local_secrets.hidden_from_readers(policies.for_command(site, access, environ))
        return policies.for_check(site, access, environ)

    try:
        try:
            with explained(dir):
                policy = await anyio.to_thread.run_sync(make_policy)
                mask = await anyio.to_thread.run_sync(lambda: trees.store.mask)
            command = check.command if check.label == COMMAND else passwords.restored(pair, check.command)
        except Refused as refusal:
            return CheckResult("unavailable", None, str(refusal), 0)
        if instead is not None:  # A command that names their directory would go back to their files.
            command = re.sub(rf"{re.escape(dir)}(?![\w.-])", lambda _: policy.dir, command)
        result = await run(command, policy, timeout_seconds=check.timeout_seconds, environ=environ)
        if result.outcome == "failed" and "no space left" in result.output.lower() and disk.is_full(dir):
            return result._replace(outcome="unavailable", output=str(disk_full(dir)))  # No fault of the work.
        if result.outcome != "passed" and access.services and "connect" in result.output.lower():
            result = await anyio.to_thread.run_sync(_naming_silent_services, result, access)
        return result._replace(output=mask.text(result.output), hint=mask.text(result.hint))
    finally:
        with anyio.CancelScope(shield=True), contextlib.suppress(OSError):
            await anyio.to_thread.run_sync(disk.delete, temp)
            if instead is not None:
                await anyio.to_thread.run_sync(disk.delete, copy)


def _naming_silent_services(result: CheckResult, access: Access) -> CheckResult:
    silent = ", ".join(services.silent(access.services))
    return result._replace(output=f"{result.output.rstrip()}\n[{NO_ANSWER} {silent}.]") if silent else result


async def _run_once(command: str, policy: Policy, timeout_seconds: float, environ: Mapping[str, str]) -> CheckResult:
    began = time.monotonic()
    argv, mark = ["/bin/sh", "-c", command], ""
    try:
        if policy.confined:
            announce = ["/bin/sh", "-c", 'printf %s "$0" && exec "$@"', _MARK]
            prefix = await anyio.to_thread.run_sync(confine.prefix, policy, environ)
            argv, mark = [*prefix, *announce, *argv], _MARK
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                [sys.executable, *_SUPERVISOR, str(timeout_seconds), str(PROCESSES), mark, *argv],
                stderr=None,
                cwd=policy.dir,
                env=policy.environment(environ),
                start_new_session=True,
            )
    except Refused as refusal:
        return CheckResult("unavailable", None, confine.cannot_work(str(refusal)), 0)
    except (OSError, ValueError) as error:
        return CheckResult("unavailable", None, f"The check could not be started: {error}", 0)
    try:
        report = await _read_report(process, timeout_seconds)
    finally:
        await _stop(process)
    outcome, code, output = _judge(report, timeout_seconds, policy.confined)
    hint = hints.hint(policy, command, output) if policy.confined and outcome in ("failed", "timeout") else ""
    seconds = time.monotonic() - began if report.seconds is None else report.seconds
    return CheckResult(outcome, code, f"{output.rstrip()}\n[{hint}]" if hint else output, seconds, hint)


async def _read_report(process: Process, timeout_seconds: float) -> _Report:
    assert process.stdout
    data, stopwatch = b"", supervisor.Stopwatch()
    with contextlib.suppress(anyio.EndOfStream):
        while stopwatch.read() < timeout_seconds + _SUPERVISOR_SECONDS:
            with anyio.move_on_after(supervisor.LONGEST_GAP_SECONDS):
                data += await process.stdout.receive()
        return _Report("", timed_out=True)
    try:
        return msgspec.json.decode(data, type=_Report)
    except msgspec.DecodeError:
        return _Report("The check was killed, and its output is lost.")


async def _stop(process: Process) -> None:
    assert process.stdin
    with anyio.CancelScope(shield=True):
        await process.stdin.aclose()
        with anyio.move_on_after(_SUPERVISOR_SECONDS):
            await process.wait()
        if process.returncode is None:
            process.kill()
        if process.returncode != 0:
            await anyio.to_thread.run_sync(supervisor.end_session, process.pid)
        await process.aclose()


def _judge(report: _Report, timeout_seconds: float, sandboxed: bool) -> tuple[CheckOutcome, int | None, str]:
    if report.timed_out:
        note = f"[The check was stopped after {timeout_seconds:g} seconds.]"
        return "timeout", None, f"{report.output.rstrip()}\n{note}".lstrip("\n")
    if not report.started:
        cause = report.output.strip() or f"It exited with status {report.status}."
        why = confine.cannot_work(cause) if sandboxed else f"The check could not be started: {cause}"
        return "unavailable", None, why
    # A death by signal is numbered as a shell, and the sandbox, number it.
    code = 128 - report.status if report.status and report.status < 0 else report.status
    return "passed" if code == 0 else "failed", code, report.output
