"""What each agent is told beside the files that it reads by itself. The real agents show which those are."""

import pytest

from bridge.admin.instruction_blocks import keep_blocks
from bridge.agents.project_instructions import MOST_BYTES, for_claude, for_codex
from store.pairs import Pair


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project/.git").mkdir(parents=True)
    return tmp_path / "project"


def told(project):
    pair = Pair("main-0123abcd", "main", str(project), str(project.parent / "state"))
    return for_claude(pair, pair.cwd, confined=True), for_codex(pair, pair.cwd)


def test_our_own_blocks_a_link_and_an_import_add_nothing(project):
    keep_blocks(str(project), "You work with Codex.", "You work with Claude.")
    assert told(project) == ("", "")
    (project / "AGENTS.md").write_text("Indent with tabs.")
    (project / "CLAUDE.md").write_text("@AGENTS.md\n")
    assert told(project) == ("", "")
    (project / "CLAUDE.md").unlink()
    (project / "CLAUDE.md").symlink_to("AGENTS.md")
    assert told(project) == ("", "")


def test_a_part_of_a_repository_gets_those_of_its_top_however_they_are_saved(project):
    (project / "CLAUDE.md").write_text("Grüße politely.\r\n", encoding="utf-16")
    (part := project / "web").mkdir()
    assert [text.endswith("../CLAUDE.md hold for you too:\n\nGrüße politely.") for text in told(part)] == [True, True]


def test_no_secret_is_told_and_no_more_than_fits(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", token := "tok-8f3a9c1d7e5b2046")
    (keys := project.parent / ".ssh").mkdir()
    for name, target in (("AGENTS.override.md", keys / "notes.md"), ("AGENTS.md", project / ".env")):
        target.write_text("hidden")
        (project / name).symlink_to(target)
    (project / "CLAUDE.local.md").write_text(f"Deploy with {token}. {'é' * MOST_BYTES}")
    text = told(project)[0]
    assert "Deploy with" in text and token not in text and "hidden" not in text
    assert text.endswith("read it in the files.]") and len(text.encode()) < MOST_BYTES + 100
