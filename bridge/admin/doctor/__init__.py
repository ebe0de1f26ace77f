"""`abg doctor`: every check, in order. A check reads, and changes nothing."""

from collections.abc import Callable, Iterator

from bridge.admin.doctor import agents, delivery, files, forge, machine, quota, running, team, workers
from bridge.admin.doctor.findings import Finding, PairFacts, warn
from protocol.errors import Refused

Check = Callable[[PairFacts], Finding]

CHECKS: dict[str, Check] = {
    "pair registration": files.registration,
    "env": files.variables,
    "config.json": files.configuration,
    "budget target": quota.target,
    "daemon health": running.daemon_health,
    "daemon readiness": running.daemon_readiness,
    "codex app-server": running.app_server,
    "build drift": running.build_drift,
    "artifact alignment": agents.installations,
    "current thread": delivery.thread,
    "codex tui (this pair)": running.own_terminal,
    "codex tui (other pairs)": running.other_terminals,
    "daemon log": files.daemon_log,
    "codex wrapper log": files.codex_log,
    "claude binary": agents.claude_binary,
    "codex binary": agents.codex_binary,
    "logins": agents.logins,
    "claude account": agents.project_account,
    "claude policy": agents.policy,
    "claude hooks": agents.hooks,
    "claude inbound messages": agents.inbound,
    "old plugin": agents.old_plugin,
    "state directory": files.state_directory,
    "event log": files.event_log,
    "push route": delivery.push_route,
    "other agents": team.other_agents,
    "stuck messages": delivery.stuck_messages,
    "quota (claude)": quota.claude_sources,
    "quota (codex)": quota.codex_sources,
    "stray processes": running.strays,
    "worktrees": files.worktrees,
    "forge": forge.token,
    "check sandbox": machine.check_sandbox,
    "hub": workers.hub,
    "idle sleep": machine.idle_sleep,
    "desktop alerts": machine.desktop_alerts,
}


def examine(facts: PairFacts) -> Iterator[tuple[str, Finding]]:
    """A check that cannot be made says so, and the others go on."""
    for name, check in CHECKS.items():
        try:
            yield name, check(facts)
        except Refused:
            yield name, Finding("skip", "The event log cannot be read.")
        except OSError as error:
            yield name, warn(f"Cannot read {error.filename} ({error.strerror}).", "Fix its permissions with `chmod`.")
