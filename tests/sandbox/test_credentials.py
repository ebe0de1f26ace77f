import json
import os
import shutil
import socket
import sys

import pytest

from bridge.sandbox import credentials, policies, registries
from bridge.sandbox.site import Site
from bridge.worktree import local_secrets
from protocol.events.agents import Access
from tests.sandbox.conftest import write
from tests.worktree.helpers import sh


@pytest.mark.parametrize(
    "variable",
    [
        "GITHUB_TOKEN=abc",
        "AWS_SECRET_ACCESS_KEY=abc",
        "PGPASSWORD=abc",
        "MYSQL_PWD=abc",
        "SSHPASS=abc",
        "stripe_key=abc",
        "npm_config__authToken=abc",
        "SLACK_WEBHOOK_URL=https://example.com/a",
        "DATABASE_URL=postgres://me:abc@localhost/db",
        "REDIS_URL=redis://:abc@localhost",
        "DB=Server=a;Password=abc",
        "MINE=ghp_0123456789abcdefghij",
    ],
)
def test_these_variables_look_secret(variable):
    assert credentials.looks_secret(*variable.split("=", 1))


@pytest.mark.parametrize(
    "variable",
    [
        "PWD=/a",
        "OLDPWD=/a",
        "TOKENIZERS_PARALLELISM=false",
        "MAX_THINKING_TOKENS=8000",
        "GIT_AUTHOR_NAME=A",
        "GIT_CONFIG_KEY_0=user.name",
        "XAUTHORITY=/a",
        "SKIP_AUTH=1",
        "PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring",
        "DATABASE_URL=postgres://me@localhost:5432/db",
        "MIRROR=https://example.com:8080/@scope/a",
    ],
)
def test_these_do_not(variable):
    assert not credentials.looks_secret(*variable.split("=", 1))


def test_credentials_and_what_the_person_denied_reach_no_check_or_setup(project, monkeypatch):
    usual = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".config/gh/hosts.yml",
        ".codex/auth.json",
        ".claude/.credentials.json",
    ]
    write(project.home, dict.fromkeys([*usual, "diary/a", "taxes/a", "notes/a.txt", "cloud.json"], "planted"))
    claude = {"sandbox": {"filesystem": {"denyRead": ["~/diary"]}}, "permissions": {"deny": ["Read(~/notes/*.txt)"]}}
    codex = 'default_permissions = "mine"\n[permissions.mine.filesystem]\n"~/taxes" = "deny"\n'
    netrc = "machine example.com login me password planted\n"
    write(project.home, {".claude/settings.json": json.dumps(claude), ".codex/config.toml": codex, ".netrc": netrc})
    write(project.home, {"notes/b.md": "ordinary"})
    denies = json.dumps({"permissions": {"deny": ["Read(./.env)", "Read(*.pem)"]}})
    project.commit({".claude/settings.json": denies, ".env": "planted", "deep/down/a.pem": "planted"})
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(project.home / "cloud.json"))
    for name in ("GITHUB_TOKEN", "UV_PUBLISH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "planted")
    monkeypatch.setenv("STRIPE_KEY", "passed-on")

    for how in ({}, {"tree": ""}, {"lane": "setup"}, {"lane": "setup", "reviewed": False}):
        output = project.seen(
            f"env; grep -Rs '' ~ . {project.dir} $NETRC | grep -e planted -e ordinary", env=("STRIPE_KEY",), **how
        )
        assert "planted" not in output and "ordinary" in output and "passed-on" in output
    assert "planted" not in project.seen("env", permissions="all")
    assert project.seen("cat ~/cloud.json", env=("GOOGLE_APPLICATION_CREDENTIALS",)) == "planted"


def test_only_a_setup_can_log_in_to_a_registry_but_all_know_its_address(project, serve, monkeypatch):
    index = serve()
    monkeypatch.setenv("UV_INDEX_URL", f"http://me:in-the-url@{index.host}/simple")
    monkeypatch.setenv("NPM_TOKEN", "in-a-variable")
    npmrc = "registry=https://npm.invalid/\n//npm.invalid/:_authToken=in-npmrc\n//b.invalid/:_authToken=${NPM_TOKEN}\n"
    netrc = "machine 127.0.0.1 login me password in-netrc\nmachine bank.invalid login me password of-the-bank\n"
    write(project.home, {".npmrc": npmrc, ".netrc": netrc})
    show = "env; cat ~/.npmrc ~/.netrc $npm_config_userconfig $NETRC"
    logins = ["in-the-url", "in-a-variable", "in-npmrc", "in-netrc"]

    output = project.seen(show)
    assert not [login for login in logins if login in output]
    assert f"UV_INDEX_URL=http://{index.host}/simple" in output and "registry=https://npm.invalid/" in output
    output = project.seen(f"{show}; curl -fs --netrc http://{index.host}/", lane="setup", reviewed=False)
    assert [login for login in [*logins, "of-the-bank"] if login in output] == logins
    assert index.seen[0][1]["Authorization"]
    assert registries.logins(str(project.dir), os.environ) == {"in-npmrc", "in-netrc", "of-the-bank"}


def test_a_failure_names_the_flags_for_a_withheld_variable_and_a_server_out_of_reach(project, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://me:planted-password@localhost/db")
    psql = 'psql: error: connection to server on socket "/run/postgresql/.s.PGSQL.5432" failed: No such file'
    hint = project.run(f"""echo '{psql}'; test -n "$DATABASE_URL" """).hint
    assert "`--env DATABASE_URL` passes it" in hint and "`--service SOCKET`" in hint
    assert project.run("echo 1 failed; false").hint == ""


def test_git_works_in_a_check_without_the_logins_in_its_settings(project):
    settings = [
        "remote.origin.url https://me:planted-url@example.invalid/a.git",
        "http.extraHeader 'Authorization: Basic planted-header'",
        "--global github.token planted-global",
    ]
    sh(project.dir, "; ".join(f"git config {setting}" for setting in settings))
    own = "cd $TMPDIR && git init -q other && git -C other commit -qm Mine --allow-empty && git -C other log"
    show = f"git config --list && git status && cat ~/.gitconfig {project.dir}/.git/config && {own}"
    for how in ({}, {"tree": ""}):
        output = project.seen(show, **how)
        assert "planted" not in output
        assert "url=https://example.invalid/a.git" in output and "user.name=A" in output and "Mine" in output
    assert "planted" not in project.output("git config --list", lane="setup")


def test_gits_included_settings_hold_in_a_check_without_their_logins(project):
    theirs = '[include]\n\tpath = .gitconfig.local\n[includeIf "gitdir:/"]\n\tpath = "~/dot files/work" # mine\n'
    work = '[user]\nemail = a@work.invalid\n[url "https://me:planted-work@example.invalid/"]\ninsteadOf = w:\n'
    local = "[user]\nname = Included\n[github]\ntoken = planted-local\n"
    write(project.home, {".gitconfig.local": local, "dot files/work": work})
    write(project.home, {".gitconfig": theirs})
    write(project.dir, {".git/more": "[http]\nextraHeader = Authorization: Basic planted-header\n[own]\nkey = kept\n"})
    sh(project.dir, "git config include.path more")
    show = f"git config --list && cat ~/.gitconfig.local ~/dot*/work {project.dir}/.git/more"
    for how in ({}, {"tree": ""}):
        output = project.seen(show, **how)
        assert "planted" not in output
        assert all(kept in output for kept in ("user.name=Included", "user.email=a@work.invalid", "own.key=kept"))
    assert project.output("git config own.key", lane="setup").strip() == "kept"
    assert "planted" not in project.output("git config --list", lane="setup")


def test_a_submodule_keeps_its_own_history_and_its_login(project):
    sh(project.home, "git init -q lib; git -C lib commit -qm Library --allow-empty")
    sh(project.dir, f"git -c protocol.file.allow=always submodule -q add {project.home}/lib; git commit -qm Add")
    for dir in (".", "lib"):
        sh(project.dir, f"git -C {dir} config remote.origin.url https://me:planted-{len(dir)}@example.invalid/a.git")
    output = project.output("git status; git -C lib log; git -C lib remote -v", tree="")
    assert "Library" in output and "planted" not in output
    assert "planted" not in project.seen(f"git status && cat {project.dir}/.git/modules/lib/config")


def test_no_secret_comes_back_by_another_way(project, monkeypatch):
    saved = "GOPROXY=https://me:planted-go@proxy.invalid\nGOPRIVATE=corp.invalid\n"
    sourced = {".zshrc.local": "export A_TOKEN=planted\n", ".keys.sh": "B_TOKEN=planted\n", ".aliases": "X=ordinary\n"}
    start_up = '[ -f ~/.zshrc.local ] && source ~/.zshrc.local\n. "${HOME}/.keys.sh"; . ~/.aliases\n'
    write(project.home, sourced | {".zshenv": start_up, ".config/go/env": saved, "go/pkg/mod/cache/download/a": ""})
    monkeypatch.setenv("GOENV", str(project.home / ".config/go/env"))
    monkeypatch.setenv("MAVEN_OPTS", "-Drepo.password=planted-maven")
    output = project.seen(f"env; cd; cat {' '.join(sourced)}; true")
    assert "planted" not in output
    assert all(kept in output for kept in ("ordinary", "https://proxy.invalid", "GOPRIVATE=corp.invalid"))
    assert "planted-go" in project.seen("env", lane="setup")


def test_the_login_of_a_registry_is_the_word_after_bearer(project):
    write(project.home, {".cargo/credentials.toml": '[registries.work]\ntoken = "Bearer planted-cargo"\n'})
    assert registries.logins(str(project.dir), os.environ) == {"planted-cargo"}


def test_a_container_engines_socket_in_the_home_directory_is_a_service_like_any_other(project, monkeypatch):
    (dir := project.home / ".docker/desktop").mkdir(parents=True)
    monkeypatch.chdir(dir)  # The whole path may be too long for a socket.
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("docker.sock")
        server.listen()
        connect = f"""cd {dir} && {sys.executable} -c 'from socket import *; socket(AF_UNIX).connect("docker.sock")'"""
        assert project.run(connect).outcome == "failed"
        assert project.run(connect, services=(f"{dir}/docker.sock",)).outcome == "passed"


@pytest.mark.parametrize(
    "login",
    [
        "<username>me</username><password>planted-maven</password>",
        "<configuration><httpHeaders><property><name>Private-Token</name>\n<value>planted-maven</value></property>"
        "</httpHeaders></configuration>",
    ],
    ids=["password", "header"],
)
def test_maven_has_its_settings_in_a_check_without_their_logins(project, monkeypatch, login):
    mirror = "<mirror><id>work</id><url>https://work.invalid/</url><mirrorOf>*</mirrorOf></mirror>"
    settings = (
        f"<settings><servers><server><id>work</id>{login}</server></servers><mirrors>{mirror}</mirrors></settings>"
    )
    write(project.home, {".m2/settings.xml": settings})
    monkeypatch.setenv("MAVEN_OPTS", f"-Duser.home={project.home}")  # Java ignores HOME.
    output = project.seen("cat ~/.m2/settings.xml ${MAVEN_OPTS##*=}/.m2/settings.xml")
    assert "planted" not in output and mirror in output
    assert registries.logins(str(project.dir), os.environ) == {"planted-maven"}
    if shutil.which("mvn") and "<password>" in login:  # Once is enough: it is slow to start.
        assert "Cannot access work (https://work.invalid/) in offline" in project.run("mvn -B -o a:b:1:c").output


def test_an_agents_shell_lacks_only_the_untracked_files_that_hold_a_secret(project):
    project.commit({".gitignore": "*.env\n", ".worktreeinclude": "*.env\n", "a.txt": "shared-default"})
    values = {"live": "API_TOKEN=planted", "plain": "PORT=1", "stock": "SECRET=shared-default"}
    values |= {"named": "DB_PASSWORD=planted-too", "its": "GEMINI_API_KEY=planted-its"}
    write(project.dir, {f"{name}.env": text for name, text in values.items()})
    access = Access(permissions="sandbox", writable=(f"{project.dir}/named.env",))
    for dir in (project.dir, project.tree()):
        site = Site(project.trees.pair, str(dir), str(project.root / "temp"))
        policy = local_secrets.hidden_from_shell(policies.for_shell(site, access, os.environ), site, ["GEMINI_API_KEY"])
        assert [name for name in values if policy.right_to(f"{dir}/{name}.env") == "hide"] == ["live"]
