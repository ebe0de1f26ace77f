"""What only Gitea has, on the real one."""

import hashlib

from tests.forge.conftest import trouble
from tests.harness.forges import KEY, git
from tests.harness.gitea import SCOPES, GiteaRepository
from tests.harness.programs import require
from tests.harness.waiting import wait_for

WORKFLOW = "name: ci\non: [push]\njobs:\n  unit:\n    runs-on: any\n    steps:\n      - run: make\n"


def test_a_team_that_may_only_read_has_no_writers(gitea, clone):
    """Gitea lists its members among the assignees."""
    gitea.call("POST", "/orgs", {"username": "acme"})
    forge = GiteaRepository(gitea, "acme")
    shared = gitea.call("POST", "/orgs/acme/labels", {"name": "night", "color": "#000000"})
    forge.labels["night"], us = shared["id"], clone.join(forge)
    for name in ("writer", "stranger", "us"):
        forge.open_issue("Work", labels=["night"], by=name)

    def writers(client):
        return [issue.author for issue in client.issues("night") if issue.standing == "writer"]

    assert us.check(labels=["night"]) == [] and writers(us) == ["writer", "us"]
    for right, members in {"read": ["stranger"], "write": ["writer", "us"]}.items():
        units = dict.fromkeys(["repo.code", "repo.issues", "repo.pulls"], right)
        wanted = {"name": f"{right}-team", "permission": right, "units_map": units, "includes_all_repositories": True}
        team = gitea.call("POST", "/orgs/acme/teams", wanted)
        for name in members:
            gitea.call("PUT", f"/teams/{team['id']}/members/{name}")
    assert writers(us := clone.connect()) == ["us"] and "read-team may only read" in us.check()[0]
    assert writers(clone.connect(**{KEY: gitea.token_for("us", [*SCOPES, "read:organization"])})) == ["writer", "us"]
    assert writers(admin := clone.connect(**{KEY: gitea.tokens["owner"]})) == ["writer", "us"] and not admin.check()
    with trouble("refused", "write:issue"):
        clone.connect(**{KEY: gitea.token_for("us", ["write:repository", "read:issue"])}).check()


def test_the_log_of_a_job_of_actions(gitea, forge, clone):
    """The test plays the runner."""
    us = clone.join(forge)
    us.push("topic", commit := clone.commit({".gitea/workflows/ci.yml": WORKFLOW}), lease=None)
    wait_for(lambda: us.ci(commit).state == "pending")

    def runner(method, body, headers=None):
        return gitea.http.post(f"/api/actions/runner.v1.RunnerService/{method}", json=body, headers=headers).json()

    token = forge.call("GET", "/actions/runners/registration-token")["token"]
    known = runner("Register", {"name": "test", "token": token, "labels": ["any"]})["runner"]
    login, at = {"x-runner-uuid": known["uuid"], "x-runner-token": known["token"]}, "2030-01-01T00:00:00Z"
    task = runner("FetchTask", {}, login)["task"]["id"]
    runner("UpdateLog", {"taskId": task, "rows": [{"time": at, "content": "make: no rule"}], "noMore": True}, login)
    runner("UpdateTask", {"state": {"id": task, "result": "RESULT_FAILURE", "stoppedAt": at}}, login)

    [failed] = us.ci(commit, logs=True).failed
    assert (failed.name, failed.log) == ("ci / unit (push)", "make: no rule") and failed.url.startswith(forge.url)
    forge.call("PATCH", "", {"private": True})
    assert clone.connect(**{KEY: forge.tokens["owner"]}).ci(commit, logs=True).failed == (failed,)
    assert us.ci(commit, logs=True).failed[0].log == ""


def test_a_shallow_clone_with_large_files_and_a_protected_branch(forge, clone, tmp_path):
    require("git-lfs")
    clone.join(forge)
    forge.commit("main", {".gitattributes": "*.bin filter=lfs -text\n"})
    clone.dir = tmp_path / "shallow"
    git(tmp_path, "clone", "-q", "--depth=1", forge.url, clone.dir)
    clone.git("lfs", "install", "--local", "--skip-repo")
    us, commit = clone.connect(), clone.commit({"large.bin": "large"})
    us.push("topic", commit, lease=None)
    assert hashlib.sha256(b"large").hexdigest() in forge.git("show", "topic:large.bin")
    assert forge.server.send("GET", f"/repos/{forge.name}/media/large.bin?ref=topic").text == "large"

    forge.protect("*")
    with trouble("refused", "protects topic by the rule"):
        us.check(branches=["topic"])
    with trouble("refused", "protected branch.*use another"):  # Only an admin could have known beforehand.
        us.push("new", commit, lease=None)
