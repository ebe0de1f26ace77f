"""`abg forge` and `abg doctor`, and that no agent, check or log gets a forge's token."""

import json

import pytest

from bridge.standins.script import Shell
from tests.harness import ABG
from tests.harness.forges import KEY
from tests.harness.project import Run, approval, done, make_repository

TOKEN, GITHUB_TOKEN = "plain-words-that-look-harmless", "planted-for-github"


def finding(sandbox, *flags, **options):
    checks = sandbox.abg_json("doctor", *flags, check=False, **options)["checks"]
    return next(f"{each['status']} {each['detail']}" for each in checks if each["name"] == "forge")


def test_adding_a_forge_and_checking_its_token(team, github):
    def refusal(*words):
        return team.abg(*words, check=False).stderr

    github.adopt(team)
    team.abg("forge", "rm", github.address)
    (team.project / ".agentbridge").mkdir()
    own = {"forges": {github.address: {"tokenVariable": KEY}}}
    (team.project / ".agentbridge/config.json").write_text(json.dumps(own))
    assert finding(team).startswith("skip") and github.requests == []

    assert "Plain HTTP" in refusal("forge", "add", "http://git.example.com", "--key", KEY)
    for mistake in (["https://me:hush@git.example.com", "--key", KEY], ["git.example.com", "--key", "KEY=hush"]):
        assert (said := refusal("forge", "add", *mistake)) and "hush" not in said
    assert f"`abg forge add {github.address} --key {KEY}`" in refusal("forge", "add", f"{github.url}.git", "--key", KEY)
    team.abg("forge", "add", f"{github.address}/api/v3/", "--key", KEY)
    assert team.abg_json("forge", "list")["forges"] == [{"url": github.address, "key": KEY, "set": True}]
    assert finding(team).startswith(f"ok The token from {KEY} can push to {github.url}")
    assert finding(team, env={KEY: github.weak_token()}).startswith(f"fail {github.url} takes no push")
    assert "no agent or check gets" in refusal("run", "spec.md", "--check", "t:true", "--env", KEY)

    team.run("git", "remote", "set-url", "origin", "git@github.com:o/r.git")
    assert "was not contacted" in finding(team)
    assert finding(team, "--forge").startswith("fail There is no token for https://github.com")


@pytest.mark.real
@pytest.mark.parametrize("mode", ["all", pytest.param("sandbox", marks=pytest.mark.soak)])
@pytest.mark.parametrize("builder", ["claude", pytest.param("codex", marks=pytest.mark.soak)])
def test_the_token_reaches_only_the_daemon(sandbox, mode, builder):
    models = [sandbox.use_real_claude(), sandbox.use_real_codex()]
    make_repository(sandbox)
    sandbox.abg("forge", "add", "https://git.example.com", "--key", KEY)
    sandbox.env |= {KEY: TOKEN, "COPY": TOKEN, "GH_TOKEN": GITHUB_TOKEN, "PLAIN": "is-inherited"}
    for name in (".bashrc", ".bash_profile"):
        (sandbox.home / name).write_text(f"export {KEY}={TOKEN}\n" * ((builder, mode) != ("codex", "all")))
    sandbox.env["SHELL"] = "/bin/bash"
    look, gate = (
        "{ env; cat /proc/$$/environ; } | tr -c '[:print:]' '\\n' | grep -e harmless -e planted-for -e is-inh",
        sandbox.gate(),
    )
    scripts = [sandbox.claude_script, sandbox.codex_script][:: 1 if builder == "claude" else -1]
    turn = f"{ABG} forge add https://other.example --key {KEY}"
    scripts[0].on("Build task", Shell(f"{look} > hello.txt; {turn}; true"), gate, done(), f"It is {TOKEN}.")
    scripts[1].on("Review task", approval(), "Approved.")
    check = f"clean:grep -q is-inherited hello.txt && ! {{ cat hello.txt; {look}; }} | grep -v is-inh"
    run = Run(
        sandbox,
        "spec.md",
        "--check",
        check.replace("harmless", "harm[l]ess"),
        "--to",
        builder,
        "--permissions",
        mode,
    )
    sandbox.wait_for(lambda: gate.reached() or run.process.poll() is not None, timeout=90)
    assert gate.reached(), run.end()
    holders = {process.pid for process in sandbox.processes() if TOKEN in process.environ().values()}
    assert holders == {run.process.pid, sandbox.status()["daemon"]["pid"]}
    gate.open()
    assert run.end()[0] == 0, run.progress
    assert len(sandbox.abg_json("forge", "list")["forges"]) == 1
    assert not any(model.saw(GITHUB_TOKEN) for model in models)
    files = [path for path in sandbox.state.rglob("*") if path.is_file()]
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []
