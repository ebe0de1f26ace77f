"""Commits that are fit to push: signed with real keys, and made with nothing that an agent could have planted."""

import os
import shlex
import shutil
import subprocess
import tempfile

import pytest

from bridge.core.tasks import jobs
from bridge.core.tasks.commit_message import Credits
from bridge.worktree import commit_hooks, earlier_commits, signing
from protocol.events.tasks import Terms
from tests.worktree.helpers import COMMIT, sh
from tests.worktree.test_task_files import as_they_are, begin

NIGHT = Terms("worktree", into="night")
needs_ssh = pytest.mark.skipif(not shutil.which("ssh-agent"), reason="needs OpenSSH")


@pytest.fixture
def task(trees, repo, monkeypatch):
    """Its branch has moved on, so that its commit is made twice."""
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    task = begin(trees, NIGHT)
    sh(task.dir, "echo new > a")
    sh(repo, f"touch other; {COMMIT}; git branch night; git config --global commit.gpgsign yes")
    return as_they_are(task)


def merged(task, signoff=False):
    credits = Credits("Do it", 0, (), signoff=signoff)
    return task.build_candidate(jobs.BuildCandidate(task.files, 0, "night", credits, "Do it\n\nTask: t1"))


def is_signed(repo, task):
    built = merged(task)
    marks = {sh(repo, f"git log -1 --format=%G? {commit}") for commit in (built.candidate, built.branch)}
    assert marks == {"N" if built.unsigned else "G"}
    return not built.unsigned


def witness(tmp_path, name):
    """A program that notes that it ran."""
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n")
    path.chmod(0o755)
    return path


def use_ssh(repo, passphrase=""):
    sh(repo, f"ssh-keygen -qt ed25519 -a 1 -N '{passphrase}' -f ~/key; echo \"* $(cat ~/key.pub)\" > ~/signers")
    sh(repo, "git config gpg.format ssh; git config user.signingkey '~/key'")
    sh(repo, "git config gpg.ssh.allowedSignersFile ~/signers")


@pytest.fixture
def short_dir():
    """Short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as dir:
        yield dir


@needs_ssh
def test_an_ssh_key_signs_and_a_retry_makes_no_second_branch(task, repo):
    use_ssh(repo)
    assert signing.obstacle(task.trees.repository) == "" and is_signed(repo, task)
    assert merged(task).branch == "abg/t1-do-it"
    trailers = sh(repo, f"git log -1 --format='%G?%n%(trailers)' {merged(task, signoff=True).candidate}")
    assert trailers == "G\nTask: t1\nSigned-off-by: T <t@example.invalid>"


@needs_ssh
def test_a_locked_ssh_key_never_prompts_and_signs_once_the_agent_has_it(task, repo, tmp_path, short_dir, monkeypatch):
    use_ssh(repo, "open sesame")
    for name, value in {
        "SSH_ASKPASS": witness(tmp_path, "ask"),
        "SSH_ASKPASS_REQUIRE": "force",
        "DISPLAY": "x",
    }.items():
        monkeypatch.setenv(name, str(value))
    assert "ssh-add" in signing.obstacle(task.trees.repository) and not is_signed(repo, task)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setenv("SSH_AUTH_SOCK", f"{short_dir}/agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", f"{short_dir}/agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            sh(repo, "printf '#!/bin/sh\\necho open sesame' > ~/ask; ssh-add -q ~/key")
            for setting in ("user.signingkey ~/key.pub", 'user.signingkey "key::$(cat ~/key.pub)"'):
                sh(repo, f"git config {setting}")
                assert signing.obstacle(task.trees.repository) == ""
            sh(repo, "git config --unset user.signingkey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'")
            sh(repo, "git branch -D abg/t1-do-it")
            assert is_signed(repo, task)
        finally:
            agent.terminate()


@pytest.mark.skipif(not shutil.which("gpg"), reason="needs GnuPG")
@pytest.mark.parametrize("passphrase", ["", "open sesame"])
def test_a_gpg_key_signs_unless_it_would_prompt(task, repo, tmp_path, short_dir, monkeypatch, passphrase):
    monkeypatch.setenv("GNUPGHOME", short_dir)
    sh(short_dir, f"printf 's2k-count 65536\\npinentry-program {witness(tmp_path, 'pinentry')}\\n' > gpg-agent.conf")
    gpg = f"gpg -q --batch --pinentry-mode loopback --passphrase '{passphrase}'"
    try:
        sh(repo, f"{gpg} --quick-generate-key 'T <t@example.invalid>' ed25519 sign; gpgconf --reload gpg-agent")
        assert bool(signing.obstacle(task.trees.repository)) == bool(passphrase) != is_signed(repo, task)
        sh(repo, f"echo | {gpg} -sa; git branch -D abg/t1-do-it")  # Now the agent has the passphrase.
        assert is_signed(repo, task) and not (tmp_path / "ran").exists()
    finally:
        sh(repo, "gpgconf --kill gpg-agent")


@pytest.mark.parametrize(
    "planting",
    [
        'git config gpg.program "$P"',
        'git config gpg.format ssh; git config user.signingkey k; git config gpg.ssh.program "$P"',
        'git config gpg.format ssh; git config gpg.ssh.defaultKeyCommand "$P"',
        'git config --global include.path "$PWD/shared"; git config -f shared gpg.program "$P"',
        'cp "$P" sign; git config --global gpg.program "$PWD/sign"',
        'mkdir bin; cp "$P" bin/signer; git config --global gpg.program signer',
    ],
)
def test_no_program_that_an_agent_could_have_planted_is_run(task, repo, tmp_path, monkeypatch, planting):
    monkeypatch.setenv("PATH", f"{repo}/bin:{os.environ['PATH']}")
    sh(repo, f"P={witness(tmp_path, 'planted')}; git config log.showSignature true; {planting}")
    assert signing.obstacle(task.trees.repository) and merged(task).unsigned
    assert not (tmp_path / "ran").exists()


def test_a_signer_that_waits_is_ended(task, repo, monkeypatch):
    monkeypatch.setattr(signing, "SIGNING_SECONDS", 0.1)
    sh(repo, "printf '#!/bin/sh\\nsleep 600' > ~/slow; chmod +x ~/slow; git config --global gpg.program ~/slow")
    assert "seems to wait for you" in signing.obstacle(task.trees.repository) and merged(task).unsigned


@pytest.mark.parametrize(
    ("hooks", "installing"),
    [(".git/hooks", ""), ("ci", "git config core.hooksPath ci"), (".husky", "git config core.hooksPath .husky/_")],
)
def test_the_advised_checks_do_what_the_hooks_would(trees, repo, hooks, installing):
    for name, test in {"pre-commit": "! git diff --cached | grep ^+BUG", "commit-msg": 'grep ^ok "$1"'}.items():
        sh(repo, f"mkdir -p {hooks}; cd {hooks}; printf '#!/bin/sh\\n%s' '{test}' > {name}; chmod +x {name}")
    sh(repo, f"git add -A; git commit -qnm hooks --allow-empty; {installing}")
    notes = list(commit_hooks.notes(trees.repository, ["tests"]))
    checks = dict(shlex.split(note.partition("--check ")[2])[0].split(":", 1) for note in notes)

    def failing(text, subject):
        sh(repo, f"echo {text} > a; git commit -qnam {subject} -m 'Builder: codex'")
        env = os.environ | {"TMPDIR": str(repo.parent)}
        return [name for name, check in checks.items() if subprocess.call(check, shell=True, cwd=repo, env=env)]

    assert [failing("BUG", "ok"), failing("fine", "bad"), failing("good", "ok")] == [["pre-commit"], ["commit-msg"], []]
    assert list(commit_hooks.notes(trees.repository, checks)) == []


def test_the_pre_commit_framework_and_a_hook_that_judges_nothing(trees, repo):
    sh(repo, "cd .git/hooks; echo '# https://pre-commit.com' | tee pre-commit post-commit commit-msg; chmod +x p*t")
    framework, other = commit_hooks.notes(trees.repository, [])
    assert "--check 'pre-commit:pre-commit run --all-files'" in framework and "install-hooks" in framework
    assert other == "Your post-commit hook will not run on the tasks' commits."


def test_a_builder_learns_of_the_tasks_before_it_and_of_what_it_met(trees, repo):
    def commit(task, script):
        sh(repo, f"{script}; git add -A; git commit -qm 'Do {task}' -m 'Why. More.' -m 'Task: {task}\nBuilder: codex'")

    sh(repo, "git commit --allow-empty -qm 'Add it (#3)'; git commit --allow-empty -qm Bump --author 'up[bot] <b@x>'")
    commit("t2", "touch $(seq 8)")
    for name in ("t3", "t4", "t5", "t6"):
        commit(name, f"touch {name}")
    subjects, earlier = earlier_commits.before(trees.repository, "HEAD", ["t2", "t6", "t9"])
    assert subjects == ("Add it", "work") and [each.task for each in earlier] == ["t2", "t6", "t5", "t4"]
    assert (earlier[0].title, earlier[0].summary, earlier[0].files[0], earlier[0].more_files) == (
        "Do t2",
        "Why.",
        "1",
        2,
    )

    task = begin(trees, NIGHT)
    sh(task.dir, "echo mine > a")
    commit("t7", "echo theirs > a")
    commit("t8", "touch t8")
    sh(repo, f"echo the-persons > a; {COMMIT}")
    met = as_they_are(task).rebase(sh(repo, "git rev-parse HEAD")).met
    assert [(each.task, each.files) for each in met] == [("", ("a",)), ("t7", ("a",))]
