"""What home knows of its own project, with no server."""

from bridge.fleet.ssh.exchange import Exchange
from bridge.fleet.ssh.project import Project
from tests.worktree.conftest import plain, repo, scratch_home  # noqa: F401
from tests.worktree.helpers import sh


def test_a_branch_with_a_wide_space_in_its_name_still_comes_home_with_a_later_command(repo):  # noqa: F811
    first, later = (Project(str(repo)) for _ in range(2))
    Exchange(None, first, "box", print).add_target("夜\u3000main")
    exchange = Exchange(None, later, "box", print)
    assert exchange.may_come_home("夜\u3000main") and not exchange.may_come_home("main")


def test_a_new_file_is_named_as_left_behind_even_if_git_status_hides_it(repo):  # noqa: F811
    sh(repo, "git config status.showUntrackedFiles no; mkdir specs; touch new.py specs/one.md")
    assert list(Project(str(repo)).left_behind([str(repo / "specs/one.md")])) == ["new.py"]
