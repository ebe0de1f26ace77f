"""Running one of the person's checks, inside Codex's sandbox or outside it."""

import shutil
import sys
import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

import anyio
import msgspec
from anyio.abc import Process

from bridge.worktree import supervisor

# Printed inside the sandbox before the check starts. Without it, the fault is the sandbox's.
_MARK = "[agentbridge: the sandbox is up]"
# The supervisor needs two graces to end a check. This is for a supervisor that is itself stuck.
_KEEPER_SECONDS = 2 * supervisor.GRACE_SECONDS + 10

Outcome = Literal["passed", "failed", "timeout", "unavailable"]


class CheckResult(NamedTuple):
    outcome: Outcome
    exit_code: int | None
    output: str
    seconds: float


class _Report(msgspec.Struct):
    output: str
    started: bool = True
    timed_out: bool = False
    status: int | None = None


async def run_check(
    command: str,
    dir: str,
    *,
    timeout_seconds: float,
    sandboxed: bool,
    environ: Mapping[str, str],
) -> CheckResult:
    """Run a shell line in `dir`, with `environ` as its environment and the place to find `codex`.

    Cancellation ends the check and all that it started, as does the death of this process.
    """
    began = time.monotonic()
    argv, mark = ["/bin/sh", "-c", command], ""
    if sandboxed:
        codex = shutil.which("codex", path=environ.get("PATH", ""))
        if not codex:
            return CheckResult("unavailable", None, _no_sandbox("`codex` is not on PATH."), 0)
        argv, mark = _in_sandbox(codex, argv), _MARK
    try:
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                [sys.executable, "-I", "-S", supervisor.__file__, str(timeout_seconds), mark, *argv],
                stderr=None,
                cwd=dir,
                env=environ,
                start_new_session=True,
            )
    except (OSError, ValueError) as error:
        return CheckResult("unavailable", None, f"The check could not be started: {error}", 0)
    try:
        report = await _read_report(process, timeout_seconds)
    finally:
        await _stop(process)
    return CheckResult(*_judge(report, timeout_seconds, sandboxed), time.monotonic() - began)


def _in_sandbox(codex: str, argv: list[str]) -> list[str]:
    # The built-in profile, not `sandbox_mode`, which a project's own .codex/config.toml can widen.
    announce = ["/bin/sh", "-c", 'printf %s "$0" && exec "$@"', _MARK]
    return [codex, "sandbox", "--permission-profile", ":workspace", "--", *announce, *argv]


async def _read_report(process: Process, timeout_seconds: float) -> _Report:
    assert process.stdout
    with anyio.move_on_after(timeout_seconds + _KEEPER_SECONDS):
        data = b"".join([chunk async for chunk in process.stdout])
        try:
            return msgspec.json.decode(data, type=_Report)
        except msgspec.DecodeError:
            return _Report("The check was killed, and its output is lost.")
    return _Report("", timed_out=True)


async def _stop(process: Process) -> None:
    assert process.stdin
    with anyio.CancelScope(shield=True):
        await process.stdin.aclose()
        with anyio.move_on_after(_KEEPER_SECONDS):
            await process.wait()
        if process.returncode is None:
            process.kill()
        if process.returncode != 0:
            await anyio.to_thread.run_sync(supervisor.end_session, process.pid)
        await process.aclose()


def _judge(report: _Report, timeout_seconds: float, sandboxed: bool) -> tuple[Outcome, int | None, str]:
    if report.timed_out:
        note = f"[The check was stopped after {timeout_seconds:g} seconds.]"
        return "timeout", None, f"{report.output.rstrip()}\n{note}".lstrip("\n")
    if not report.started:
        cause = report.output.strip() or f"`codex sandbox` exited with status {report.status}."
        explained = _no_sandbox(cause) if sandboxed else f"The check could not be started: {cause}"
        return "unavailable", None, explained
    # A death by signal is numbered as a shell, and the sandbox, number it.
    code = 128 - report.status if report.status and report.status < 0 else report.status
    return "passed" if code == 0 else "failed", code, report.output


def _no_sandbox(cause: str) -> str:
    return (
        f"Codex's sandbox cannot work here, so the check did not run:\n{cause}\n"
        "Fix that, or pass --unsandboxed to run the agents' code with all your own rights."
    )
