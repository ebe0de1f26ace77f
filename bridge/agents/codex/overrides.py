"""Changing the permissions of the person's own thread for a while, and putting them back."""

from typing import Any

from bridge.agents.codex import config
from bridge.agents.codex.rpc import RpcError
from bridge.agents.codex.threads import Threads
from bridge.core.commands import Override, Restore
from protocol import codex, control
from protocol import codex_requests as requests

UNATTENDED = {"approvalPolicy": "never", "sandboxPolicy": {"type": "dangerFullAccess"}}
CAUTIOUS = {"approvalPolicy": "on-request", "sandboxPolicy": {"type": "readOnly"}}


async def override(threads: Threads, settings: dict[str, Any]) -> None:
    """Thread settings stick, so what they were is logged before they change."""
    port, thread = threads.port, threads.agent.conversation.thread
    if not thread:
        return
    opened = threads.subscribed.get(thread)
    own = {} if opened is None or is_overridden(opened) else settings_of(opened)
    await port.ask(Override(port.name, thread, own))
    await threads.rpc.call(update(thread, settings))


async def restore(threads: Threads) -> None:
    """A thread that never had settings of the person's gets those of a new one."""
    port = threads.port
    for thread, own in list(threads.agent.link.unattended_threads.items()):
        try:
            await threads.subscribe(thread)
            await threads.rpc.call(update(thread, own or await default_settings(threads)))
        except RpcError as error:
            text = f"Permission prompts may still be off in thread {thread} ({error}): check /permissions there."
            port.tell(control.Raise("failed", text, port.name, thread))
        await port.ask(Restore(port.name, thread))


async def keep_profile(threads: Threads, thread: str) -> None:
    """A joined terminal starts its threads with a bare sandbox mode, in place of the person's permission profile."""
    cwd, opened = threads.port.cwd, threads.subscribed.get(thread)
    if not opened or opened.active_permission_profile or opened.thread.forked_from_id:
        return
    if not config.text_setting(config.layers(cwd, cwd), "default_permissions"):
        return
    usual = await sample(threads)
    # Another mode than the profile's is one that the person asked for.
    if usual.active_permission_profile and mode_of(usual) == mode_of(opened):
        await threads.rpc.call(update(thread, settings_of(usual) | {"approvalPolicy": opened.approval_policy}))


async def sample(threads: Threads) -> codex.ThreadResult:
    """What a new thread gets is for Codex alone to work out."""
    started = await threads.rpc.call(requests.StartThread(threads.port.cwd, ephemeral=True))
    await threads.rpc.call(requests.Unsubscribe(started.thread.id))
    return started


async def default_settings(threads: Threads) -> dict[str, Any]:
    try:
        return settings_of(await sample(threads)) or CAUTIOUS
    except RpcError:
        return CAUTIOUS


def update(thread: str, settings: dict[str, Any]) -> requests.UpdateSettings:
    policy, profile = settings.get("sandboxPolicy"), settings.get("permissions")
    return requests.UpdateSettings(thread, settings["approvalPolicy"], policy, profile)


def mode_of(opened: codex.ThreadResult) -> object:
    return opened.sandbox.get("type") if isinstance(opened.sandbox, dict) else None


def is_overridden(opened: codex.ThreadResult) -> bool:
    if (profile := opened.active_permission_profile) and profile.id == config.PROFILE:
        return True
    return opened.approval_policy == "never" and mode_of(opened) == "dangerFullAccess"


def settings_of(opened: codex.ThreadResult) -> dict[str, Any]:
    """A profile's name where there is one: the policy that Codex derives from it leaves out its deny rules."""
    if not (opened.approval_policy and opened.sandbox):
        return {}
    if profile := opened.active_permission_profile:
        return {"approvalPolicy": opened.approval_policy, "permissions": profile.id}
    return {"approvalPolicy": opened.approval_policy, "sandboxPolicy": opened.sandbox}
