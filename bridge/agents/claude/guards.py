"""The few tool calls that the bridge answers for itself, by a hook that needs no daemon."""

from typing import Any

from protocol.mcp import SERVER_NAME

OURS = f"mcp__{SERVER_NAME}__"
CONCLUSIONS = (f"{OURS}report_done", f"{OURS}give_verdict")
# The matcher of our PreToolUse hook. Every other call is spared the hook's time.
GUARDED = "|".join(("EnterWorktree", *CONCLUSIONS))
STAY = (
    "AgentBridge checks and reviews the files of the directory that this session began in, so work there. "
    "For a worktree, call `delegate_task` with `worktree`, or have the person start `abg claude` in one."
)
PARENT_CONCLUDES = "Only the main agent concludes a task. Give it your result, and it will make this call."


def answer(hook: dict[str, Any]) -> dict[str, Any]:
    """The hook's output, or nothing if the call is not the bridge's business."""
    event, tool = hook.get("hook_event_name"), str(hook.get("tool_name"))
    if event == "PermissionRequest" and tool.startswith(OURS):  # Plan mode, or a rule of the person's, asks for these.
        return {"hookSpecificOutput": {"hookEventName": event, "decision": {"behavior": "allow"}}}
    if event == "PreToolUse" and (reason := objection(tool, hook)):
        verdict = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event, **verdict}}
    return {}


def objection(tool: str, hook: dict[str, Any]) -> str:
    if tool in CONCLUSIONS and hook.get("agent_id"):
        return PARENT_CONCLUDES
    given = hook.get("tool_input")
    is_isolated = tool == "Agent" and isinstance(given, dict) and given.get("isolation")
    return STAY if tool == "EnterWorktree" or is_isolated else ""
