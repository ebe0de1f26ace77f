"""Checks of the processes: the daemon, the app-server, the terminals, and whatever runs for nobody."""

import os
import shlex
from collections.abc import Iterator

from bridge.admin import maintenance
from bridge.admin.binaries import Binary
from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, fail, ok, skip, warn
from bridge.core.pair import CODEX
from bridge.core.pending_work import work_owed
from bridge.system import client, processes, roster
from bridge.views.inbox import live_pid
from protocol import __version__
from protocol.errors import Refused
from store.pairs import Pair, all_pair_directories

DOWN = skip("It takes a running daemon to check this.")


def daemon_health(facts: PairFacts) -> Diagnosis:
    pair = facts.pair
    if hello := facts.hello:
        if hello["trouble"]:
            return fail(f"It runs (pid {hello['pid']}), but: {hello['trouble']}", facts.run("logs"))
        return ok(f"Running, pid {hello['pid']}.")
    if (pid := client.daemon_pid(pair)) is not None:
        text = f"It is alive (pid {pid}), but gave no answer in {client.PROBE_SECONDS} s."
        return fail(text, f"If it is not just starting, run `{pair.command('restart daemon --now')}`.")
    if pair.killed:
        return warn("It was stopped with `abg kill`.", facts.run("start"))
    state = facts.known_state
    owed = work_owed(state, state.at)
    if not (state.running or owed):
        return ok("It is not running, and no work is owed. It starts when it is needed.")
    text = "It died" if state.running else "It is not running"
    return warn(f"{text}, and {owed}." if owed else f"{text}.", facts.run("start"))


def daemon_readiness(facts: PairFacts) -> Diagnosis:
    if not facts.hello:
        return DOWN
    if (codex := facts.hello["codex"])["ready"]:
        return ok("It is connected to Codex.")
    if isinstance(facts.programs[CODEX], Refused):
        return warn("It has no Codex to connect to.", f"Install Codex, then run `{facts.pair.command('restart')}`.")
    hint = f"Read `{facts.pair.command('logs --codex')}`, then run `{facts.pair.command('restart --now')}`."
    return warn(codex["problem"] or "It is not connected to Codex yet.", hint)


def app_server(facts: PairFacts) -> Diagnosis:
    if not facts.hello:
        return DOWN
    if (pid := live_pid(facts.state.agents[CODEX])) is None:
        return warn("It is not running.", facts.run("restart"))
    if reason := facts.hello["codex"].get("restartDue"):
        hint = f"It restarts when its turn ends. To cut that short, run `{facts.pair.command('restart codex --now')}`."
        return warn(f"It runs (pid {pid}), but {reason}.", hint)
    serving = maintenance.release(facts.hello["codex"]["userAgent"] or "")
    version = ".".join(map(str, serving)) or "unknown"
    installed = facts.programs[CODEX]
    if serving and isinstance(installed, Binary) and maintenance.release(installed.version) != serving:
        return warn(f"It runs {version}, but {installed.version} is installed.", facts.run("restart"))
    return ok(f"Running, pid {pid}, version {version}.")


def build_drift(facts: PairFacts) -> Diagnosis:
    if not facts.hello:
        return DOWN
    theirs = facts.hello["version"]
    if (drift := maintenance.drift(facts.hello)) == 0:
        return ok(f"The daemon and this abg are both {__version__}.")
    text = f"The daemon ({theirs}) is from {'an older' if drift > 0 else 'a newer'} installation than this abg"
    if drift > 0:
        return fail(f"{text} ({__version__}).", f"{facts.run('start')} That upgrades it in place.")
    return fail(f"{text} ({__version__}).", f"Use the newer abg, or run `{facts.pair.command('restart daemon')}`.")


def own_terminal(facts: PairFacts) -> Diagnosis:
    if facts.terminals:
        return ok(f"Open, pid {facts.terminals[0]}.")
    return ok(f"None is open. Codex works without one, and `{facts.pair.command('codex')}` shows it.")


def other_terminals(facts: PairFacts) -> Diagnosis:
    """Another project's terminal is no fault. One in this project, with none of our own, is likely mistaken for it."""
    if not (others := set(facts.other_terminals.values())):
        return ok("None is open.")
    text = f"This pair's mail does not go to those of {', '.join(sorted(f'{one.id} ({one.cwd})' for one in others))}."
    here = facts.pair.cwd
    if not facts.terminals and any(os.path.commonpath([here, one.cwd]) in (here, one.cwd) for one in others):
        return warn(text, f"To watch this pair's Codex, run `{facts.pair.command('codex')}`.")
    return ok(text)


def strays(facts: PairFacts) -> Diagnosis:
    pairs = all_pair_directories(facts.pair.base)
    recorded, unknown = dict(left_behind(pairs)), dict(unrecorded(facts.pair.base, pairs))
    if not recorded and not unknown:
        return ok("None.")
    hints = [f"`{stop_command(pair)}`" for pair in dict.fromkeys(recorded.values())]
    hints += [f"`kill {' '.join(map(str, unknown))}`"] if unknown else []
    lines = [f"The {one.role} of {pair.id} (pid {one.pid}) was left behind." for one, pair in recorded.items()]
    lines += [f"{what} (pid {pid}) is on no pair's record." for pid, what in unknown.items()]
    return warn("\n".join(lines), f"Run {' and '.join(hints)}.")


def stop_command(pair: Pair) -> str:
    if not pair.cwd or pair.project_gone:
        return f"abg pairs rm {pair.id}"
    return f"cd {shlex.quote(pair.cwd)} && abg kill --pair={pair.name}"


def left_behind(pairs: list[Pair]) -> Iterator[tuple[roster.Member, Pair]]:
    """An app-server or a session with no daemon, or an agent with no launcher."""
    for pair in pairs:
        if roster.living(pair, "launcher"):
            continue
        yield from ((member, pair) for member in roster.living(pair, "tui", "headless"))
        if client.daemon_pid(pair) is None:
            yield from ((member, pair) for member in roster.living(pair, "server", "session"))


def unrecorded(base: str, pairs: list[Pair]) -> Iterator[tuple[int, str]]:
    """Daemons and app-servers of this state directory that no pair knows. We name these, and never signal them."""
    known = {member.pid for pair in pairs for member in roster.living(pair, "server", "session")}
    known |= {pid for pair in pairs if (pid := client.daemon_pid(pair))}
    for pid, words in processes.command_lines():
        if words[-2:-1] == ["daemon"] and os.path.basename(words[-3:][0]) == "agentbridge_entry.py":
            what = "A daemon"
        elif "app-server" in words and "--listen" in words:
            what = "An app-server"
        else:
            continue
        ours = processes.environment_of(pid).get("AGENTBRIDGE_STATE_DIR") == base
        if ours and not known & set(processes.lineage(pid)):
            yield pid, what
