import contextlib
import os
import signal

import pytest

from bridge.standins import network
from tests.harness import Sandbox
from tests.harness.project import make_repository
from tests.harness.sandbox import link_system_tools

ON_THE_NETWORK = os.environ.get("ABG_TEST_NETWORK") == "1"
SOAKING = os.environ.get("ABG_TEST_SOAK") == "1"
# Left out of `make test-quick`, though they need no sandbox.
SLOW = (
    "tests/forge/test_contract.py",
    "tests/forge/test_gitea.py",
    "tests/forge/test_github.py",
    "tests/releases/",
    "tests/simulation/test_planted_bugs.py",
    "tests/simulation/test_races.py",
    "tests/store/test_changed_letters.py",
    "tests/worktree/",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "network: needs the package index; runs with ABG_TEST_NETWORK=1")
    config.addinivalue_line("markers", "soak: too long for `make test`; runs with ABG_TEST_SOAK=1")
    config.addinivalue_line("markers", "quick: part of `make test-quick`; given by `is_quick`, never by hand")
    # A background job may ignore these, and every program that a test starts would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    is_xdist_worker = hasattr(config, "workerinput")  # It inherits the controller's namespace.
    if not ON_THE_NETWORK and not is_xdist_worker:
        network.isolate()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_quick(item):
            item.add_marker("quick")


def is_quick(item):
    """Whatever starts a daemon or an agent needs a sandbox, and so the system's tools."""
    marked = any(item.get_closest_marker(name) for name in ("real", "network", "soak"))
    return not marked and "system_tools" not in item.fixturenames and not item.nodeid.startswith(SLOW)


def pytest_runtest_setup(item):
    if item.get_closest_marker("network") and not ON_THE_NETWORK:
        pytest.skip("needs the package index: set ABG_TEST_NETWORK=1")
    if item.get_closest_marker("soak") and not SOAKING:
        pytest.skip("part of `make soak`: set ABG_TEST_SOAK=1")


@pytest.fixture(scope="session")
def system_tools(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tools")
    link_system_tools(directory)
    return directory


@pytest.fixture
def sandbox(system_tools):
    """A scratch machine with no agent installed."""
    sandbox = Sandbox(system_tools)
    yield sandbox
    sandbox.close()


@pytest.fixture
def standin(sandbox):
    """A sandbox whose `codex` is the stand-in."""
    sandbox.use_standin_codex()
    return sandbox


@pytest.fixture
def team(standin):
    """A git repository with a spec, in which both agents are stand-ins."""
    standin.use_standin_claude()
    make_repository(standin)
    return standin


@pytest.fixture(scope="session")
def gitea():
    from tests.harness.gitea import Gitea

    with contextlib.closing(Gitea()) as server:
        server.start()
        yield server


@pytest.fixture
def forge(gitea):
    """A fresh repository on a real Gitea. See tests/harness/forges.py."""
    from tests.harness.gitea import GiteaRepository

    return GiteaRepository(gitea)


@pytest.fixture
def github(tmp_path_factory):
    """The same on a stand-in for GitHub Enterprise, whose replies are checked against GitHub's own description."""
    from tests.harness.github import GitHub

    with contextlib.closing(GitHub(tmp_path_factory.mktemp("github"))) as stand_in:
        yield stand_in


@pytest.fixture(params=["forge", "github"])
def any_forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["standin", pytest.param("real", marks=pytest.mark.real)])
def any_codex(request, sandbox):
    """A sandbox with the stand-in Codex, and again with the real one. `codex_script` drives both."""
    if request.param == "real":
        sandbox.use_real_codex()
    else:
        sandbox.use_standin_codex()
    return sandbox
