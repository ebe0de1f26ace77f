"""`abg hub` and `abg worker join`, against the real nats-server on loopback."""

import json
import os
import plistlib
import signal
import socket
import subprocess
import sys

import anyio
import nats.errors
import psutil
import pytest
from msgspec.structs import replace

from bridge.admin import service_units
from bridge.fleet import broker, hub_server, places, records
from bridge.worktree import known_secrets
from protocol.errors import Refused
from store.pairs import pair_at
from tests.harness import ABG, wait_for
from tests.harness.fleet import install_nats
from tests.harness.programs import require


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def home(sandbox):
    install_nats(sandbox)
    yield sandbox
    hub_server.stop(str(sandbox.state))


def refusal(sandbox, *words, **options):
    done = sandbox.abg(*words, check=False, **options)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False), done.stderr
    return done.stderr


def logs_in(login):
    async def attempt():
        async with broker.connected(login) as account:
            await account.prepare()

    try:
        anyio.run(attempt)
    except broker.LoginRefused:
        return False
    return True


async def eavesdrop(ann, bob):
    """Bob listens to everything, while Ann's home stores code for her and sends her a frame."""
    async with broker.connected(ann) as hers, broker.connected(bob) as his:
        heard, own = await his.client.subscribe(">"), await hers.client.subscribe("abg.frame.>")
        await his.client.flush()
        await hers.streams.add_stream(name="ABG_CODE_ann", subjects=["abg.code.ann"])
        await hers.streams.publish("abg.code.ann", b"code for ann")
        await hers.client.publish("abg.frame.home.ann", b"frame for ann")
        assert (await own.next_msg(10)).data == b"frame for ann"
        with pytest.raises(nats.errors.NoRespondersError):
            await hers.client.request("anybody", timeout=10)
        await his.client.publish("abg.frame.home.ann", b"forged")
        assert (await heard.next_msg(10)).data == b"forged"  # And nothing before it.
        await hers.client.publish("abg.frame.home.ann", b"true")
        assert (await own.next_msg(10)).data == b"true"
        assert "ABG_CODE_ann" not in [stream.config.name for stream in await his.streams.streams_info()]


def test_a_hub_lets_in_only_whom_it_invited_and_keeps_them_apart(home):
    address, base = free_address(), str(home.state)
    # So that its certificate is not yet valid by anybody else's clock.
    (ahead := home.bin / "openssl").write_text(
        f'#!/bin/sh\nexec {require("faketime")} -f +3d {require("openssl")} "$@"'
    )
    ahead.chmod(0o700)
    home.abg("hub", "start", "--listen", address)
    server = psutil.Process(hub_server.pid(base))
    assert [":".join(map(str, each.laddr)) for each in server.net_connections() if each.status == "LISTEN"] == [address]
    tokens = [home.abg("hub", "invite", name).stdout for name in ("ann", "bob")]
    assert [len(token.split()) for token in tokens] == [1, 1]
    ann, bob = (records.read_token(token).login for token in tokens)
    anyio.run(eavesdrop, ann, bob)
    assert not any(map(logs_in, [replace(ann, password=bob.password), replace(ann, user="", password="")]))
    with pytest.raises(broker.Untrusted):
        logs_in(replace(ann, certificate=""))

    home.abg("hub", "revoke", "bob")
    assert (logs_in(ann), logs_in(bob)) == (True, False)
    assert [path for path in (home.state / "hub").iterdir() if path.stat().st_mode & 0o077] == []
    assert ann.password not in (home.state / "hub" / "server.log").read_text() + str(
        server.as_dict(["cmdline", "environ"])
    )
    shown = (home.state / "hub" / "hub.conf").read_text() + (key := (home.state / "hub" / "key.pem").read_text())
    masked = known_secrets.mask_of(pair_at(str(home.project), "main", base)).text(shown)
    assert ann.password not in masked and key.split("\n")[2] not in masked

    server.kill()
    wait_for(lambda: not hub_server.pid(base))
    down = json.loads(home.abg("hub", "status", "--json", check=False).stdout)
    assert "abg hub start" in down["error"] and [row["presence"] for row in down["workers"]] == ["unknown"]
    hub_server.revive(base)
    assert (logs_in(ann), logs_in(bob)) == (True, False)
    home.abg("hub", "stop")
    hub_server.revive(base)
    assert not hub_server.pid(base)
    home.abg("hub", "start")
    assert home.abg("hub", "invite", "ann").stdout == tokens[0] and logs_in(ann)
    checks = json.loads(home.abg("doctor", "--json", check=False).stdout)["checks"]
    (found,) = [check for check in checks if check["name"] == "hub"]
    is_old = bool(hub_server.lacks_fixes(home.run("nats-server", "-v").stdout))
    assert (found["status"], "security fixes" in found["detail"]) == ("warn" if is_old else "ok", is_old)


def test_what_keeps_a_hub_from_starting_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal(home, "hub", "start", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert "no hub here" in refusal(home, "hub", "invite", "w1")
    assert "an address and a port" in refusal(home, "hub", "start", "--listen", "4222")
    assert "not on PATH" in refusal(home, "hub", "start", "--listen", free_address(), env={"PATH": home.home})
    as_agent = f"env -u AGENTBRIDGE_PAIR_DIR {ABG} hub invite w1; {ABG} worker join -; true"
    assert home.run("sh", "-c", as_agent, env={"AGENTBRIDGE_PAIR_DIR": "x"}).stderr.count("terminal of your own") == 2
    without = "import sys; sys.modules['nats'] = None; from agentbridge_entry import main; sys.exit(main())"
    assert "extra `workers`" in home.run(sys.executable, "-c", without, "hub", "start", check=False).stderr


def test_an_existing_server_serves_if_each_worker_has_its_own_account(home):
    address, dir = free_address(), home.root / "theirs" / "hub"
    dir.mkdir(parents=True)
    words = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1 -keyout {dir}/key.pem"
    (dir / "ca.pem").write_text(home.run("openssl", *words.split()).stdout)
    users = {name: {"user": name, "password": f"password of {name}"} for name in "abc"}
    accounts = {
        "A": {"jetstream": "enabled", "users": [users["a"], users["b"]]},
        "C": {"jetstream": "enabled", "users": [users["c"]]},
    }
    tls = {"cert_file": "ca.pem", "key_file": "key.pem", "timeout": 10}
    settings = {"listen": address, "jetstream": {"store_dir": "store"}, "tls": tls, "accounts": accounts}
    (dir / "conf").write_text(json.dumps(settings | {"authorization": {"timeout": 15}}, indent=1))
    with open(dir / "log", "w") as log:
        home.spawn("nats-server", "-c", "conf", cwd=dir, stderr=log)
    wait_for(lambda: "Server is ready" in (dir / "log").read_text())

    assert "--ca" in refusal(home, "hub", "start", "--url", address)
    home.abg("hub", "start", "--url", f"nats://{address}", "--ca", dir / "ca.pem")
    token = home.abg("hub", "invite", "w1", "--user", "a", input="password of a\n").stdout
    assert logs_in(records.read_token(token).login)
    assert "each other's work" in refusal(home, "hub", "invite", "w2", "--user", "b", input="password of b")
    assert "refuses the login" in refusal(home, "hub", "invite", "w2", "--user", "c", input="wrong")
    home.abg("hub", "invite", "w2", "--user", "c", input="password of c")
    assert [row["name"] for row in home.abg_json("hub", "status")["workers"]] == ["w1", "w2"]


def test_a_worker_keeps_its_token_and_says_why_it_cannot_work(home):
    home.abg("hub", "start", "--listen", free_address())
    token, said = home.abg("hub", "invite", "w1").stdout, home.root / "said"
    there = {"AGENTBRIDGE_STATE_DIR": home.root / "worker"}

    def join(*words, input=""):
        with open(said, "w") as stderr:
            process = home.spawn(ABG, "worker", "join", *words, env=there, stdin=subprocess.PIPE, stderr=stderr)
        process.stdin.write(input.encode())
        process.stdin.close()
        wait_for(lambda: "Joined" in said.read_text(), context=said.read_text)
        return process

    flags = ("-", "--jobs", "3", "--permissions", "all")
    assert "Codex is not on PATH" in refusal(home, "worker", "join", *flags, input=token, env=there)
    assert token.strip() not in refusal(home, "worker", "join", token.strip(), env=there)
    other = records.token_of(replace(records.read_token(token), version="0.0.1"))
    assert "from abg 0.0.1" in refusal(home, "worker", "join", "-", input=other, env=there)
    home.use_standin_codex()
    home.use_standin_claude()
    first = join(*flags, input=token)
    twin = {"AGENTBRIDGE_STATE_DIR": home.root / "twin"}
    assert "joined as w1 already" in refusal(home, "worker", "join", *flags, input=token, env=twin)
    first.send_signal(signal.SIGTERM)
    assert first.wait(30) == 0

    unit = home.abg("worker", "unit", env=there | {"MY_TOKEN": "hush"}).stdout
    assert '"worker" "join"\n' in unit and str(home.bin) in unit and "hush" not in unit
    second = join()
    (row,) = home.abg_json("hub", "status")["workers"]
    assert (row["presence"], row["jobs"]) == ("present", 3)
    home.abg("hub", "revoke", "w1")
    assert second.wait(30) == 1 and "has revoked w1" in said.read_text()


def test_a_launchd_agent_joins_again_only_after_a_failure():
    agent = plistlib.loads(service_units.worker_agent({"PATH": "/a b"}).encode())
    assert agent["ProgramArguments"][-2:] == ["worker", "join"] and agent["KeepAlive"] == {"SuccessfulExit": False}


@pytest.mark.parametrize(
    ("version", "lacks"),
    [("2.9.10", 1), ("2.10.27", 1), ("2.11.15", 1), ("2.11.16", 0), ("2.12.6", 1), ("2.14.0", 0), ("3.0.0-RC.1", 0)],
)
def test_a_server_without_the_security_fixes_is_known(version, lacks):
    assert bool(hub_server.lacks_fixes(version)) == lacks


def test_a_token_is_taken_whole_or_not_at_all():
    invitation = records.Invitation("w1", records.Login("tls://hub:4222", "w1", os.urandom(24).hex()))
    token = records.token_of(invitation)
    assert records.read_token(f" {token[:40]}\r\n{token[40:]}\n") == invitation
    for bad in ("", "é", token[:-3], token[:-20], records.token_of(replace(invitation, name="../w1"))):
        with pytest.raises(Refused, match="no whole token"):
            records.read_token(bad)


def test_projects_share_a_workers_places(tmp_path):
    steps = [("a", 2, 3), ("b", 2, 3), ("a", 3, 3), ("a", 2, 1), ("a", 0, 3), ("b", 4, 3)]
    assert [places.reserve(str(tmp_path), *step) for step in steps] == [2, 1, 2, 2, 0, 3]
