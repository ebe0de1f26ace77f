"""The files that make systemd or launchd run the watchdog."""

import plistlib

from bridge.system import environment

# With the watchdog's two quiet minutes, an owed resume is at most a few minutes late.
INTERVAL_SECONDS = 120
SYSTEMD_NAME, LAUNCHD_LABEL = "agentbridge-watchdog", "agentbridge.watchdog"


def quoted(word: str) -> str:
    """As systemd reads it: C escapes inside the quotes, and `%` for its own specifiers."""
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'


def service(base: str) -> str:
    # Through env, since systemd refuses a program with a quote in its path.
    command = " ".join(quoted(word).replace("$", "$$") for word in environment.abg_command("watchdog"))
    return f"""\
[Unit]
Description=Restart AgentBridge pairs that died with work owed

[Service]
Type=oneshot
Environment={quoted(f"AGENTBRIDGE_STATE_DIR={base}")}
ExecStart=/usr/bin/env {command}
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
