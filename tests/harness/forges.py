"""A repository on a forge, and the people around it. `gitea.py` has a real one, and `github.py` a stand-in.

    def test_a_night(team, forge):
        forge.adopt(team)                                   # origin, main pushed, `abg forge add`, the token
        first = forge.open_issue("Greet", SPEC, labels=["night"])
        forge.open_issue("Wave", SPEC, labels=["night"], blocked_by=[first], by="stranger")
        ...
        [pull] = forge.pulls()                              # as the forge's API gives it
        forge.status(pull["head"]["sha"], "failure", "lint", "E501")
        forge.review(pull["number"], "changes", "Too loud.", inline=[("hello.txt", 1, "Here.")])
        forge.commit(pull["head"]["ref"], {"notes.txt": "mine"})
        forge.merge(pull["number"])

`owner` administers the repository, `writer` and `us` may write to it, and `stranger` may read it. The token is `us`'s.
"""

import json
import os
import subprocess
import tempfile

KEY = "FORGE_VALUE"  # Nothing in this name says that it is a secret.
GIT_ENV = {
    "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "Writer", "GIT_AUTHOR_EMAIL": "writer@example.org",
    "GIT_COMMITTER_NAME": "Writer", "GIT_COMMITTER_EMAIL": "writer@example.org",
}  # fmt: skip


def git(dir, *arguments):
    done = subprocess.run(["git", "-C", dir, *arguments], env=GIT_ENV, capture_output=True, text=True)
    assert done.returncode == 0, f"git {arguments}: {done.stderr}"
    return done.stdout.strip()


class Hosted:
    """What both forges share. Each has `address`, `name`, `tokens` and `bare`, which is its git directory."""

    @property
    def url(self):
        return f"{self.address}/{self.name}"

    @property
    def token(self):
        return self.tokens["us"]

    def adopt(self, sandbox):
        """Makes this the `origin` of the sandbox's project, whose branch becomes `main`."""
        sandbox.env |= self.adopt_at(sandbox.project, sandbox.home)

    def adopt_at(self, project, home):
        """Returns the variable with the token."""
        git(project, "branch", "-M", "main")
        git(project, "remote", "add", "origin", f"{self.url}.git")
        self.push(project, "main", by="owner")
        git(project, "update-ref", "refs/remotes/origin/main", "main")
        path = home / ".config/agentbridge/config.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        config = json.loads(path.read_text()) if path.exists() else {}
        config.setdefault("forges", {})[self.address] = {"tokenVariable": KEY}
        path.write_text(json.dumps(config))
        return {KEY: self.token}

    def push(self, dir, refspec, by="writer"):
        git(dir, "push", "-q", f"{self.url}.git".replace("://", f"://{by}:{self.tokens[by]}@"), refspec)

    def commit(self, branch, files, message="A person's commit", start=None):
        """A writer pushes these files to the branch, or to a new one from `start`. Returns the commit."""
        with tempfile.TemporaryDirectory() as dir:
            git(dir, "init", "-q")
            git(dir, "fetch", "-q", "--upload-pack=git -c safe.directory='*' upload-pack", self.bare, start or branch)
            git(dir, "checkout", "-q", "FETCH_HEAD")
            for name, text in files.items():
                with open(os.path.join(dir, name), "w") as file:
                    file.write(text)
            git(dir, "add", ".")
            git(dir, "commit", "-qm", message)
            self.push(dir, f"HEAD:refs/heads/{branch}")
            return git(dir, "rev-parse", "HEAD")

    def git(self, *arguments):
        """Reads the forge's own copy, as in `forge.git("diff", "--name-only", "main...topic")`."""
        return git("/", f"--git-dir={self.bare}", *arguments)

    def branches(self):
        lines = self.git("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads").splitlines()
        return dict(line.split() for line in lines)
