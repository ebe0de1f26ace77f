"""A wheel and a git URL, each installed far from the checkout."""

import http.client
import json
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

ROOT = Path(__file__).parent.parent
SHIPPED = ["pyproject.toml", "README.md", "agentbridge_entry.py", "protocol", "store", "bridge", "cli"]


def run(*argv, cwd=None):
    subprocess.run([str(word) for word in argv], cwd=cwd, check=True)


@pytest.mark.network
@pytest.mark.timeout(400)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works(standin, tmp_path, source):
    copy = tmp_path / "source"
    copy.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, copy)
        [target] = tmp_path.glob("*.whl")
    else:
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
            run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *words, cwd=copy)
        target = f"git+file://{copy}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(sys.executable, "-m", "pip", "--python", tmp_path / "venv", "install", "--quiet", "--no-compile", target)
    shutil.rmtree(copy)

    abg = tmp_path / "venv/bin/abg"
    assert standin.run(abg.with_name("agentbridge"), "--version").stdout.startswith("agentbridge v")
    assert "watch" in standin.run(abg, "--help").stdout
    assert json.loads(standin.run(abg, "send", "codex", "hi", "--wait", "--json").stdout)["answer"] == "echo: hi"
    server = standin.spawn(abg, "web", "--port", "0", "--json", stdout=subprocess.PIPE)
    page = http.client.HTTPConnection(urlsplit(json.loads(server.stdout.readline())["url"]).netloc)
    for file in (ROOT / "cli/web/static").iterdir():
        page.request("GET", f"/static/{file.name}")
        assert page.getresponse().read() == file.read_bytes()
    if source == "wheel":
        assert "✓" in standin.run(abg, "demo").stdout
