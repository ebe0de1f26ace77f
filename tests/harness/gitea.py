"""A real Gitea on loopback. See `forges.py`."""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx2

from .forges import Hosted
from .programs import require
from .waiting import wait_for

PEOPLE = ("owner", "us", "writer", "stranger")  # The first to sign up administers the server.
PASSWORD = "only-on-loopback"
SCOPES = ("write:repository", "write:issue")  # What the manual asks for.
SETTINGS = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Warn
"""


class Gitea:
    """The server. It takes seconds to start, so tests share it."""

    def __init__(self):
        program = require("gitea")
        self.dir = Path(tempfile.mkdtemp(prefix="gitea-", dir="/tmp"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.address, self.names = f"http://127.0.0.1:{port}", itertools.count(1)
        (self.dir / "custom/conf").mkdir(parents=True)
        (self.dir / "custom/conf/app.ini").write_text(SETTINGS.format(port=port))
        user, as_user = pwd.getpwuid(os.geteuid()), {}
        if user.pw_uid == 0:  # Gitea refuses to run as root, and `nobody` may not reach where it is installed.
            user, program = pwd.getpwnam("nobody"), shutil.copy(program, self.dir)
            as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self.dir, *self.dir.rglob("*")):
                os.chown(path, user.pw_uid, user.pw_gid)
        with open(self.dir / "output", "wb") as output:
            self.process = subprocess.Popen(
                [program, "-w", self.dir, "web"], env={"PATH": os.defpath, "HOME": self.dir, "USER": user.pw_name},
                cwd=self.dir, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **as_user,
            )  # fmt: skip
        self.http = httpx2.Client(base_url=self.address, trust_env=False, timeout=60)

    def start(self):
        wait_for(self._is_up, "Gitea to listen", timeout=120, context=(self.dir / "output").read_text)
        self.tokens = {name: self.sign_up(name) for name in PEOPLE}
        self.tokens["us"] = self.token_for("us", SCOPES)

    def _is_up(self):
        assert self.process.poll() is None, (self.dir / "output").read_text()
        with contextlib.suppress(httpx2.TransportError):
            return self.http.get("/api/healthz").is_success

    def sign_up(self, name):
        form = {"user_name": name, "email": f"{name}@example.org", "password": PASSWORD, "retype": PASSWORD}
        self.http.post("/user/sign_up", data=form)
        self.http.cookies.clear()
        return self.token_for(name, ["all"])

    def token_for(self, name, scopes):
        wanted = {"name": f"token-{next(self.names)}", "scopes": scopes}
        made = self.http.post(f"/api/v1/users/{name}/tokens", json=wanted, auth=(name, PASSWORD))
        return made.raise_for_status().json()["sha1"]

    def send(self, method, path, body=None, by="owner"):
        return self.http.request(
            method, f"/api/v1{path}", json=body, headers={"Authorization": f"Bearer {self.tokens[by]}"}
        )

    def call(self, method, path, body=None, by="owner"):
        reply = self.send(method, path, body, by)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def close(self):
        self.http.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(self.dir, ignore_errors=True)


class GiteaRepository(Hosted):
    def __init__(self, server, organisation=None):
        self.server, self.address, self.tokens, self.labels = server, server.address, server.tokens, {}
        wanted = {"name": f"project-{next(server.names)}", "default_branch": "main"}
        self.name = server.call("POST", f"/orgs/{organisation}/repos" if organisation else "/user/repos", wanted)[
            "full_name"
        ]
        self.bare = str(server.dir / "data/gitea-repositories" / f"{self.name}.git")
        for name in ("us", "writer"):
            self.call("PUT", f"/collaborators/{name}", {"permission": "write"})

    def call(self, method, path, body=None, by="owner"):
        return self.server.call(method, f"/repos/{self.name}{path}", body, by)

    def push(self, dir, refspec, by="writer"):
        super().push(dir, refspec, by)
        wait_for(lambda: not self.call("GET", "")["empty"], "Gitea to take in the first push")

    def weak_token(self):
        return self.server.token_for("us", ["read:repository", "read:issue"])

    def protect(self, pattern):
        self.call("POST", "/branch_protections", {"rule_name": pattern})

    # Issues

    def label(self, name):
        if name not in self.labels:
            self.labels[name] = self.call("POST", "/labels", {"name": name, "color": "#000000"})["id"]
        return self.labels[name]

    def open_issue(self, title, body="", *, labels=(), blocked_by=(), by="writer"):
        number = self.call("POST", "/issues", {"title": title, "body": body}, by)["number"]
        if labels:
            self.set_labels(number, labels)
        owner, repo = self.name.split("/")
        for blocker in blocked_by:
            self.call("POST", f"/issues/{number}/dependencies", {"owner": owner, "repo": repo, "index": blocker})
        return number

    def set_labels(self, number, labels):
        self.call("PUT", f"/issues/{number}/labels", {"labels": [self.label(name) for name in labels]})

    def edit_issue(self, number, by="owner", **fields):
        """`title`, `body` or `state`."""
        self.call("PATCH", f"/issues/{number}", fields, by)

    def delete_issue(self, number):
        self.call("DELETE", f"/issues/{number}")

    def is_open(self, number):
        return self.call("GET", f"/issues/{number}")["state"] == "open"

    # Pull requests

    def pulls(self):
        """All of them, oldest first."""
        return sorted(self.call("GET", "/pulls?state=all&limit=50"), key=lambda pull: pull["number"])

    def comments(self, number):
        return [comment["body"] for comment in self.call("GET", f"/issues/{number}/comments")]

    def comment(self, number, text, by="writer"):
        self.call("POST", f"/issues/{number}/comments", {"body": text}, by)

    def review(self, number, verdict, text="", *, inline=(), by="writer"):
        """`verdict` is approve, changes, comment or unsent. `inline` has paths, lines and texts."""
        event = {"approve": "APPROVED", "changes": "REQUEST_CHANGES", "comment": "COMMENT", "unsent": "PENDING"}
        remarks = [{"path": path, "new_position": line, "body": body} for path, line, body in inline]
        review = {"event": event[verdict], "body": text, "comments": remarks}
        return self.call("POST", f"/pulls/{number}/reviews", review, by)["id"]

    def dismiss(self, number, review):
        self.call("POST", f"/pulls/{number}/reviews/{review}/dismissals", {"message": "Not needed."})

    def status(self, commit, state, name="ci", description=""):
        """`state` is pending, success, failure or error."""
        self.call("POST", f"/statuses/{commit}", {"state": state, "context": name, "description": description})

    def edit_pull(self, number, body):
        self.call("PATCH", f"/pulls/{number}", {"body": body})

    def close_pull(self, number):
        self.call("PATCH", f"/pulls/{number}", {"state": "closed"})

    def merge(self, number, how="squash", delete_branch=True):
        """`how` is squash or merge. Gitea answers 405 while it is still checking the pull request."""
        path, body = f"/repos/{self.name}/pulls/{number}/merge", {"Do": how, "delete_branch_after_merge": delete_branch}
        last = []

        def merged():
            last[:] = [self.server.send("POST", path, body)]
            return last[0].is_success

        wait_for(merged, context=lambda: last[0].text)
