"""What a check and a set-up reach. Addresses from 127.0.0.2 up stand for other machines."""

import base64
import os
import shlex
import socket
import sys

import pytest

from tests.sandbox.conftest import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="describes bubblewrap")


def reached(project, servers, options="", **how):
    lines = [f"curl -fs {options} http://{server.host}/ >/dev/null && echo {name}" for name, server in servers.items()]
    return project.output("; ".join([*lines, ":"]), **how)


def test_a_check_reaches_the_services_that_were_named_and_no_others(project, serve):
    servers = {"named": serve(), "other": serve()}
    port = str(servers["named"].server_port)
    assert reached(project, servers, services=(port,)).split() == ["named"]
    assert project.output(f"curl -fs http://localhost:{port}/; yes | head -1", services=(port,)) == "servedy\n"
    assert project.run("exit 7", services=(port,)).exit_code == 7

    path = os.path.join(os.environ["XDG_RUNTIME_DIR"], "db.sock")
    connect = f"{shlex.quote(sys.executable)} -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        assert project.run(connect).outcome == "failed"
        project.output(connect, services=(path,))


def test_a_setup_on_unreviewed_files_reaches_only_registries(project, serve, monkeypatch):
    servers = {"local": serve(), "npm": serve("127.0.0.2"), "uv": serve("127.0.0.3"), "allowed": serve("127.0.0.4")}
    servers |= {"planted": serve("127.0.0.5"), "database": serve()}
    monkeypatch.setenv("PIP_INDEX_URL", f"http://{servers['local'].host}/simple")
    write(project.home, {".npmrc": f"registry=http://{servers['npm'].host}/\n# http://{servers['planted'].host}/\n"})
    project.commit({"pyproject.toml": f'[[tool.uv.index]]\nurl = "http://{servers["uv"].host}/simple"\n'})
    script = "\n".join(
        f"curl -fs $1 http://{server.host}/ >/dev/null && echo {name}" for name, server in servers.items()
    )
    write(project.tree(), {".npmrc": f"registry=http://{servers['planted'].host}/\n", "install": f"{script}\n:"})

    for tunnel in ("", "--proxytunnel"):
        output = project.output(f"sh install {tunnel}", lane="setup", reviewed=False, hosts=("127.0.0.4",))
        names, _, note = output.partition("[")
        assert names.split() == ["local", "npm", "uv", "allowed"]
        assert f"refused {servers['planted'].host}" in note and "--allow-host" in note
    assert project.output("sh install '--noproxy 127.0.0.5'", lane="setup", reviewed=False).count("planted") == 0
    assert not servers["planted"].seen and not servers["database"].seen
    assert project.output("sh install", lane="setup", reviewed=True).split() == list(servers)


def test_a_registry_is_reached_through_the_persons_own_proxy(project, serve, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("http_proxy", f"http://me:hunter22@{proxy.host}")
    command = "curl -fs http://$name/a; echo $http_proxy"
    for name in ("registry.invalid", "other.invalid"):
        output = project.output(f"name={name}; {command}", lane="setup", reviewed=False, hosts=("registry.invalid",))
        assert "hunter22" not in output
    [(target, headers)] = proxy.seen
    assert target == "http://registry.invalid/a"
    assert base64.b64decode(headers["Proxy-Authorization"].split()[1]) == b"me:hunter22"


def test_a_registry_that_is_down_is_named_with_the_cause(project, serve):
    (down := serve("127.0.0.2")).shutdown()
    down.server_close()
    result = project.run(f"curl -fs http://{down.host}/", lane="setup", reviewed=False)
    assert f"cannot reach {down.host}: Connection refused" in result.output and result.outcome == "failed"
