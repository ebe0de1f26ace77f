"""Runs agent-quota-guard's probe, if the person has one."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import anyio

from bridge.system.environment import home_dir
from protocol.quota import Reading, from_probe

TIMEOUT_SECONDS = 10  # it makes one HTTP request
MAX_OUTPUT_BYTES = 1 << 20  # a real answer is about a kilobyte


class Probed(NamedTuple):
    """Both are None when no probe is installed."""

    reading: Reading | None = None
    problem: str | None = None


class _Failure(Exception):
    """Its text completes a sentence about the probe."""


def probe_paths(environ: Mapping[str, str]) -> list[str]:
    if named := environ.get("AGENTBRIDGE_QUOTA_PROBE") or environ.get("BUDGET_PROBE"):
        return [named]
    folder = os.path.join(home_dir(environ), ".budget-guard", "bin")
    return [path for name in ("probe.mjs", "budget-probe") if os.path.exists(path := os.path.join(folder, name))]


async def read_probe(agent: str, environ: Mapping[str, str], timeout: float = TIMEOUT_SECONDS) -> Probed:
    """The first usable record of any probe, or what went wrong with each."""
    problems = []
    for path in probe_paths(environ):
        arguments = [agent, "probe"] if os.path.basename(path) == "probe.mjs" else ["--agent", agent]
        try:
            return Probed(_parse(await _run([path, *arguments], environ, timeout)))
        except _Failure as failure:
            problems.append(f"{path} {failure}")
    return Probed(problem="; ".join(problems) or None)


async def _run(command: list[str], environ: Mapping[str, str], timeout: float) -> bytes:
    try:
        process = await anyio.open_process(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environ, start_new_session=True
        )
    except OSError as error:
        raise _Failure(f"cannot be run ({error.strerror})") from None
    assert process.stdout is not None
    output = bytearray()
    try:
        with anyio.move_on_after(timeout) as deadline:
            async for chunk in process.stdout:
                output += chunk
                if len(output) > MAX_OUTPUT_BYTES:
                    raise _Failure("printed more than 1 MiB")
    finally:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group of zombies
            os.killpg(process.pid, signal.SIGKILL)
        with anyio.CancelScope(shield=True):
            await process.aclose()
    if deadline.cancelled_caught and not output:  # with output, a child may just have kept the pipe open
        raise _Failure(f"gave no answer in {timeout:g} s")
    return bytes(output)


def _parse(output: bytes) -> Reading:
    if not output.strip():
        raise _Failure("printed nothing")
    try:
        reading = from_probe(json.loads(output), time.time())
    except (ValueError, RecursionError):
        raise _Failure("printed something that is not JSON") from None
    if reading is None:
        raise _Failure("reported no quota figures")
    return reading
