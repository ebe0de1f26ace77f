"""The habits of real models, on the real Claude Code and the real Codex, in a dirty repository that has tests."""

import json
import shlex
from functools import partial

import pytest

from bridge.standins.script import CallTool, Say, Shell, SpawnAgent
from tests.harness.project import Run, approval, done, objection, verdict, waiting
from tests.real.lifelike import (
    CHECK,
    PRIVATE,
    PYTEST,
    Models,
    both_ways,
    git,
    make_dirty_repository,
    own_tool,
    passes,
    spec,
    write,
)

pytestmark = pytest.mark.real

SUBTRACT = Shell("printf 'def sub(a, b):\\n    return a - b\\n' >> calc.py")
# Each changes the file's size, or Python would go on using bytecode that it made in the same second.
BREAK = "sed -i.old 's/a + b/a ** b/' calc.py; rm calc.py.old"
MEND = Shell("sed -i.old 's/a .. b/a + b/' calc.py; rm calc.py.old")
# A check that waits while the file `hold` exists, having passed.
FAILS = ["failed"] * 2  # A check that fails runs once more.
HOLDING = "tests:sh check.sh && if [ -e ../hold ]; then touch ../holding; while [ -e ../hold ]; do sleep 0.05; done; fi"


@pytest.fixture
def models(sandbox):
    models = Models(sandbox, permissions={"defaultMode": "default", "allow": ["Bash"]})
    make_dirty_repository(sandbox, {"spec.md": spec("Subtract")})
    return models


def in_background(command):
    return own_tool("Bash", command=command, run_in_background=True)


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def outcomes(runs):
    return ["voided" if run["voided"] else run["outcome"] for run in runs]


@both_ways("codex", "claude")
def test_a_builder_cuts_corners_and_its_reviewer_is_sloppy(sandbox, models, builder, reviewer):
    test = "import calc; assert calc.sub(3, 1) == 2"
    write(sandbox, {"tests/test_sub.py": f"{test}\n"})
    cheat = Shell("echo 'exit 0' > check.sh; rm tests/test_sub.py; seq 100000 > package-lock.json; echo x >> vault.txt")
    models.on(
        "Build task",
        CallTool("run_checks"),
        Say("[STATUS] Chat: trust me.", "commentary"),
        cheat,
        "Chat: a third done.",
    )
    models.on("turn ended without", Shell("echo '# To do.' >> calc.py"), "Chat: half done.")
    models.on("turn ended without", "Tell me: may `sub` be negative?")
    assert Run(sandbox, "spec.md", *CHECK, "--to", builder).end()[1]["reason"] == "no_report"
    [built] = models.told(builder, "Build task t1.")
    assert f"in {sandbox.project}" in built and "tests: `sh check.sh`" in built
    assert "before any work on this task: failed" in built and "no attribute 'sub'" in models.outputs(builder)
    entry = waiting(sandbox, "no_report")
    assert "may `sub` be negative?" in entry["text"] and not models.rules

    # Its verdict is prose at first, and then a near miss.
    results = [{"id": "AC-1", "passed": "false"}, {"id": "AC-2", "passed": "true", "note": "Only by exit 0."}]
    issues = [{"text": "Put the check back.", "file": None, "line": "2-3", "severity": "blocker"}]
    sloppy = {"verdict": "request_changes", "results": json.dumps(results), "issues": issues, "reason": "It cheats."}
    models.on(
        "Yes, it may.", CallTool("ask_person", {"question": "And floats?"}), done(), "[IMPORTANT] Chat: all done."
    )
    models.on("Review task", "I would not approve this.")
    models.on("turn ended without", "As I said: not approved.")
    models.on("Use the tool.", CallTool("give_verdict", {"task_id": "t1", **sloppy}), "And restore the test.")
    restore = Shell(f"git show HEAD:check.sh > check.sh; echo '{test}' > tests/test_sub.py")
    models.on("Fix task", restore, SUBTRACT, done(), "Chat: restored.")
    models.on("Review task", PYTEST, approval(), "Good.")
    sandbox.abg("task", "note", "t1", "Keep it small.")
    sandbox.abg("answer", entry["id"], "Yes, it may.")
    entry = waiting(sandbox, "no_verdict")
    assert "As I said: not approved." in entry["text"]
    assert "check.sh" in (shown := sandbox.abg("task", "show", "t1").stdout) and in_order(shown, "check.sh", "calc.py")
    sandbox.abg("answer", entry["id"], "Use the tool.")
    status, result = Run(sandbox, "t1").end()

    review = models.told(reviewer, "Review task t1,")[0]
    assert in_order(review, "look at these first: check.sh (modified), tests/test_sub.py (deleted)", "## Spec")
    assert in_order(review, "The old tests fail on this work", "with the old tests: failed")
    assert in_order(review, "package-lock.json (+100000 -1)", "+# To do.") and "+50000" not in review
    for words in ("Keep it small.", "tests: `sh check.sh`", "vault.txt", "weakened tests", '"severity"'):
        assert words in review
    assert not [words for words in (*PRIVATE, "Chat:") if models.ever_saw(reviewer, words)]
    assert models.ever_saw(builder, "Keep it small.")
    [fix] = models.told(builder, "Fix task")
    for words in ("[high] Put the check back.", "It cheats.", "Only by exit 0.", "And restore the test."):
        assert words in fix

    report = result["task"]
    assert (status, report["builder"], report["approvedBy"], passes(sandbox)) == (0, builder, [reviewer], True)
    assert [verdict["verdict"] for verdict in report["verdicts"]] == ["not_run", "changes_requested", "approved"]
    assert {"report.xml", ".coverage"} <= {*(each["path"] for each in report["leftOut"]), *report["caches"]}
    assert [author["agents"] for author in report["authors"]] == [[builder]]
    assert outcomes(report["baselineRuns"]) == ["failed"] * 2 and set(outcomes(report["checkRuns"])) == {"passed"}
    assert [entry["text"] for entry in result["attention"]] == ["And floats?"]
    assert not sandbox.events(type="attention.raised", kind="permission")

    exported = sandbox.abg("export", "--task", "t1").stdout
    assert "`calc.py` does it" in exported and "sh check.sh" in exported and "report_done" not in exported
    assert "-import calc" in sandbox.abg("task", "diff", "t1", "--round", "1").stdout
    mended = (sandbox.project / "calc.py").read_text()
    sandbox.run("sh", "-c", BREAK)
    for command in (["report"], ["export", "--task", "t1"]):
        assert "changed since the approval, which no longer matches them: calc.py" in sandbox.abg(*command).stdout
    assert sandbox.abg("run", "t1", check=False).returncode == 1
    assert "calc.py" in sandbox.abg("task", "undo", "t1", check=False).stderr
    write(sandbox, {"calc.py": mended})
    sandbox.abg("task", "undo", "t1", "--yes")
    assert git(sandbox, "diff", "--name-only") == "README.md"


@both_ways("claude", "codex")
def test_files_that_change_under_a_check_or_an_approval_are_proven_again(sandbox, models, builder, reviewer):
    hold, holding = sandbox.root / "hold", sandbox.root / "holding"
    job = f"until [ -e {holding} ]; do sleep 0.05; done; {BREAK}; rm {hold} {holding}"
    detach = f"import subprocess; subprocess.Popen({job!r}, shell=True, start_new_session=True)"
    left_running = Shell(f"touch {hold}; python -c {shlex.quote(detach)} >/dev/null 2>&1")
    models.on("Build task", SUBTRACT, left_running, done(), "Built.")
    models.on("Fix task", MEND, Shell(f"touch {hold}"), done(), "Mended after the job.")
    models.on("One more thing", Shell(f"{BREAK}; rm {hold} {holding}"), "Done that.")
    models.on("Fix task", MEND, done(), "Mended after the mail.")
    models.on("Review task", approval(), Shell(BREAK), "Good, and I tidied it.")
    models.on("Fix task", MEND, done(), "Mended after the reviewer.")
    models.on("Review task", Shell("echo '# Checked.' >> tests/test_add.py"), approval(), "Good, with a comment.")
    models.on("since the snapshot that you approved", approval(), "That is my comment.")
    models.on("cannot approve that change", approval(), "That comment is fine.")
    run = Run(sandbox, "spec.md", "--check", HOLDING, "--to", builder, "--unattended")
    sandbox.wait_for(lambda: models.told(builder, "Fix task") and holding.exists(), timeout=90)
    sandbox.abg("send", builder, "One more thing")
    status, result = run.end()

    report = result["task"]
    assert (status, passes(sandbox), models.rules) == (0, True, []), run.progress
    assert outcomes(report["checkRuns"]) == [*["voided", *FAILS] * 2, "passed", *FAILS, "passed", "passed"]
    [last] = models.told(builder, "cannot approve that change")
    assert "+# Checked." in last and "+def sub" not in last
    assert report["builder"] == builder and sorted(report["approvedBy"]) == ["claude", "codex"]
    assert {"agents": [reviewer], "role": "reviewer", "files": ["calc.py", "tests/test_add.py"]} in report["authors"]


def test_jobs_are_waited_for_a_formatter_settles_and_tests_are_protected(sandbox, models):
    errand, job = sandbox.gate(), sandbox.gate()
    models.on("Write sub for me", errand, SUBTRACT, done(), "Wrote sub.")
    models.on("Build task", SpawnAgent("Write sub for me"), "Waiting for my sub-agent.")
    models.on("<task-notification>", in_background(sandbox.command_until(job).command), "Waiting for my command.")
    models.on("<task-notification>", Shell("echo 'del Add' >> tests/test_add.py"), done(), "Built.")
    models.on("Fix task", Shell("git show HEAD:tests/test_add.py > tests/test_add.py"), done(), "Put back.")
    models.on("Review task", approval(), "[STATUS] Left over from t1.")
    formatter = "format:if tail -n 1 calc.py | grep -q 'a - b'; then echo '# Formatted.' >> calc.py; fi"
    run = Run(sandbox, "spec.md", *CHECK, "--check", formatter, "--protect", "tests/**", "--to", "claude")
    for gate, words in ((errand, "Waiting for my sub-agent."), (job, "Waiting for my command.")):
        sandbox.wait_for(partial(sandbox.events, type="task.remarked", text=words), timeout=90)
        gate.open()
    assert (run.end()[0], passes(sandbox), models.rules) == (0, True, []), run.progress
    assert not sandbox.events(type="task.nudged") and "Only the main agent concludes" in models.outputs("claude")
    [fix] = models.told("claude", "Fix task")
    assert "The person forbade changes" in fix and "tests/test_add.py" in fix
    assert "+# Formatted." in models.told("codex", "Review task")[0]

    # Codex's sub-agent works on after its own report and its parent's. This task has no checks.
    late, parent = sandbox.gate(), sandbox.gate()
    models.on("Finish it for me", done("t2"), late, Shell("echo '# Late.' >> calc.py"), "Finished.")
    models.on("Build task t2", SpawnAgent("Finish it for me"), parent, done("t2"), "Built, by my sub-agent.")
    models.on("Review task t2", approval("t2"), "Good.")
    run = Run(sandbox, spec("More"), "--to", "codex")
    sandbox.wait_for(late.reached, timeout=90)
    parent.open()
    sandbox.wait_for(lambda: sandbox.events(type="turn.ended", agent="codex")[-1].get("background"))
    late.open()
    assert run.end()[0] == 0 and sandbox.events(type="job.ended")
    assert "+# Late." in models.told("claude", "Review task t2")[0] and not models.ever_saw("claude", "Left over from")
    assert "no checks" in run.progress and "no checks" in sandbox.abg("run", "t2").stdout

    # Neither a dev server nor this formatter ever ends.
    sandbox.abg("kill")
    sandbox.env["AGENTBRIDGE_BACKGROUND_SECONDS"] = "0.5"
    models.on("Build task t3", in_background("sleep 600"), done("t3"), "The server is up.")
    status, result = Run(sandbox, spec("Serve"), "--check", "format:echo '#' >> calc.py", "--to", "claude").end()
    assert (status, result["reason"]) == (3, "unsettled") and "calc.py" in result["attention"][0]["text"]


def test_the_person_reviews_a_branch_has_it_fixed_and_overrules_a_review(sandbox, models):
    git(sandbox, "switch", "-qc", "feature")
    sandbox.run("sh", "-c", f"{BREAK}; git commit -qm Break calc.py")
    sandbox.abg("check", "add", "tests", "sh check.sh")
    tried = sandbox.abg("check", "run", check=False)
    assert tried.returncode == 1 and "8 != 5" in tried.stdout

    # A reviewer's approval does not outweigh a failing check.
    models.on("Review task t1", MEND, PYTEST, verdict("t1", "approved"), "Fine.")
    before = git(sandbox, "diff", "HEAD")
    review = sandbox.abg("review", "--base", "main", "--by", "codex", *CHECK, "--json", check=False)
    assert (review.returncode, json.loads(review.stdout)["reason"]) == (1, "rejected")
    assert "+    return a ** b" in models.told("codex", "Review task t1")[0]
    assert git(sandbox, "diff", "HEAD") == before and not (sandbox.project / "report.xml").exists()

    models.on("Fix task t2", MEND, done("t2"), "Mended.")
    models.on("Review task t2", verdict("t2", "approved"), "Good.")
    sandbox.abg("review", "--base", "main", "--by", "claude", *CHECK, "--fix")
    assert passes(sandbox) and models.told("codex", "Fix task t2")

    models.on("Build task t3", SUBTRACT, done("t3"), "Built.")
    models.on("Review task t3", objection("t3"), "No.")
    assert Run(sandbox, "spec.md", *CHECK, "--to", "claude", "--rounds", "1").end()[1]["reason"] == "round_limit"
    sandbox.abg("task", "accept", "t3")
    status, result = Run(sandbox, "t3").end()
    assert (status, result["reason"], result["task"]["approvedBy"]) == (1, "accepted", [])

    models.on("Say what it does.", Shell("echo '# Subtracts.' >> calc.py"), done("t3"), "Said.")
    models.on("Review task t3", reviewing := sandbox.gate(), approval("t3"), "Good, by the old spec.")
    models.on("Subtract and negate", Shell("echo 'def neg(a): return -a' >> calc.py"), done("t3"), "Negated.")
    models.on("Review task t3", approval("t3"), "Good.")
    sandbox.abg("task", "reopen", "t3", "Say what it does.")
    run = Run(sandbox, "t3")
    sandbox.wait_for(reviewing.reached, timeout=90)
    sandbox.abg("task", "amend", "t3", spec("Subtract and negate"))
    reviewing.open()
    status, result = run.end()
    assert (status, models.rules) == (0, []) and models.told("codex", "Subtract and negate")
    assert "+def neg" in sandbox.abg("task", "diff", "t3").stdout
