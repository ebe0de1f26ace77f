"""The files that make systemd or launchd run the watchdog, or a worker."""

import plistlib

from bridge.system import environment

# With the watchdog's two quiet minutes, an owed resume is at most a few minutes late.
INTERVAL_SECONDS = 120
SYSTEMD_NAME, LAUNCHD_LABEL = "agentbridge-watchdog", "agentbridge.watchdog"
WORKER_NAME, WORKER_LABEL = "agentbridge-worker", "agentbridge.worker"
# A worker ends only over what a person must mend, such as a lost login.
WORKER_RETRY_SECONDS = 60


def quoted(word: str) -> str:
    """As systemd reads it: C escapes inside the quotes, and `%` for its own specifiers."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'


def command(*words: str) -> str:
    """Through env, since systemd refuses a program with a quote in its path."""
    return "/usr/bin/env " + " ".join(quoted(word).replace("$", "$$") for word in environment.abg_command(*words))


def service(base: str) -> str:
    return f"""\
[Unit]
Description=Restart AgentBridge pairs that died with work owed

[Service]
Type=oneshot
Environment={quoted(f"AGENTBRIDGE_STATE_DIR={base}")}
ExecStart={command("watchdog")}
# The daemons that it starts must outlive it.
KillMode=process
"""


def timer() -> str:
    return f"""\
[Unit]
Description=Run the AgentBridge watchdog

[Timer]
OnActiveSec=30
OnUnitInactiveSec={INTERVAL_SECONDS}

[Install]
WantedBy=timers.target
"""


def launchd(base: str) -> str:
    agent = {
        "Label": LAUNCHD_LABEL,
        "ProgramArguments": environment.abg_command("watchdog"),
        "EnvironmentVariables": {"AGENTBRIDGE_STATE_DIR": base},
        "RunAtLoad": True,
        "StartInterval": INTERVAL_SECONDS,
        "AbandonProcessGroup": True,
    }
    return plistlib.dumps(agent).decode()


def worker_service(variables: dict[str, str]) -> str:
    return f"""\
[Unit]
Description=Build tasks for an AgentBridge hub

[Service]
Environment={" ".join(quoted(f"{name}={value}") for name, value in sorted(variables.items()))}
ExecStart={command("worker", "join")}
Restart=on-failure
RestartSec={WORKER_RETRY_SECONDS}
# It stops its daemons itself, in good order.
KillMode=mixed

[Install]
WantedBy=default.target
"""


def worker_agent(variables: dict[str, str]) -> str:
    agent = {
        "Label": WORKER_LABEL,
        "ProgramArguments": environment.abg_command("worker", "join"),
        "EnvironmentVariables": variables,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": WORKER_RETRY_SECONDS,
    }
    return plistlib.dumps(agent).decode()
