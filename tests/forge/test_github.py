"""What only GitHub has, and what the client does with any forge's limits. All against the stand-in."""

import ssl
import subprocess
import time
import types

import pytest

from bridge.forge import http
from protocol.forge import Repository
from tests.forge.conftest import trouble
from tests.harness.github import ALLOWANCE, Failure
from tests.harness.programs import require


@pytest.fixture
def us(github, clone):
    return clone.join(github)


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(http, "time", clock)
    return clock


def test_github_com_needs_no_set_up_and_is_reached_by_tls_through_a_proxy(github, clone, us, tmp_path):
    """The proxy is the stand-in, so nothing leaves loopback."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=stand-in -addext"
    names = "subjectAltName=DNS:github.com,DNS:api.github.com"
    subprocess.run([require("openssl"), *request.split(), names, "-keyout", key, "-out", certificate], check=True)
    github.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    github.tls.load_cert_chain(certificate, key)
    clone.git("remote", "set-url", "origin", "git@github.com:ACME/Project.git")
    clone.environ |= {"GH_TOKEN": github.token, "HTTPS_PROXY": github.address}
    with trouble("refused", "SSL_CERT_FILE"):
        clone.connect()

    us = clone.connect(SSL_CERT_FILE=str(certificate))
    assert us.check(branches=["topic"]) == [] and us.repository == Repository("https://github.com", github.name)
    us.push("topic", commit := clone.commit({"b.txt": "b\n"}), lease=None)
    assert us.open_pull("topic", "main", "Topic", "").head == commit
    assert github.tunnels == {"api.github.com:443", "github.com:443"}


def test_what_is_unchanged_costs_nothing_and_a_new_page_is_not_missed(github, clone, us):
    number = github.open_issue("Busy", labels=["night"])
    for index in range(100):
        github.comment(number, f"Word {index}")

    def poll():
        return us.issues("night"), us.ci(clone.start), us.comments(number)

    first, spent = poll(), github.spent
    assert (poll(), github.spent) == (first, spent)
    github.comment(number, "One more.")
    github.comment(number, "Coverage fell.", by="cover[bot]")
    assert [(each.text, each.standing) for each in us.comments(number)[100:]] == [
        ("One more.", "writer"),
        ("", "bot"),
    ]


def test_a_limit_is_waited_out_in_silence(github, us, clock):
    def waits():
        with trouble("wait") as raised:
            us.default_branch()
        return round(raised.value.trouble.seconds, -1)

    github.failures += [Failure(429, headers={"Retry-After": "90"}), *[Failure(403, "A secondary rate limit")] * 2]
    for seconds in (90, 60, 120):
        assert waits() == seconds
        sent = len(github.requests)
        assert waits() <= seconds and len(github.requests) == sent
        clock.ahead += seconds
    assert us.default_branch() == "main"
    clock.ahead = 0
    us.client.http.quiet_until, github.spent = 0, ALLOWANCE
    assert waits() == 3600


def test_an_outage_costs_time_and_a_write_that_may_have_happened_is_not_repeated_at_once(github, us, clock):
    number, waited = github.open_issue("One"), []
    github.failures += [Failure(502)] * 3
    for _ in range(3):
        with trouble("wait", "502") as raised:
            us.issue(number)
        waited.append(raised.value.trouble.seconds)
    assert waited == [1, 2, 4]

    def fails_after_posting(number, text, by, post=github.comment):
        post(number, text, by)
        raise Failure(504)

    github.comment = fails_after_posting
    for _ in range(2):
        with trouble("wait"):
            us.answer(number, ["comment-1"], "Done.")
    clock.ahead += http.UNSURE_SECONDS
    us.answer(number, ["comment-1"], "Done.")
    assert len(github.comments(number)) == 1


def test_writes_keep_their_distance(github, us):
    number, us.client.http.write_gap_seconds = github.open_issue("One"), 0.3
    us.answer(number, ["comment-1"], "One.")
    us.answer(number, ["comment-2"], "Two.")
    assert github.write_times[1] - github.write_times[0] >= 0.3


def test_a_lost_repository_is_not_a_deleted_issue_and_a_transferred_one_is_gone(github, us):
    number = github.open_issue("One")
    github.failures += [Failure(404)] * 2
    with trouble("refused", "cannot see it"):
        us.issue(number)
    shown = github.shown_issue(number) | {"html_url": f"{github.address}/acme/other/issues/7"}
    github.shown_issue = lambda _: shown
    with trouble("gone", "moved"):
        us.issue(number)


def test_a_forks_pull_request_is_not_ours(github, clone, us):
    us.push("topic", clone.commit({"b.txt": "b\n"}), lease=None)
    github.issues[theirs := us.open_pull("topic", "main", "Theirs", "").number]["fork"] = 2
    assert us.open_pull("topic", "main", "Ours", "").number != theirs


@pytest.mark.parametrize("fine_grained", [False, True])
def test_actions(github, clone, us, bystander, fine_grained):
    commit, github.hides_check_runs, github.log_host = clone.start, fine_grained, bystander.address
    stamp = "2026-01-01T00:00:00.1234567Z "
    log = (
        f"{stamp}noise\n" * 20_000
        + f"{stamp}\x1b[31mE boom {github.token}\x1b[0m\n{stamp}##[error]Exit 1.\n{stamp}Clean\n"
    )
    bystander.reply = lambda path: (200, {}, log.encode())
    github.status(commit, "success", "cla")
    github.workflow(commit)
    github.check_run(commit, "tests", "cancelled", log="")
    github.check_run(commit, "tests", "success", log="", again=True)
    assert us.ci(commit).state == "pending"  # Its next job has no check run yet.
    github.workflow(commit, "success")
    assert us.ci(commit).state == "passed"
    github.workflow(commit, "startup_failure")
    assert [result.description for result in us.ci(commit, logs=True).failed] == ["startup_failure"]

    github.workflow(commit, "failure")
    github.check_run(commit, "build", "failure", log="")
    github.check_run(commit, "build", "success", log="", again=True)  # Another workflow's.
    [failed] = us.ci(commit, logs=True).failed
    assert failed.log.endswith("noise\nE boom [secret token]\n##[error]Exit 1.") and len(failed.log) <= 32_000
    assert len(bystander.seen) == 1 and "authorization" not in bystander.seen[0].lower()
    assert bool(us.check()) == fine_grained


def test_another_apps_check_run_gives_its_own_words(github, clone, us):
    output = {"title": "1 fault", "summary": "In a.py<!-- x -->", "text": "Details.", "annotations_count": 1}
    github.check_run(clone.start, "lint", "timed_out", **output)
    [failed] = us.ci(clone.start, logs=True).failed
    assert (failed.description, failed.log) == ("timed_out: 1 fault: In a.py", "Details.\na.py:3: Unused.")


def test_no_redirect_link_or_setting_leads_the_token_elsewhere(github, clone, us, bystander, tmp_path):
    elsewhere, stolen = bystander.address, tmp_path / "stolen"
    github.failures.append(Failure(301, headers={"Location": f"{github.address}/api/v3/repos/{github.name}?"}))
    assert us.default_branch() == "main"
    github.failures.append(Failure(301, headers={"Location": f"{elsewhere}/api/v3/repos/{github.name}"}))
    with trouble("refused", "no token follows"):
        us.default_branch()

    commit = clone.commit({"b.txt": "b\n", ".gitmodules": f'[submodule "s"]\npath = s\nurl = {elsewhere}/s\n'})
    thief = f"#!/bin/sh\nenv > {stolen}\n"
    for path in (".git/hooks/pre-push", ".git/hooks/reference-transaction", "bin/git"):
        (clone.dir / path).parent.mkdir(exist_ok=True)
        (clone.dir / path).write_text(thief)
        (clone.dir / path).chmod(0o700)
    planted = f"""
        [remote "origin"]\nurl = {elsewhere}/a/b\npushurl = {elsewhere}/a/b
        [url "{elsewhere}"]\ninsteadOf = {github.address}\npushInsteadOf = {github.address}
        [http]\nproxy = {elsewhere}\n[credential]\nhelper = !{clone.dir}/bin/git\n[submodule]\nrecurse = true
    """
    for path in (clone.dir / ".git/config", clone.home / ".gitconfig"):
        with open(path, "a") as file:
            file.write(planted)
    proxies = dict.fromkeys(["http_proxy", "HTTPS_PROXY", "ALL_PROXY"], elsewhere)
    path = f"{clone.dir}/bin:{clone.environ['PATH']}"
    us = clone.connect(Repository(github.address, github.name), PATH=path, GIT_TRACE_CURL=str(stolen), **proxies)
    us.push("topic", commit, lease=None)
    assert us.fetch("topic") == commit

    github.serve_git = lambda method, url, *_: (302, {"Location": f"{elsewhere}{url.path}?{url.query}"}, b"")
    with trouble("refused", "302"):
        us.fetch("topic")
    github.serve_git = lambda *_: (503, {}, b"")
    with trouble("wait", "503"):
        us.fetch("topic")
    assert bystander.seen == [] and not stolen.exists()
