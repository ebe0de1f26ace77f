"""`abg task open`: a terminal in a task's worktree, or in one of its sessions."""

import os
import time
from typing import Annotated

import typer

from bridge.admin import lifecycle
from bridge.agents.codex import launch as codex_launch
from bridge.core import sessions
from bridge.core.state import Agent, State, title
from bridge.core.tasks.orders import open_task
from bridge.core.tasks.state import Task
from bridge.runtime.replay import state_of
from bridge.sandbox import environments
from bridge.sandbox.site import Site
from bridge.system import environment, roster
from bridge.views.inbox import live_pid
from bridge.worktree.trees import Trees
from cli.arguments import selection
from cli.commands.task.controls import Id
from cli.launch import launchers
from cli.terminal import output
from protocol.errors import Refused
from store.pairs import Pair
from store.reader import FOLLOW_SECONDS

# A session's server is up within seconds of being wanted.
START_SECONDS = 30


def open_(
    task_id: Id,
    reviewer: Annotated[bool, typer.Option("--reviewer", help="Open its reviewer's session.")] = False,
    shell: Annotated[bool, typer.Option("--shell", help="Open only a shell, in its worktree.")] = False,
) -> int:
    """Step into a task's worktree, and into its builder's conversation.

    Example: `abg task open t1`
    """
    pair = selection.existing_pair()
    state, trees = state_of(pair), Trees(pair)
    if task_id not in state.tasks and trees.exists(task_id):
        return open_shell(pair, task_id, "")
    task = open_task(state, task_id)
    if task.machine:
        raise Refused(
            "on_worker", f"Task {task.id} is on the worker {task.machine}: `abg task show {task.id}` tells of it."
        )
    if not task.has_begun:
        raise Refused("wrong_step", f"Task {task.id} has not begun: `{pair.command(f'run {task.id}')}` starts it.")
    if not task.has_sessions:
        resume = pair.command(f"resume {task.crew.reviewers[0] if reviewer else task.crew.builder}")
        raise Refused("in_place", f"Task {task.id} is built in your directory, by the pair's own agents: `{resume}`.")
    if task.in_worktree and not trees.exists(task.id):
        again = pair.command(f"run {task.id}")
        raise Refused("tree_gone", f"The worktree of task {task.id} was deleted: `{again}` makes it again.")
    agent = None if shell else session_of(state, task, reviewer)
    if agent is None or agent.profile.kind == "acp":
        why = f"{title(agent.member)} has no terminal to open. " if agent else "It has no such session yet. "
        return open_shell(pair, task.id if task.in_worktree else "", "" if shell else why)
    if not (os.isatty(0) and os.isatty(1)):
        raise Refused(
            "no_terminal", f"A session opens only in a terminal. The files are in {task.place.cwd or pair.cwd}."
        )
    lifecycle.start(pair, keeps_tools=True)
    return launchers.claude_session(pair, agent) if agent.profile.kind == "claude" else open_codex(pair, agent)


def session_of(state: State, task: Task, reviewer: bool) -> Agent | None:
    """The builder's, or that of whoever is at work where there is no builder yet."""
    wanted = [f"reviewer:{member}" for member in task.crew.reviewers] if reviewer else [f"builder:{task.crew.builder}"]
    names = [task.crew.sessions[key] for key in wanted if key in task.crew.sessions]
    name = task.actor if task.actor in names or not (names or reviewer) else next(iter(names), "")
    return state.agents.get(name)


def open_shell(pair: Pair, task: str, why: str) -> int:
    trees = Trees(pair)
    os.chdir(directory := trees.dir(task) if task else pair.cwd)
    output.note(f"{why}This is a shell in {directory}. `exit` leaves it.")
    changes = environments.variables(Site(pair, directory, trees.temp(task)), os.environ) if task else {}
    variables = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
    return launchers.become([os.environ.get("SHELL") or "/bin/sh"], variables | {"PWD": directory})


def open_codex(pair: Pair, agent: Agent) -> int:
    """A session that runs is joined. One that rests is ours alone, and the daemon waits until we have left."""
    name, deadline = agent.profile.name, time.monotonic() + START_SECONDS
    if not sessions.is_wanted(state_of(pair), name):
        roster.enrol(pair, "launcher", os.getpid())
        roster.enrol(pair, "tui", os.getpid(), name)
        output.warn(f"task {agent.profile.task} goes on only after you have left this session.")
    else:
        while not (agent.link.attached and live_pid(agent)):
            if time.monotonic() > deadline:
                raise Refused("codex_down", f"{title(name)} does not come up: see `{pair.command('logs')}`.")
            time.sleep(FOLLOW_SECONDS)
            agent = state_of(pair).agents.get(name, agent)
    os.chdir(directory := agent.profile.cwd or pair.cwd)
    return launchers.become(codex_launch.session_command(agent, directory), environment.for_codex(pair))
