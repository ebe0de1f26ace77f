import contextlib

import pytest

from tests.harness import Sandbox
from tests.harness.project import make_repository
from tests.ssh.server import Server


@pytest.fixture
def server(sandbox, system_tools):
    """`sandbox` is the laptop, which has a project and no agent. `server.box` has both stand-ins."""
    make_repository(sandbox)
    with contextlib.closing(Sandbox(system_tools)) as box:
        box.use_standin_codex()
        box.use_standin_claude()
        with contextlib.closing(Server(sandbox, box)) as server:
            yield server
