"""Which repository `origin` is, and whose token goes there."""

import json
import os
import shutil

import pytest

from bridge.forge import origin
from bridge.forge.http import route_to
from protocol.forge import Repository
from tests.forge.conftest import trouble
from tests.harness.forges import git
from tests.harness.programs import require

GITHUB, WORK, LOCAL = "https://github.com", "https://git.example.com:8443/code", "http://[::1]:3000"


@pytest.fixture
def place(tmp_path):
    git(tmp_path, "init", "-q", "project")
    (config := tmp_path / ".config/agentbridge").mkdir(parents=True)
    (config / "config.json").write_text(json.dumps({"forges": {at: {"tokenVariable": "WORK"} for at in (WORK, LOCAL)}}))
    return str(tmp_path / "project"), {"HOME": str(tmp_path), "PATH": os.defpath}


def located(place, url):
    git(place[0], "config", "remote.origin.url", url)
    return origin.locate(*place)


def test_each_form_of_address(place):
    git(place[0], "config", "url.git@github.com:.insteadOf", "gh:")
    forms = {
        GITHUB: [
            "https://github.com/o/r.js",
            "https://me:secret@GitHub.com:443/o/r.js.git/",
            "gh:o/r.js",
            "git@github.com:o/r.js.git",
            "ssh://git@ssh.github.com:443/o/r.js.git",
            "github.com:/o/r.js",
        ],
        WORK: [f"{WORK}/o/r.js.git", "ssh://git@git.example.com:2222/o/r.js.git", "gitea@git.example.com:o/r.js"],
        LOCAL: [f"{LOCAL}/o/r.js", "git@[::1]:o/r.js"],
    }
    for forge, urls in forms.items():
        assert [located(place, url) for url in urls] == [Repository(forge, "o/r.js")] * len(urls)


def test_an_alias_of_ssh(place, tmp_path):
    (tmp_path / "ssh_config").write_text("Host second-account\n  HostName github.com\n")
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {require("ssh")} -F {tmp_path}/ssh_config "$@"\n')
    (tmp_path / "ssh").chmod(0o700)
    place[1]["PATH"] = str(tmp_path)
    assert located(place, "git@second-account:o/r.git") == Repository(GITHUB, "o/r")


def test_any_other_is_refused_with_its_remedy(place):
    with trouble("refused", "git remote add origin"):
        origin.locate(*place)
    for url, remedy in {
        "https://me:secret@git.example.com/code/o/r": "abg forge add https://git.example.com/code --key",
        f"{WORK}x/o/r": "abg forge add",
        "https://github.com@other.example/o/r": "abg forge add https://other.example --key",
        "git@github.com.other.example:o/r": "abg forge add https://github.com.other.example --key",
        "http://git.example.com:8443/code/o/r": "plain HTTP",
        "https://github.com/o/..": "on no forge",
        "/srv/git/r.git": "on no forge",
    }.items():
        with trouble("refused", remedy) as raised:
            located(place, url)
        assert "secret" not in str(raised.value)


def test_a_token_is_for_its_own_host(place, tmp_path):
    """With the real `gh`, which gives GH_ENTERPRISE_TOKEN for any host but github.com."""
    project, environ = place
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gh").symlink_to(require("gh"))
    (planted := tmp_path / "project/bin").mkdir()
    shutil.copy(shutil.which("echo"), planted / "gh")
    environ |= {"PATH": f"{planted}:{tmp_path}/bin", "GH_ENTERPRISE_TOKEN": "enterprise"}

    def token(address, **variables):
        return origin.token_for(address, project, environ | variables).value

    with trouble("refused", "gh auth login"):
        token(GITHUB, WORK="work")
    with trouble("refused", "Export WORK"):
        token(WORK, GH_TOKEN="first")
    with trouble("refused", "abg forge add"):
        token("https://other.example", GH_TOKEN="first")
    with trouble("refused", "Copy it again"):
        token(WORK, WORK="two\nlines")
    (tmp_path / ".config/gh").mkdir()
    (tmp_path / ".config/gh/config.yml").write_text('version: "1"\n')
    (tmp_path / ".config/gh/hosts.yml").write_text("github.com:\n  user: me\n  oauth_token: saved\n")
    assert token(GITHUB, GH_TOKEN="first", GITHUB_TOKEN="second") == "first"
    assert (token(GITHUB, GH_TOKEN="", GITHUB_TOKEN="second"), token(GITHUB)) == ("second", "saved")
    assert token(WORK, WORK="work\n", GH_TOKEN="first") == "work"


def test_a_proxy_never_gets_plain_http():
    environ = {"HTTPS_PROXY": "proxy:3128", "no_proxy": "a.example, .example.com"}
    assert [route_to(at, environ).proxy for at in (GITHUB, WORK, LOCAL)] == ["http://proxy:3128", None, None]


def test_the_address_of_an_issue():
    ours = Repository(GITHUB, "o/r")
    assert origin.issue_number("https://github.com/O/R/issues/12#issuecomment-1", ours) == 12
    for other in ("https://github.com/o/r2/issues/12", "https://github.com/o/r/pull/12", "o/r/issues/12"):
        assert origin.issue_number(other, ours) is None
