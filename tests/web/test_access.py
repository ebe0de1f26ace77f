"""Who may use the page, against a real `abg web` on loopback."""

import http.client
import json
import socket
import threading
import time

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from bridge.views.alerts import alert_for
from cli.web import access
from protocol.events.attention import AttentionRaised
from protocol.events.base import Record
from tests.harness import ABG, wait_for
from tests.views.logs import pair_of, write_night
from tests.web.pages import Server, Tab

PUBLIC = "https://laptop.example.ts.net"


def get(server, path="/", **headers):
    link = http.client.HTTPConnection("127.0.0.1", server.port)
    link.request("GET", path, headers=headers)
    with link.getresponse() as response:
        return response.status, dict(response.headers), response.read()


def socket_to(server, origin=""):
    return connect(
        f"ws://127.0.0.1:{server.port}/socket", origin=server.address if origin == "" else origin, proxy=None
    )


def say(link, type, **fields):
    """The answer, or why the socket was closed."""
    link.send(json.dumps({"type": type, **fields}))
    try:
        return json.loads(link.recv())
    except ConnectionClosed as closed:
        return closed.rcvd.code


def stored(sandbox):
    return b"".join(
        path.read_bytes() + bytes(path) for path in sandbox.root.rglob("*") if path.is_file() and not path.is_symlink()
    )


def test_nothing_is_served_without_a_token_and_a_link_gives_one_once(sandbox):
    write_night(pair := pair_of(sandbox))
    server = Server(sandbox, "--public-url", f"{PUBLIC}/")
    status, headers, shell = get(server, f"/p/{pair.id}/t1")
    assert (status, shell) == (200, get(server, Host=PUBLIC.removeprefix("https://"))[2]) and b"upload" not in shell
    assert "default-src 'none'" in headers["Content-Security-Policy"] and "Set-Cookie" not in headers
    assert [get(server, Host=host)[0] for host in ("example.org", f"localhost:{server.port}")] == [403, 403]
    assert get(server, "/static/../access.py")[0] == 404
    for origin in (None, "null", "https://example.org", f"http://127.0.0.1:{server.port + 1}"):
        with pytest.raises(InvalidStatus, match="403"), socket_to(server, origin):
            pass

    def greet(type, **fields):
        with socket_to(server, PUBLIC) as link:
            return say(link, type, **fields)

    assert [greet("show", address="/", number=1), greet("pair", code=""), greet("pair", code="x")] == [1000, 4400, 4400]
    assert greet("hello", device="../lock", nonce="1") == 4401
    assert server.code.encode() not in stored(sandbox)
    device = greet("pair", code=server.code)
    assert greet("pair", code=server.code) == 4400 and device["token"].encode() not in stored(sandbox)
    for token, outcome in ((access.hashed(device["token"]), 4401), (device["token"], device)):
        with socket_to(server) as link:
            say(link, "hello", device=device["device"], nonce="1")
            assert say(link, "token", token=token) == outcome

    url = sandbox.abg_json("web", "link")["url"]
    with socket_to(server) as link:  # A browser that has a token stays one device.
        assert say(link, "pair", code=url.partition("#")[2], device=device["device"], token=device["token"]) == device
        assert "Retry failed uploads" in say(link, "show", address=f"/p/{pair.id}", number=1)["html"]
        for verb, target in (("addcheck", "t2"), ("stop", "")):
            assert not say(link, "act", number=1, nonce="n", do=verb, target=target, pair=pair.id)["ok"]
    assert url.startswith(f"{PUBLIC}/#") and len(sandbox.abg_json("web", "devices")["devices"]) == 1

    asked = Record(1, 0, AttentionRaised("a1", "question", "Tabs?"))
    assert alert_for(pair, asked)["url"] == f"{PUBLIC}/?entry={pair.id}.a1"
    server.stop()
    assert alert_for(pair, asked)["url"] is None


def test_a_link_expires(tmp_path, monkeypatch):
    door, now = access.Access(str(tmp_path)), time.time()
    early, late = (door.make_link("").removeprefix("/#") for _ in range(2))
    for code, seconds, works in ((early, 590, True), (late, 610, False)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        assert door.spend(code) == works


def test_words_that_are_sent_again_over_a_new_link_count_once(standin):
    pair, server = pair_of(standin), Server(standin)
    words = {"nonce": "n", "do": "send", "target": "claude", "text": "Hello", "pair": pair.id}
    known = {}
    for number in (1, 2):
        with socket_to(server) as link:
            welcome = say(link, "pair", code=server.code, **known)
            known = {"device": welcome["device"], "token": welcome["token"]}
            assert say(link, "act", number=number, **words)["ok"]
    assert [message["text"] for message in standin.history(from_="human")] == ["Hello"]


def test_the_browser_is_opened_with_no_link_in_its_command_line_and_no_log_gets_one(sandbox):
    (opener := sandbox.bin / "opener").write_text(
        '#!/bin/sh\necho "$1" > "$HOME/opening"; mv "$HOME/opening" "$HOME/opened"\n'
    )
    opener.chmod(0o700)
    terminal = sandbox.terminal("abg", "web", "--port", "0", env={"BROWSER": opener})
    wait_for((sandbox.home / "opened").exists)
    page = sandbox.state / "web/open.html"
    assert (sandbox.home / "opened").read_text() == f"{page.as_uri()}\n" and page.stat().st_mode & 0o077 == 0
    terminal.wait_for(page.read_text().partition("url=")[2].partition('"')[0])
    sandbox.terminal("abg", "web", "link").wait_for("█")
    assert "running already" in sandbox.abg("web", "--port", "0", check=False).stderr
    sandbox.abg("web", "revoke", "--all")
    assert not page.exists() and not any((sandbox.state / "web/links").iterdir())

    with open(log := sandbox.project / "web.log", "w") as file:
        sandbox.spawn(ABG, "web", "--port", "0", stdout=file, env={"AGENTBRIDGE_STATE_DIR": sandbox.root / "other"})
    assert "#" not in wait_for(log.read_text)
    ours, its = socket.socketpair()  # What Node gives a child for a pipe.
    with ours, its, ours.makefile() as lines:
        sandbox.spawn(ABG, "web", "--port", "0", stdout=its, env={"AGENTBRIDGE_STATE_DIR": sandbox.root / "third"})
        assert "/#" in lines.readline()


def test_bad_input_and_agents_are_refused(sandbox):
    def code(*words, **options):
        return sandbox.abg_json("web", *words, check=False, **options)["code"]

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert code("--port", taken.getsockname()[1]) == "port_busy"
    assert [code("--public-url", "http://laptop"), code("revoke"), code("revoke", "0" * 8)] == [
        "usage",
        "usage",
        "unknown_id",
    ]
    assert code("link") == "not_serving"
    agents = {"AGENTBRIDGE_PAIR_DIR": pair_of(sandbox).dir}
    assert {code(*words, env=agents) for words in ([], ["devices"], ["revoke", "--all"])} == {"not_the_person"}
    assert code("link", env={"CLAUDECODE": "1"}) == "not_the_person"
    shed = sandbox.run("sh", "-c", f"env -u AGENTBRIDGE_PAIR_DIR {ABG} web link --json; true", env=agents)
    assert json.loads(shed.stdout)["code"] == "not_the_person"


def test_a_sandboxed_command_finds_no_link_or_token_and_plants_no_device(team):
    Server(team)
    (profile := team.home / ".config/chromium").mkdir()
    (profile / "storage").write_text("a token")
    devices = team.state / "web/devices"
    probe = f"ls {team.state}/web/links/* || cat {profile}/storage || echo hidden; mkdir -p {devices}; : >{devices}/1"
    team.abg("check", "add", "probe", probe)
    assert "hidden" in team.abg_json("check", "run", check=False)["runs"][0]["output"].splitlines()
    assert not any(devices.iterdir())


def test_a_revoked_device_is_cut_off_at_once_and_a_stranger_on_the_port_gets_no_token(sandbox, browser):
    write_night(pair_of(sandbox))
    tab = Tab(browser, "phone", (server := Server(sandbox)).link)
    tab.sees("May the bar use colour?")
    device = tab.page.evaluate("JSON.parse(localStorage.device)")
    assert "#" not in tab.page.url and tab.page.context.cookies() == []
    late = Tab(browser, "phone", server.link)
    late.sees("This link was used already")
    late.check("locked")

    heard = []

    def pose(link):
        heard.append(link.recv())
        link.send(json.dumps({"type": "proof", "proof": "guess"}))
        heard.extend([*link, "closed"])

    server.stop()
    with serve(pose, "127.0.0.1", server.port) as stranger:
        threading.Thread(target=stranger.serve_forever).start()
        wait_for(lambda: "closed" in heard)
    assert device["token"] not in "".join(heard)

    server.start()
    expect(tab.page.locator("#offline")).to_be_empty()
    sandbox.abg("web", "revoke", device["device"])
    tab.sees("no longer paired")
    assert "colour" not in tab.page.content() and tab.page.evaluate("localStorage.length") == 0
    assert "revoked" in sandbox.abg("web", "devices").stdout


@pytest.mark.soak
def test_the_demo_opens_its_morning_and_goes_on_with_an_answer(sandbox, browser):
    terminal = sandbox.terminal("abg", "demo", "--web")
    terminal.wait_for("Ctrl-C ends the demo", timeout=150)
    tab = Tab(browser, "desktop", next(word for word in terminal.screen().split() if word.startswith("http://")))
    tab.page.get_by_role("textbox").fill("Atom")
    tab.press("Send answer")
    tab.sees("It has t1, t2, t4 and t3")
    terminal.send("\x03")
    assert terminal.wait_exit() == 0
