import os

import pytest

from bridge.worktree.snapshots import Snapshots
from bridge.worktree.trees import Trees
from store.pairs import Pair
from tests.worktree.helpers import COMMIT, sh


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    (tmp_path / ".gitconfig").write_text(
        '[user]\nname = T\nemail = t@example.invalid\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n'
    )


@pytest.fixture
def plain(tmp_path):
    path = tmp_path / "my 'prøject"
    path.mkdir()
    sh(path, "mkdir sub; echo one > a; echo two > sub/b; echo '*.log' > .gitignore")
    return path


@pytest.fixture
def repo(plain):
    sh(plain, f"git init -q; {COMMIT}")
    return plain


@pytest.fixture
def pair(tmp_path, plain):
    return Pair("main-0123abcd", "main", str(plain), str(tmp_path / "the state"))


@pytest.fixture
def store(pair):
    return Snapshots(pair)


@pytest.fixture
def trees(pair, repo):
    return Trees(pair)
