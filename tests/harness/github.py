"""A stand-in for GitHub Enterprise with one repository, and real git behind it. See `forges.py`.

Each request and each reply is checked against GitHub's OpenAPI description, and a mismatch fails the test. What
that does not describe, such as when an ETag changes, follows GitHub's documentation.
"""

import base64
import contextlib
import hashlib
import itertools
import json
import subprocess
import threading
import time
import traceback
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from . import openapi
from .forges import GIT_ENV, Hosted, git

API = "/api/v3"
ALLOWANCE = 5000
RIGHTS = {"owner": "admin", "us": "write", "writer": "write", "stranger": "read"}
ROUTES = []


def route(method, path):
    """Below the repository, unless the path starts with two slashes."""

    def register(answer):
        template = path[1:] if path.startswith("//") else "/repos/{owner}/{repo}" + path
        ROUTES.append((openapi.Operation(method, template), answer))
        return answer

    return register


class Failure(Exception):
    def __init__(self, status, message="Not Found", headers=None, **more):
        self.status, self.body, self.headers = status, {"message": message, **more}, headers or {}


def user(login):
    return {"login": login, "id": 1, "type": "Bot" if login.endswith("[bot]") else "User"}


class People(Hosted):
    """What the forge holds, and what people do to it."""

    name = "acme/project"

    def __init__(self, dir):
        self.dir, self.bare, self.ids = dir, str(dir / f"{self.name}.git"), itertools.count(1001)
        git(dir, "init", "-q", "--bare", "--initial-branch=main", self.bare)
        self.tokens = {name: f"token-of-{name}-{hashlib.sha1(name.encode()).hexdigest()}" for name in (*RIGHTS, "weak")}
        self.labels, self.issues, self.rules, self.numbers = set(), {}, [], itertools.count(1)
        self.statuses, self.checks, self.workflows, self.logs = {}, {}, {}, {}
        self.tips, self.pushed_at = {}, "2027-01-01T00:00:00Z"

    def written(self, by, body):
        id = next(self.ids)
        at = datetime.fromtimestamp(1_800_000_000 + id, UTC).isoformat().replace("+00:00", "Z")
        return {"id": id, "user": user(by), "body": body, "html_url": f"{self.url}#{id}", "created_at": at}

    def moved(self):
        """After each change of a branch."""
        self.tips, self.pushed_at = self.branches(), self.written("", "")["created_at"]
        for number, pull in self.issues.items():
            if "head" in pull and pull["state"] == "open" and pull["sha"] != self.tips.get(pull["head"], pull["sha"]):
                pull["sha"] = self.tips[pull["head"]]
                self.git("update-ref", f"refs/pull/{number}/head", pull["sha"])

    def weak_token(self):
        return self.tokens["weak"]

    def protect(self, pattern):
        self.rules.append(pattern.removesuffix("*"))

    def label(self, name):
        self.labels.add(name)

    def open_issue(self, title, body="", *, labels=(), blocked_by=(), by="writer"):
        number = next(self.numbers)
        self.issues[number] = {"written": self.written(by, body or None), "title": title, "state": "open"}
        self.issues[number] |= {
            "blockers": list(blocked_by),
            "comments": [],
            "reviews": [],
            "remarks": [],
            "events": [],
        }
        self.set_labels(number, labels)
        return number

    def set_labels(self, number, labels):
        self.labels |= set(labels)
        self.issues[number]["labels"] = list(labels)

    def edit_issue(self, number, by="owner", **fields):
        issue = self.issues[number]
        issue["written"]["body"] = fields.pop("body", issue["written"]["body"])
        issue |= fields

    def delete_issue(self, number):
        del self.issues[number]

    def is_open(self, number):
        return self.issues[number]["state"] == "open"

    def comments(self, number):
        return [comment["body"] for comment in self.issues[number]["comments"]]

    def comment(self, number, text, by="writer"):
        self.issues[number]["comments"].append(made := self.written(by, text))
        return made

    def review(self, number, verdict, text="", *, inline=(), by="writer"):
        state = {"approve": "APPROVED", "changes": "CHANGES_REQUESTED", "comment": "COMMENTED", "unsent": "PENDING"}
        review = self.written(by, text) | {"state": state[verdict]}
        at = review.pop("created_at")
        self.issues[number]["reviews"].append(review | ({} if verdict == "unsent" else {"submitted_at": at}))
        for path, line, body in inline:
            place = {"path": path, "line": line, "position": 99, "pull_request_review_id": review["id"]}
            self.issues[number]["remarks"].append(self.written(by, body) | place)
        return review["id"]

    def dismiss(self, number, review):
        next(each for each in self.issues[number]["reviews"] if each["id"] == review)["state"] = "DISMISSED"

    def status(self, commit, state, name="ci", description=""):
        status = {"id": next(self.ids), "state": state, "context": name, "description": description}
        self.statuses.setdefault(commit, {})[name] = status

    def check_run(self, commit, name, conclusion=None, *, log=None, again=False, **output):
        """With a `log` it is a job of Actions. With no conclusion it is under way. `again` keeps the earlier run."""
        runs = self.checks.setdefault(commit, [])
        runs[:] = [run for run in runs if again or run["name"] != name]
        app = {"slug": "other" if log is None else "github-actions"}
        runs.append(self._run(name, conclusion) | {"app": app, "output": output})
        self.logs[runs[-1]["id"]] = log

    def workflow(self, commit, conclusion=None):
        self.workflows[commit] = [self._run("CI", conclusion)]

    def _run(self, name, conclusion):
        id, status = next(self.ids), "completed" if conclusion else "in_progress"
        return {"id": id, "name": name, "status": status, "conclusion": conclusion, "html_url": f"{self.url}/runs/{id}"}

    def edit_pull(self, number, body):
        self.edit_issue(number, body=body)

    def close_pull(self, number):
        self.issues[number]["state"] = "closed"
        self.happened(self.issues[number], "closed")

    def happened(self, issue, event):
        issue["events"].append({"event": event, "created_at": self.written("", "")["created_at"]})

    def merge(self, number, how="squash", delete_branch=True, orphans=False):
        """With `orphans`, the branch is deleted as `gh` does it, which closes its children."""
        pull = self.issues[number]
        base = self.tips[pull["base"]]
        tree = self.git("merge-tree", "--write-tree", base, pull["sha"])
        parents = ["-p", base, *(["-p", pull["sha"]] if how == "merge" else [])]
        commit = self.git("commit-tree", tree, *parents, "-m", pull["title"])
        self.git("update-ref", f"refs/heads/{pull['base']}", commit, base)
        pull |= {"state": "closed", "merged": commit}
        if delete_branch:
            self.git("update-ref", "-d", f"refs/heads/{pull['head']}")
            for other, child in self.issues.items():
                if child.get("base") == pull["head"] and child["state"] == "open" and orphans:
                    self.happened(child, "base_ref_deleted")
                    self.close_pull(other)
                elif child.get("base") == pull["head"] and child["state"] == "open":
                    child["base"] = pull["base"]
        self.moved()

    def pulls(self):
        return [self.shown_pull(number) for number, issue in self.issues.items() if "head" in issue]

    def shown_repository(self):
        return {"id": 1, "full_name": self.name, "default_branch": "main", "pushed_at": self.pushed_at}

    def shown_issue(self, number):
        issue = self.issues[number]
        counts = {"blocked_by": len(issue["blockers"]), "total_blocked_by": len(issue["blockers"])}
        return issue["written"] | {
            "number": number, "title": issue["title"], "state": issue["state"], "comments": len(issue["comments"]),
            "html_url": f"{self.url}/issues/{number}", "labels": [{"name": name} for name in issue["labels"]],
            **({"pull_request": {}} if "head" in issue else {"issue_dependencies_summary": counts}),
        }  # fmt: skip

    def shown_pull(self, number):
        pull, repository = self.issues[number], self.shown_repository()
        latest = [pull["written"], *pull["comments"], *pull["remarks"]]
        return pull["written"] | {
            "number": number, "title": pull["title"], "state": pull["state"], "html_url": f"{self.url}/pull/{number}",
            "head": {"ref": pull["head"], "sha": pull["sha"], "repo": repository | {"id": pull.get("fork", 1)}},
            "base": {"ref": pull["base"], "sha": self.tips.get(pull["base"], ""), "repo": repository},
            "draft": pull["draft"], "merged_at": self.pushed_at if "merged" in pull else None,
            "merge_commit_sha": pull.get("merged", "f" * 40), "updated_at": max(each["created_at"] for each in latest),
        }  # fmt: skip


class GitHub(People):
    """`requests` has the method, path and status of each. `failures` are raised, one for each coming request."""

    def __init__(self, dir):
        openapi.description()
        super().__init__(dir)
        self.requests, self.failures, self.faults, self.write_times = [], [], [], []
        self.spent, self.hides_check_runs, self.log_host, self.lock = 0, False, None, threading.Lock()
        self.tls, self.tunnels = None, set()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.forge, self.address = self, f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        assert not self.faults, "\n".join(self.faults)

    def serve(self, method, target, headers, body):
        url = urlsplit(target)
        scheme, _, secret = headers.get("Authorization", "").partition(" ")
        secret = base64.b64decode(secret).decode().partition(":")[2] if scheme == "Basic" else secret
        self.caller = next((name for name, token in self.tokens.items() if token == secret), None)
        if url.path.startswith(API):
            status, extra, content = self.serve_api(method, url, headers, body)
            self.spent += status != 304
            self.requests.append((method, url.path.removeprefix(API), status))
            left = {
                "X-RateLimit-Remaining": max(0, ALLOWANCE - self.spent),
                "X-RateLimit-Reset": int(time.time()) + 3600,
            }
            return status, {"X-GitHub-Request-Id": "1", "Content-Type": "application/json", **left, **extra}, content
        if url.path.startswith("/logs/"):
            return 200, {}, self.logs[int(url.path.removeprefix("/logs/"))].encode()
        if scheme != "Basic" or not self.caller:
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        if "receive-pack" in target and RIGHTS.get(self.caller, "read") == "read":
            return 403, {}, b""
        return self.serve_git(method, url, headers, body)

    def serve_git(self, method, url, headers, body):
        env = GIT_ENV | {
            "GIT_PROJECT_ROOT": str(self.dir), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": self.caller,
            "REQUEST_METHOD": method, "PATH_INFO": url.path, "QUERY_STRING": url.query,
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        }  # fmt: skip
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        if url.path.endswith("receive-pack"):
            self.moved()
        return int(fields.pop("Status", "200")[:3]), fields, content

    def serve_api(self, method, url, headers, body):
        path, self.query = url.path.removeprefix(API), dict(parse_qsl(url.query))
        matches = ((op, answer, op.pattern.fullmatch(path)) for op, answer in ROUTES if op.method == method)
        operation, answer, found = next(match for match in matches if match[2])
        operation.check_query(self.query)
        self.linked = {}
        try:
            words = self.admit(operation, [unquote(word) for word in found.groups()], body)
            value = answer(self, *words)
        except Failure as failure:
            content = b"" if failure.status < 400 else operation.reply(failure.status, failure.body)
            return failure.status, failure.headers, content
        status = 201 if method == "POST" else 200
        content = operation.reply(status, value)
        tag = f'W/"{hashlib.sha1(content).hexdigest()}"'
        if method == "GET" and headers.get("If-None-Match") == tag:
            return 304, {"ETag": tag}, b""
        link = {"Link": f'<{self.address}{url.path}?{urlencode(self.linked)}>; rel="next"'} if self.linked else {}
        return status, {"ETag": tag, **link}, content

    def admit(self, operation, words, body):
        if self.failures:
            raise self.failures.pop(0)
        if not self.caller:
            raise Failure(401, "Bad credentials")
        if self.spent >= ALLOWANCE:
            raise Failure(403, "API rate limit exceeded")
        if words and "/".join(words[:2]).lower() != self.name:
            raise Failure(404)
        words = [int(word) if word.isdigit() and len(word) < 10 else word for word in words[2:]]
        if operation.method == "GET":
            return words
        self.write_times.append(time.monotonic())
        if self.caller == "weak":
            raise Failure(403, "Resource not accessible by personal access token")
        form = json.loads(body)
        if not operation.accepts(form) or len(form.get("body", "")) > 65536:
            raise invalid("Invalid request.")
        return [*words, form]

    def page(self, items):
        size, number = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        self.linked = self.query | {"page": number + 1} if len(items) > size * number else {}
        return items[size * (number - 1) : size * number]

    def known(self, number):
        if number not in self.issues:
            raise Failure(404)
        return self.issues[number]

    def in_state(self):
        """The newest first."""
        wanted = self.query.get("state", "open")
        return [(number, issue) for number, issue in reversed(self.issues.items()) if wanted in ("all", issue["state"])]

    @route("GET", "//meta")
    def _meta(self):
        return {}

    @route("GET", "")
    def _repository(self):
        rights = {"admin": self.caller == "owner", "push": self.caller != "stranger", "pull": True}
        return self.shown_repository() | {"permissions": rights}

    @route("GET", "/collaborators/{username}/permission")
    def _permission(self, login):
        return {"permission": RIGHTS.get(login, "read"), "user": user(login)}

    @route("GET", "/labels/{name}")
    def _label(self, name):
        if name.lower() not in map(str.lower, self.labels):
            raise Failure(404)
        return {"name": name}

    @route("GET", "/branches/{branch}")
    def _branch(self, name):
        if name not in self.tips:
            raise Failure(404)
        return {"name": name, "commit": {"sha": self.tips[name]}, "protection": {"enabled": False}}

    @route("GET", "/rules/branches/{branch}")
    def _rules(self, name):
        return [{"type": "deletion"}, *({"type": "creation"} for start in self.rules if name.startswith(start))]

    @route("GET", "/issues")
    def _issues(self):
        wanted = set(filter(None, self.query.get("labels", "").lower().split(",")))
        found = [number for number, issue in self.in_state() if wanted <= set(map(str.lower, issue["labels"]))]
        return [self.shown_issue(number) for number in self.page(found)]

    @route("GET", "/issues/{issue_number}")
    def _issue(self, number):
        return self.known(number) and self.shown_issue(number)

    @route("GET", "/issues/{issue_number}/dependencies/blocked_by")
    def _blockers(self, number):
        return [self.shown_issue(blocker) for blocker in self.page(self.known(number)["blockers"])]

    @route("GET", "/issues/{issue_number}/comments")
    def _comments(self, number):
        return self.page(self.known(number)["comments"])

    @route("GET", "/issues/{issue_number}/events")
    def _events(self, number):
        return self.page(self.known(number)["events"])

    @route("POST", "/issues/{issue_number}/comments")
    def _comment(self, number, form):
        return self.known(number) and self.comment(number, form["body"], self.caller)

    @route("GET", "/pulls")
    def _pulls(self):
        head = self.query.get("head")
        found = [
            number for number, pull in self.in_state() if "head" in pull and head in (None, f"acme:{pull['head']}")
        ]
        return [self.shown_pull(number) for number in self.page(found)]

    @route("POST", "/pulls")
    def _open_pull(self, form):
        head, base = form["head"], form["base"]
        if head not in self.tips or base not in self.tips:
            raise invalid("Validation Failed", code="invalid")
        if any(
            (pull.get("head"), pull["state"], "fork" in pull) == (head, "open", False) for pull in self.issues.values()
        ):
            raise invalid("Validation Failed", code="custom", message=f"A pull request already exists for acme:{head}.")
        number = self.open_issue(form["title"], form.get("body", ""), by=self.caller)
        self.issues[number] |= {"head": head, "base": base, "sha": self.tips[head], "draft": form.get("draft", False)}
        self.git("update-ref", f"refs/pull/{number}/head", self.tips[head])
        return self.shown_pull(number)

    @route("GET", "/pulls/{pull_number}")
    def _pull(self, number):
        return self.known(number) and self.shown_pull(number)

    @route("PATCH", "/pulls/{pull_number}")
    def _edit_pull(self, number, form):
        if self.known(number)["state"] != "open" and "base" in form:
            raise invalid(
                "Validation Failed", code="custom", message="Cannot change the base of a closed pull request."
            )
        self.edit_issue(number, **form)
        return self.shown_pull(number)

    @route("GET", "/pulls/{pull_number}/reviews")
    def _reviews(self, number):
        return self.page(self.known(number)["reviews"])

    @route("GET", "/pulls/{pull_number}/comments")
    def _remarks(self, number):
        return self.page(self.known(number)["remarks"])

    @route("GET", "/commits/{ref}/status")
    def _status(self, commit):
        found = list(self.statuses.get(commit, {}).values())
        states = {status["state"] for status in found} or {"pending"}
        state = "failure" if states & {"failure", "error"} else "pending" if "pending" in states else "success"
        return {"state": state, "sha": commit, "total_count": len(found), "statuses": self.page(found)}

    @route("GET", "/commits/{ref}/check-runs")
    def _check_runs(self, commit):
        if self.hides_check_runs:
            raise Failure(403, "Resource not accessible by personal access token")
        return {"total_count": len(found := self.checks.get(commit, [])), "check_runs": self.page(found)}

    @route("GET", "/check-runs/{check_run_id}")
    def _check_run(self, id):
        return next(run for runs in self.checks.values() for run in runs if run["id"] == id)

    @route("GET", "/check-runs/{check_run_id}/annotations")
    def _annotations(self, id):
        return [{"path": "a.py", "start_line": 3, "message": "Unused."}] * self._check_run(id)["output"].get(
            "annotations_count", 0
        )

    @route("GET", "/actions/runs")
    def _workflows(self):
        found = self.workflows.get(self.query["head_sha"], [])
        return {"total_count": len(found), "workflow_runs": self.page(found)}

    @route("GET", "/actions/runs/{run_id}/jobs")
    def _jobs(self, id):
        commit = next(commit for commit, runs in self.workflows.items() if runs[0]["id"] == id)
        runs = [run for run in self.checks.get(commit, []) if run["app"]["slug"] == "github-actions"]
        jobs = [{key: run[key] for key in run.keys() - {"app", "output"}} for run in runs]
        return {"total_count": len(jobs), "jobs": self.page(jobs)}

    @route("GET", "/actions/jobs/{job_id}/logs")
    def _log(self, id):
        raise Failure(302, headers={"Location": f"{self.log_host or self.address}/logs/{id}"})


def invalid(text, **error):
    return Failure(422, text, documentation_url="", **({"errors": [error]} if error else {}))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        forge, body = self.server.forge, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while (
            self.headers.get("Transfer-Encoding")
            and (size := int(self.rfile.readline(), 16)) + len(end := self.rfile.read(size + 2)) > 2
        ):
            body += end[:-2]
        self.path = API * (self.headers["Host"] == "api.github.com") + self.path
        with forge.lock:
            try:
                status, headers, content = forge.serve(self.command, self.path, self.headers, body)
            except Exception:
                forge.faults.append(f"{self.command} {self.path}\n{traceback.format_exc()[-3000:]}")
                status, headers, content = 400, {}, b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_GET

    def do_CONNECT(self):
        """As a proxy, it answers for every host itself, under the certificate in `tls`."""
        self.send_response(200)
        self.end_headers()
        self.server.forge.tunnels.add(self.path)
        with contextlib.suppress(OSError), self.server.forge.tls.wrap_socket(self.connection, True) as inner:
            Handler(inner, self.client_address, self.server)
        self.close_connection = True

    def log_message(self, *_):
        pass
