"""Real tools work in a worktree, on its code, and change nothing of the person's."""

import os
import platform
import shlex
import shutil
import sys

import pytest

from bridge.sandbox import seatbelt
from bridge.sandbox.policy import Policy
from bridge.worktree.trees import MERGE
from tests.harness import programs
from tests.sandbox.conftest import write
from tests.worktree.helpers import OURS, contents, sh

UV_SYSTEM = "macos-aarch64-none" if sys.platform == "darwin" else f"linux-{platform.machine()}-gnu"


def test_caches_last_between_tasks_and_those_of_the_merge_are_apart(project):
    project.output('mkdir -p "$UV_CACHE_DIR" && echo patched > "$UV_CACHE_DIR/a"')
    read = 'cat "$UV_CACHE_DIR/a" 2>/dev/null; :'
    assert project.output(read, tree="t2", lane="setup") == "patched\n"
    assert project.output(read, tree=MERGE) == ""


def test_the_persons_downloads_are_found_and_stay_as_they_are(project):
    write(
        project.home,
        {".cache/ms-playwright/chromium-1/chrome": "browser ", ".cache/torch/hub/checkpoints/a": "weights"},
    )
    before = contents(project.home)
    script = """
        set -e; cd "$PLAYWRIGHT_BROWSERS_PATH"; cat chromium-1/chrome "$XDG_CACHE_HOME"/torch/hub/checkpoints/a
        mkdir chromium-2 .links "$XDG_CACHE_HOME/some-tool"
        for path in chromium-1/chrome ~/.cache/new; do if touch $path 2>/dev/null; then exit 1; fi; done
    """
    assert project.output(script, lane="setup") == "browser weights"
    assert contents(project.home) == before
    shutil.rmtree(project.home / ".cache/ms-playwright/chromium-1")
    project.output('mkdir "$PLAYWRIGHT_BROWSERS_PATH/chromium-1"', lane="setup")


@pytest.fixture
def uv():
    """Found before `project` changes PATH."""
    return os.path.realpath(programs.require("uv"))


@pytest.mark.real
def test_uv_finds_a_python_that_it_installed_for_the_person(uv, project):
    version = platform.python_version()
    programs_dir = project.home / f".local/share/uv/python/cpython-{version}-{UV_SYSTEM}/bin"
    programs_dir.mkdir(parents=True)
    for name in ("python", "python3", f"python{version.rpartition('.')[0]}"):
        (programs_dir / name).symlink_to(os.path.realpath(sys.executable))
    (project.root / "bin/uv").symlink_to(uv)
    assert f"uv-python/cpython-{version}-" in project.output("uv python list --offline --only-installed")


def test_a_link_that_a_command_left_in_the_cache_leads_the_bridge_nowhere(project):
    project.output('ln -s ~/.config "$PLAYWRIGHT_BROWSERS_PATH"')
    write(project.home, {".cache/ms-playwright/chromium-1/chrome": ""})
    project.output("true")
    assert not os.listdir(project.home / ".config")


def test_a_member_of_a_workspace_writes_its_whole_worktree(project):
    project.commit({"packages/one/a": ""})
    project.trees = project.trees_of(project.dir / "packages/one")
    project.output("mkdir ../../.venv && touch ../../uv.lock && ! (echo > ../../.git) 2>/dev/null", lane="setup")


@pytest.mark.parametrize(
    "how", [{}, {"permissions": "all"}, {"tree": ""}], ids=["sandboxed", "unsandboxed", "in place"]
)
def test_a_setup_may_install_git_hooks_and_the_repository_stays_as_it_is(project, how):
    sh(project.dir, "git config remote.origin.url there")
    before = contents(project.dir, but=OURS), contents(project.home)
    script = """
        set -e; touch "$(git rev-parse --git-common-dir)/hooks/pre-commit"; git config --global a.b c
        git -C "$PWD" -c 'x.y=a b' config core.hooksPath .husky; git config core.hooksPath; git config remote.origin.url
        git log -1 --format=%an; git rev-parse --abbrev-ref HEAD >/dev/null
        git init -q "$TMPDIR/clone"; git -C "$TMPDIR/clone" config own.key 1; grep -c own "$TMPDIR/clone/.git/config"
    """
    assert project.output(script, lane="setup", **how).split() == [".husky", "there", "A", "1"]
    assert (contents(project.dir, but=OURS), contents(project.home)) == before


@pytest.mark.parametrize("how", [{}, {"permissions": "all"}], ids=["sandboxed", "unsandboxed"])
def test_an_editable_install_elsewhere_imports_the_worktree(project, monkeypatch, how):
    project.commit({"src/shop.py": "print('checkout')", "lib/till/__init__.py": "print('checkout')"})
    sh(project.home, f"{shlex.quote(sys.executable)} -m venv --without-pip env")
    [packages] = project.home.glob("env/lib/*/site-packages")
    finder = f"MAPPING: dict[str, str] = {{'till': '{project.dir}/lib/till'}}\n"
    write(packages, {"shop.pth": f"{project.dir}/src\n", "__editable___till_finder.py": finder})
    monkeypatch.setenv("VIRTUAL_ENV", str(project.home / "env"))
    monkeypatch.setenv("PATH", f"{project.home}/env/bin", prepend=os.pathsep)
    write(project.tree(), {"src/shop.py": "print('worktree')", "lib/till/__init__.py": "print('worktree')"})
    assert project.output("python -Bc 'import shop, till'; echo ${VIRTUAL_ENV-unset}", **how).split() == [
        "worktree",
        "worktree",
        "unset",
    ]
    # As in the person's own shell, it comes after the standard library, and no other Python knows of it.
    write(project.tree(), {"src/fractions.py": "raise SystemExit(1)"})
    write(packages, {"sitecustomize.py": "print('theirs')"})
    theirs = sh(project.home, "env/bin/python -Bc pass")  # Debian's own file comes first, and prints nothing.
    assert project.output("python -Bc 'import fractions'", **how).strip() == theirs
    assert "No module named 'shop'" in project.run(f"{shlex.quote(sys.executable)} -Bc 'import shop'", **how).output


@pytest.mark.skipif(sys.platform != "linux", reason="describes bubblewrap")
def test_an_active_environment_in_the_checkout_gives_way_to_the_worktrees(project, monkeypatch):
    (theirs := project.dir / ".venv").mkdir()
    monkeypatch.setenv("VIRTUAL_ENV", str(theirs))
    monkeypatch.setenv("PATH", f"{theirs}/bin:{os.environ['PATH']}")
    show, ours = 'echo "${PATH%%:*}" $VIRTUAL_ENV', project.tree() / ".venv"
    assert project.output(f"{show}; mkdir .venv").split() == [f"{ours}/bin"]
    assert project.output(show).split() == [f"{ours}/bin", str(ours)]


def test_the_checkouts_path_shows_the_worktree(project):
    project.commit({"data/a": "checkout", "data/out/a": "checkout"})
    write(project.dir, {"untracked": "checkout"})
    write(project.tree(), {"a": "worktree", "data/a": "worktree"})
    script = f"git status && cd {project.dir} && cat a data/a && touch data/out/b && ! ls untracked && ! mkdir b"
    assert "worktreeworktree" in project.output(script, writable=(f"{project.dir}/data/out",))
    assert (project.dir / "data/out/b").exists()


def test_the_macos_profile_lets_tools_list_parents_bind_any_address_and_cache_modules(tmp_path):
    """Only its text: this cannot run `sandbox-exec`."""
    dir, temp, clang = (tmp_path / name for name in ("state/trees/t1", "folders/T", "folders/C/clang"))
    for path in (dir, temp, clang):
        path.mkdir(parents=True)
    policy = Policy(dir=str(dir), temp=str(temp)).giving("hide", [tmp_path / "state"]).giving("write", [dir])
    words = seatbelt.prefix(policy, {"TMPDIR": f"{temp}/"})
    profile = words[words.index("-p") + 1]
    for name, _, path in (word.partition("=") for word in words if word.startswith("PATH")):
        profile = profile.replace(f'(param "{name}")', path)
    hidden = profile.index(f"(deny file-read-data file-write* network* (subpath {tmp_path}/state))")
    assert all(profile.index(f"(allow file-read-data (literal {parent}))") > hidden for parent in dir.parents)
    assert f"file-write* network* (subpath {clang}))" in profile
    assert profile.index('(allow network-bind network-inbound (local ip "*:*"))') > profile.index("(deny network*)")
