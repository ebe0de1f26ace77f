"""Checks of the configuration, the state directory and the logs."""

import os
import shlex
import shutil
import stat

from bridge import config
from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, fail, ok, skip, warn
from bridge.runtime import integrity
from bridge.system import logs, moved_projects
from bridge.worktree import disk, left_overs
from bridge.worktree.trees import Trees
from store import trouble
from store.pairs import load_pair

MIB = 1024 * 1024
# Rotation keeps a text log far below this.
LARGE_TEXT_BYTES = 100 * MIB
# Years of ordinary use. Nothing breaks beyond it, but backups and checks grow slow.
LARGE_EVENTS_BYTES = 2048 * MIB
# Room for a few of the largest messages.
LOW_DISK_BYTES = 50 * MIB
# AgentBridge 0.1 handed these to its children. They mean nothing now.
OLD_VARIABLES = (
    "AGENTBRIDGE_PAIR_ID",
    "AGENTBRIDGE_PAIR_NAME",
    "AGENTBRIDGE_CONTROL_PORT",
    "AGENTBRIDGE_MANUAL",
    "CODEX_WS_PORT",
    "CODEX_PROXY_PORT",
)


def registration(facts: PairFacts) -> Diagnosis:
    pair = facts.pair
    if advice := list(moved_projects.advice(pair)):
        noticed, remedies = zip(*advice, strict=True)
        return warn("\n".join(noticed), " ".join(remedies))
    if load_pair(pair.dir):
        return ok(f"{pair.id} in {pair.cwd}")
    if os.path.isdir(pair.dir):
        return warn(f"{pair.path('pair.json')} cannot be read.", f"{facts.run('start')} That writes it again.")
    return skip(f"There is no pair {pair.name!r} in {pair.cwd} yet. `{pair.command('claude')}` makes one.")


def variables(facts: PairFacts) -> Diagnosis:
    if names := [name for name in OLD_VARIABLES if os.environ.get(name)]:
        return fail(f"Left over from AgentBridge 0.1: {', '.join(names)}.", f"Run `unset {' '.join(names)}`.")
    if names := [name for name in logs.DEFAULTS if logs.limit(name) is None]:
        return warn(f"{' and '.join(names)} must be a whole number above 0.", f"Run `unset {' '.join(names)}`.")
    return ok("No variables are left over from AgentBridge 0.1.")


def configuration(facts: PairFacts) -> Diagnosis:
    loaded = facts.config
    paths = [path for path in config.config_paths(facts.pair.cwd) if os.path.exists(path)]
    if problems := [*filter(None, [loaded.broken]), *loaded.warnings]:
        text = "\n".join(problems)
        fixes = [f"`$EDITOR {shlex.quote(path)}`" for path in paths if path in text]
        fixes += [f"`unset {name}`" for name in config.overrides_from(os.environ) if name in text]
        remedy = " and ".join(fixes) or f"`$EDITOR {shlex.join(paths)}`"
        return warn(text, f"Run {remedy}. A file is read again at once.")
    return ok(", ".join(paths) or "There is no file, so the defaults apply.")


def text_log(facts: PairFacts, name: str) -> Diagnosis:
    if not os.path.exists(path := facts.pair.path(name)):
        return skip(f"There is no {name} yet.")
    if (size := os.path.getsize(path)) > LARGE_TEXT_BYTES:
        return warn(f"{path} has {size / MIB:,.0f} MiB.", f"Run `: > {shlex.quote(path)}` to empty it.")
    return ok(path)


def state_directory(facts: PairFacts) -> Diagnosis:
    pair = facts.pair
    private = [path for path in (os.path.dirname(pair.dir), pair.dir, pair.socket_dir) if os.path.exists(path)]
    nearest = pair.dir
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    elsewhere = "or `export AGENTBRIDGE_STATE_DIR=DIR` to use another place"
    if foreign := [path for path in private if os.stat(path).st_uid != os.getuid()]:
        return fail(f"{foreign[0]} is another user's.", f"Run `sudo chown -R $USER {shlex.quote(foreign[0])}`.")
    for path in filter(os.path.exists, (nearest, pair.log)):
        if not os.access(path, os.R_OK | os.W_OK) or (path == nearest and not os.path.isdir(path)):
            return fail(f"{path} cannot be written to.", f"Run `chmod u+rwX {shlex.quote(path)}`, {elsewhere}.")
    if (free := shutil.disk_usage(nearest).free) < LOW_DISK_BYTES:
        return warn(f"The disk of {nearest} has {free / MIB:.0f} MiB free.", "Make room, as with `abg pairs prune`.")
    if exposed := [path for path in private if stat.S_IMODE(os.stat(path).st_mode) & 0o077]:
        return warn(f"Other users can look into {exposed[-1]}.", f"Run `chmod 700 {shlex.join(exposed)}`.")
    return ok(f"{pair.dir} is private and writable." if pair.exists else f"{nearest} is writable.")


def worktrees(facts: PairFacts) -> Diagnosis:
    trees = Trees(facts.pair)
    snapshots = f"Snapshots take {disk.spoken(disk.size(trees.store.dir))}."
    if found := left_overs.find(trees, facts.state):
        named = ", ".join(f"{left.name} ({disk.spoken(left.bytes)})" for left in found)
        hint = f"{facts.run('task prune')} It keeps their work under git refs."
        return warn(f"Left over in {trees.root}: {named}. {snapshots}", hint)
    return ok(f"None is left over. {snapshots}")


def event_log(facts: PairFacts) -> Diagnosis:
    pair = facts.pair
    if not os.path.exists(pair.log):
        return skip("There is none yet.")
    if problems := integrity.verify(pair.log):
        text = "\n".join(problems)
        return fail(text, facts.run("log salvage") if "salvage" in text else f"Then run `{pair.command('start')}`.")
    if fault := trouble.read(pair.log):
        return fail(fault.text, f"Then run `{pair.command('start')}`.")
    size = sum(os.path.getsize(path) for path in (pair.log, f"{pair.log}-wal") if os.path.exists(path))
    if size > LARGE_EVENTS_BYTES:
        hint = f"To start afresh, run `{pair.command('log backup FILE')}`, then `abg pairs rm {pair.id}`."
        return warn(f"It is whole, but has {size / MIB:,.0f} MiB.", hint)
    return ok(f"Whole: {facts.state.seq:,} events, {size / MIB:,.1f} MiB.")
