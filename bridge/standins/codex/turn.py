"""One running turn: plays the script's steps as the notifications that Codex would send."""

import asyncio
import time
import uuid
from collections.abc import Callable
from typing import Any

from bridge.standins.codex.config import Config
from bridge.standins.codex.hub import ClientHub, now_ms
from bridge.standins.codex.threads import Thread, of_type, turn_view
from bridge.standins.mcp_client import Json, McpError
from bridge.standins.script import (
    GATE_POLL_S,
    Burst,
    CallTool,
    Fail,
    Limit,
    RateLimits,
    Say,
    Shell,
    SpawnAgent,
    Step,
    ToolStep,
    Usage,
    Wait,
    Window,
    WriteFile,
    echo,
)

CONTEXT_WINDOW = 258_400  # What Codex assumes for a model that it does not know.
ACTIVE: Json = {"type": "active", "activeFlags": []}
ERROR_INFO: Json = {
    "overloaded": "serverOverloaded",
    "server": "internalServerError",
    "unauthorized": {"httpConnectionFailed": {"httpStatusCode": 401}},
    "throttled": {"responseTooManyFailedAttempts": {"httpStatusCode": 429}},
    "context": "contextWindowExceeded",
    "quota": "usageLimitExceeded",
}


class TurnFailed(Exception):
    def __init__(self, message: str, info: object) -> None:
        self.error = {"message": message, "codexErrorInfo": info, "additionalDetails": None}


class Turn:
    def __init__(
        self,
        thread: Thread,
        hub: ClientHub,
        config: Config,
        tasks: asyncio.TaskGroup,
        spawn_agent: Callable[[Thread, str], str],
    ) -> None:
        self.id = str(uuid.uuid4())
        self.inputs: list[Json] = []  # Accepted, but in no history until the turn takes them.
        self._thread, self._hub, self._config, self._tasks = thread, hub, config, tasks
        self._spawn_agent = spawn_agent
        self._ids = {"threadId": thread.id, "turnId": self.id}
        self._usage, self._limits = Usage(), RateLimits()
        thread.materialize()
        times = {"startedAt": int(time.time()), "completedAt": None}
        thread.record(turn={"id": self.id, "status": "inProgress", "error": None, **times})
        self.task = tasks.create_task(self._run())

    def view(self) -> Json:
        return turn_view(self._thread.turns[self.id], "notLoaded")

    async def _run(self) -> None:
        self._hub.set_status(self._thread, ACTIVE)
        self._tell("turn/started", threadId=self._thread.id, turn=self.view())
        try:
            while self.inputs:
                await self._play(self._take_inputs())
        except asyncio.CancelledError:
            self._end("interrupted")
        except TurnFailed as failure:
            self._end("failed", failure.error)
        else:
            self._end("completed")

    def _take_inputs(self) -> list[Step]:
        inputs, self.inputs = self.inputs, []
        for params in inputs:
            content = [part | {"text_elements": []} for part in params["input"]]
            text = "\n".join(part.get("text", "") for part in content)
            self._finish(self._start("userMessage", clientId=params.get("clientUserMessageId"), content=content))
            self._config.script.record_input(text)
        try:
            steps = self._config.script.steps_for(text)
        except ValueError as error:
            raise TurnFailed(f"{self._config.script.path} is not a valid script: {error}", "other") from error
        return echo(text) if steps is None else steps

    async def _play(self, steps: list[Step]) -> None:
        for step in steps:
            match step:
                case Say():
                    self._say(step)
                case Burst():
                    for message in step.messages():
                        self._say(message)
                        await asyncio.sleep(0)  # Requests are served during a burst.
                case Usage():
                    self._usage = step
                case RateLimits():
                    self._limits = step
                case WriteFile():
                    step.write(self._thread.facts["cwd"])
                case Wait():
                    if not await self._think(step):
                        return self._report()
                case Limit(resets_at):
                    self._limits = RateLimits(Window(100, resets_at)) if resets_at else self._limits
                    self._report()
                    raise TurnFailed("You've hit your usage limit (stand-in).", "usageLimitExceeded")
                case Fail("quota"):
                    raise TurnFailed("Quota exceeded (stand-in).", ERROR_INFO["quota"])
                case Fail(kind):
                    raise TurnFailed(f"Scripted failure (stand-in): {kind}.", ERROR_INFO[kind])
                case _:
                    try:
                        await self._use_tool(step)
                    finally:
                        self._end_response()
                    if self.inputs:
                        return None
        return self._end_response()

    async def _think(self, gate: Wait) -> bool:
        """False if a steer came first."""
        gate.arrive()
        while not self.inputs and not gate.is_open():
            await asyncio.sleep(GATE_POLL_S)
        return not self.inputs

    def _say(self, step: Say) -> None:
        item = self._start("agentMessage", text="", phase=step.phase)
        self._tell("item/agentMessage/delta", **self._ids, itemId=item["id"], delta=step.text)
        self._finish(item, text=step.text)

    async def _use_tool(self, step: ToolStep) -> None:
        match step:
            case SpawnAgent(message):
                item = self._start("collabAgentToolCall", tool="spawnAgent", status="inProgress", prompt=message)
                self._finish(item, status="completed", receiverThreadIds=[self._spawn_agent(self._thread, message)])
            case CallTool():
                await self._call_tool(step)
            case Shell(command, ask_approval):
                if ask_approval and self._thread.settings["approvalPolicy"] == "never":
                    return  # Codex refuses the request, and asks nobody.
                cwd = self._thread.facts["cwd"]
                item = self._start("commandExecution", command=command, cwd=cwd, status="inProgress")
                if not ask_approval or await self._approved(item):
                    await asyncio.shield(self._tasks.create_task(self._execute(item)))  # Outlives an interrupt.

    async def _approved(self, item: Json) -> bool:
        self._hub.set_status(self._thread, {"type": "active", "activeFlags": ["waitingOnApproval"]})
        params = self._ids | {"itemId": item["id"], "command": item["command"], "cwd": item["cwd"]}
        params |= {"reason": "May I?"}
        choices = {"availableDecisions": ["accept", "cancel"]}
        response = await self._hub.ask(self._thread, "item/commandExecution/requestApproval", params | choices)
        self._hub.set_status(self._thread, ACTIVE)
        decision = (response.get("result") or {}).get("decision")
        if decision in ("accept", "acceptForSession"):
            return True
        self._finish(item, status="declined" if decision else "failed")
        if decision == "cancel":
            raise asyncio.CancelledError
        return False

    async def _execute(self, item: Json) -> None:
        pipes = asyncio.subprocess
        process = await asyncio.create_subprocess_shell(
            item["command"], cwd=item["cwd"], stdin=pipes.DEVNULL, stdout=pipes.PIPE, stderr=pipes.STDOUT
        )
        output = (await process.communicate())[0].decode(errors="replace")
        status = "failed" if process.returncode else "completed"
        self._finish(item, status=status, aggregatedOutput=output or None, exitCode=process.returncode)

    async def _call_tool(self, step: CallTool) -> None:
        call = {"server": step.server, "tool": step.tool, "arguments": step.arguments}
        item = self._start("mcpToolCall", **call, status="inProgress", result=None, error=None)
        turn = {"turn_id": self.id, "thread_source": self._thread.facts["threadSource"]}
        meta = {"threadId": self._thread.id, "x-codex-turn-metadata": turn}
        params = {"name": step.tool, "arguments": step.arguments, "_meta": meta}
        try:
            result = await asyncio.to_thread(self._config.call_tool, step.server, params, self._thread.facts["cwd"])
        except (McpError, OSError, KeyError) as error:
            self._finish(item, status="failed", error={"message": f"tool call failed: {error!r}"})
        else:
            self._finish(item, status="failed" if result.get("isError") else "completed", result=result)

    def _start(self, kind: str, **fields: Any) -> Json:
        item = {
            "type": kind,
            "id": str(uuid.uuid4()),
            **fields,
            "startedAtMs": now_ms(),
            "completedAtMs": None,
        }
        self._tell("item/started", **self._ids, item=item)
        return item

    def _finish(self, item: Json, **fields: Any) -> None:
        item = item | fields | {"completedAtMs": now_ms()}
        self._thread.record(turnId=self.id, item=item)
        self._tell("item/completed", **self._ids, item=item)

    def _end_response(self) -> None:
        usage, self._usage = self._usage, Usage()
        last = {
            "totalTokens": usage.input + usage.output,
            "inputTokens": usage.input,
            "cachedInputTokens": usage.cached,
            "outputTokens": usage.output,
            "reasoningOutputTokens": usage.reasoning,
        }
        before = self._thread.usage["tokenUsage"]["total"] if self._thread.usage else {}
        total = {name: before.get(name, 0) + tokens for name, tokens in last.items()}
        counts = {"total": total, "last": last, "modelContextWindow": CONTEXT_WINDOW}
        self._thread.record(usage=self._ids | {"tokenUsage": counts}, payload=_token_count(total, last))
        self._report()

    def _report(self) -> None:
        """After a response that used nothing, this repeats the previous usage, as Codex does."""
        if self._thread.usage:
            self._tell("thread/tokenUsage/updated", **self._thread.usage | self._ids)
        limits, self._limits = self._limits, RateLimits()
        windows = {"primary": _window(limits.primary), "secondary": _window(limits.secondary)}
        unknown = dict.fromkeys(("credits", "planType", "rateLimitReachedType"))
        self._tell("account/rateLimits/updated", rateLimits={"limitId": "codex", **windows, **unknown})

    def _end(self, status: str, error: Json | None = None) -> None:
        self._thread.record(turn={"id": self.id, "status": status, "error": error, "completedAt": int(time.time())})
        self._hub.set_status(self._thread, {"type": "systemError" if error else "idle"})
        if error:
            self._tell("error", **self._ids, willRetry=False, error=error)
        turn = self.view()
        if status == "completed" and (said := of_type(self._thread.turns[self.id]["items"], "agentMessage")):
            turn |= {"items": said[-1:], "itemsView": "summary"}
        self._tell("turn/completed", threadId=self._thread.id, turn=turn)

    def _tell(self, method: str, **params: Any) -> None:
        self._hub.tell(self._thread, method, params)


def _token_count(total: Json, last: Json) -> Json:
    """As a rollout of Codex's has it."""
    names = {"inputTokens": "input_tokens", "cachedInputTokens": "cached_input_tokens", "outputTokens": "output_tokens"}
    total, last = ({saved: counts[name] for name, saved in names.items()} for counts in (total, last))
    return {"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": last}}


def _window(window: Window | None) -> Json | None:
    if window is None:
        return None
    return {
        "usedPercent": window.used_percent,
        "windowDurationMins": window.minutes,
        "resetsAt": window.resets_at,
    }
