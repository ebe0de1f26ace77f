"""What of a project reaches its copy, through the real ssh and sshd."""

import shutil
import time

import pytest

from bridge.standins.script import Shell
from tests.cli.test_backlogs import ALL, builds, git, write_spec
from tests.harness import ABG
from tests.harness.programs import require
from tests.ssh.test_night import commit, events


@pytest.mark.soak
def test_a_shallow_clone_with_lfs_files_and_a_submodule_is_built_and_comes_home_whole(server):
    laptop, box = server.laptop, server.box
    require("git-lfs")
    for key, value in (("user.name", "T"), ("user.email", "t@example.org"), ("protocol.file.allow", "always")):
        git(laptop, "config", "--global", key, value)
    shutil.copytree(laptop.project, library := laptop.root / "library")
    git(laptop, "lfs", "install", "--skip-repo")
    git(laptop, "lfs", "track", "*.bin")
    git(laptop, "submodule", "add", "-q", f"file://{library}", "vendor/library")
    git(laptop, "add", ".")
    commit(laptop, "large.bin")
    git(laptop, "tag", "-am", "One", "v1")
    git(laptop, "clone", "-q", "--depth=1", "--recurse-submodules", f"file://{laptop.project}", laptop.root / "clone")
    laptop.project = laptop.root / "clone"
    builds(box, "t1", Shell("cat large.bin large.bin > new.bin"))
    check = "whole:grep -x large.bin large.bin && test -s vendor/library/spec.md && git describe && git log"

    # The laptop's clock is also three hours slow, so on the server's this deadline has passed.
    until = time.strftime("%H:%M", time.localtime(time.time() - 3600))
    slow = (require("faketime"), "--exclude-monotonic", "-f", "-3h", ABG, "--on", "box")
    result = laptop.run(*slow, "run", "spec.md", "--into", "night", "--check", check, "--until", until, *ALL)

    assert 0 < events(server, "RunStarted")[0].until - time.time() < 2 * 3600 and f"{until}" in result.stderr
    assert "uncommitted" not in result.stderr and "Check whole of t1: passed" in result.stderr
    assert "oid sha256:" in git(laptop, "show", "night:new.bin")
    git(laptop, "merge", "-q", "night")
    assert (laptop.project / "new.bin").read_text() == "large.binlarge.bin"
    git(laptop, "fetch", "-q", "--unshallow")
    server.abg("report")
    assert len(box.run("git", "rev-list", "HEAD", cwd=server.copies[0]).stdout.split()) == 3


def test_specs_cross_as_they_are_now_and_each_project_keeps_its_own_copy(server):
    laptop = server.laptop

    def names(*words, **options):
        return [task["name"] for task in server.json("task", "add", *words, "--dry-run", **options)["tasks"]]

    for name in "ab":
        write_spec(laptop, name)
    git(laptop, "add", ".")
    git(laptop, "commit", "-qm", "Specs")
    (laptop.project / "specs/a.md").rename(laptop.project / "specs/c.md")
    assert names(laptop.project / "specs") == ["b", "c"]
    assert server.json("task", "add", "specs/a.md", "--dry-run", check=False)["ok"] is False

    shutil.copytree(laptop.project, namesake := laptop.root / "other/project")
    laptop.project = laptop.project.rename(laptop.root / "renamed")
    assert server.json("status")["cwd"] == str(server.copies[0])
    assert names("../../renamed/specs", cwd=namesake) == ["b", "c"] and len(server.copies) == 2


@pytest.mark.soak
def test_a_backlog_goes_back_and_forth_between_the_machines_and_no_spec_is_built_twice(server):
    laptop, box = server.laptop, server.box
    laptop.use_standin_codex()
    laptop.use_standin_claude()

    def built(answer):
        return [task["name"] for task in answer["tasks"]]

    write_spec(laptop, "a")
    builds(laptop, "t1", Shell("echo a > a"))
    laptop.abg("run", "specs", *ALL)
    write_spec(laptop, "b", after="a")
    builds(box, "t1", Shell("cat a a > b"))
    assert built(server.json("run", "specs", *ALL)) == ["b"]
    write_spec(laptop, "c", after="b")
    builds(laptop, "t2", Shell("cat b b > c"))
    assert built(laptop.abg_json("run", "specs", *ALL)) == ["a", "c"]
    assert git(laptop, "show", "abg/specs:c").split() == ["a"] * 4

    git(laptop, "merge", "abg/specs")
    git(laptop, "branch", "-D", "abg/specs")
    git(laptop, "revert", "--no-edit", "HEAD", "HEAD~1")
    (laptop.project / "specs/c.md").unlink()
    assert "`abg --on box task reopen t1 TEXT`" in laptop.abg("run", "specs", *ALL).stderr
    write_spec(laptop, "d", after="b")
    assert "d cannot come after b" in laptop.abg_json("run", "specs", *ALL, check=False)["error"]


def test_a_server_without_git_lfs_is_refused_before_anything_is_sent(server, system_tools):
    laptop, box = server.laptop, server.box
    require("git-lfs")
    git(laptop, "lfs", "install", "--local")
    git(laptop, "lfs", "track", "*.bin")
    git(laptop, "add", ".")
    commit(laptop, "large.bin")
    for name in ("git", "sh"):
        (box.bin / name).symlink_to(system_tools / name)
    server.log_in_with("/bin/sh", PATH=str(box.bin))
    refused = server.json("run", "spec.md", *ALL, check=False)
    assert refused["code"] == "no_lfs" and "install git-lfs on box" in refused["error"]
    assert not list(box.state.iterdir()) and not list(server.copies[0].glob("*.md"))
