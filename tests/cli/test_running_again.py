"""The same `abg run` after something has changed, and a word that comes too late. Both agents are stand-ins."""

from bridge.standins.script import CallTool, WriteFile
from cli.runs.proposal import Proposal
from protocol import control
from store.pairs import find_pair
from tests.cli.test_backlogs import ALL, builds, outcome, write_spec
from tests.harness.project import SPEC


def notes(team, *sources):
    return " ".join(plan(team, *sources).notes)


def plan(team, *sources):
    return Proposal(find_pair(cwd=str(team.project)), control.StartRun(), sources)


def test_it_finishes_follow_ups_and_says_what_it_leaves_undone(team, monkeypatch):
    monkeypatch.chdir(team.project)
    monkeypatch.setenv("HOME", str(team.home))
    monkeypatch.setenv("AGENTBRIDGE_STATE_DIR", str(team.state))
    write_spec(team, "a")
    write_spec(team, "b")
    ask = CallTool("ask_person", {"question": "Which?"})
    team.codex_script.on("Build task t1.", ask, "Asked.")
    more = CallTool("delegate_task", {"title": "More", "spec": SPEC, "builder": "codex", "origin": "t2"})
    builds(team, "t2", WriteFile("b", ""), ask)
    builds(team, "t3", WriteFile("more", ""))
    assert outcome(team, "specs", "--no-input", *ALL)[0] == 3
    team.abg("run", "--stop")

    spec = team.project / "specs" / "a.md"
    spec.write_text(spec.read_text().replace("says hello", "says goodbye"))
    assert "a has changed since t1 began" in notes(team, "specs")
    asked = {entry["task"]: entry["id"] for entry in team.abg_json("inbox")["entries"] if entry["kind"] == "question"}
    assert "`abg run t1` goes on" in team.abg("answer", asked["t1"], "That.").stdout
    assert "Nobody hears it" in team.abg("answer", asked["t2"], "That.").stdout

    spec.unlink()
    team.abg("pause")
    assert "read as Markdown" in team.standin_claude().call(more.tool, **more.arguments).text
    assert [task.id for task in plan(team, "t2").open_tasks] == ["t3"]
    team.abg("continue")
    status, result = outcome(team, "specs")
    assert (status, [each["state"] for each in result["tasks"]]) == (0, ["approved", "approved"])

    spec.with_name("b.md").write_text(SPEC.replace("Greet the world", "Write b") + "- [ ] More\n")
    assert "b has changed since t2 was merged" in notes(team, "specs")
