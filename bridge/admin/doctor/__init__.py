"""`abg doctor`: every check, in order. A check reads, and changes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from bridge.admin.doctor import agents, delivery, files, forge, machine, quota, running, team, workers
from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, warn
from bridge.core.pair import CLAUDE, CODEX
from bridge.system import logs
from protocol.errors import Refused

CHECKS: dict[str, Callable[[PairFacts], Diagnosis]] = {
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
    "daemon log": partial(files.text_log, name=logs.DAEMON_LOG),
    "codex wrapper log": partial(files.text_log, name=logs.CODEX_LOG),
    "claude binary": partial(agents.binary, agent=CLAUDE),
    "codex binary": partial(agents.binary, agent=CODEX),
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
    "quota (claude)": partial(quota.sources, agent=CLAUDE),
    "quota (codex)": partial(quota.sources, agent=CODEX),
    "stray processes": running.strays,
    "worktrees": files.worktrees,
    "forge": forge.token,
    "check sandbox": machine.check_sandbox,
    "hub": workers.hub,
    "idle sleep": machine.idle_sleep,
    "desktop alerts": machine.desktop_alerts,
}


def examine(facts: PairFacts) -> Iterator[tuple[str, Diagnosis]]:
    """A check that cannot be made says so, and the others go on."""
    for name, check in CHECKS.items():
        try:
            yield name, check(facts)
        except Refused:
            yield name, Diagnosis("skip", "The event log cannot be read.")
        except OSError as error:
            yield name, warn(f"Cannot read {error.filename} ({error.strerror}).", "Fix its permissions with `chmod`.")
