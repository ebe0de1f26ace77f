"""What a daemon must end when its files are deleted, since no record is left by which `abg kill` could find it."""

import os
import signal

from bridge.core.state import State
from bridge.system import processes
from bridge.system.process_tree import ProcessTree


def end_orphans(pair_dir: str, state: State) -> None:
    """Our children, and the servers that we took over from an earlier daemon. A terminal is the person's, and stays."""
    children = [(pid, facts.birth) for pid, facts in processes.table().items() if facts.parent == os.getpid()]
    servers = [
        (agent.link.process.pid, agent.link.process.birth)
        for agent in state.agents.values()
        if agent.link.process and agent.link.socket
    ]
    # A server that left in good order would remove its socket, and by now that path may be a new server's.
    processes.signal_all(ProcessTree(pair_dir, [*children, *servers]).members(), signal.SIGKILL)
