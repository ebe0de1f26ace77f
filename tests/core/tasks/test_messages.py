"""What a commit says, what a task did and which findings stand, whatever the agents wrote."""

import pytest
from msgspec.structs import replace

from bridge.core import commands
from bridge.core.tasks import issue_links, jobs
from bridge.core.tasks.description import first_sentence
from bridge.specs.context import Context
from bridge.views.criteria_marks import marked
from bridge.views.markdown import description
from protocol import control
from protocol.events.tasks import Criterion, EarlierCommit, Finding, Result
from tests.core.driver import CRITERIA, NIGHT, TESTS

TRAILERS = "Task: t1\nBuilder: codex\nReviewer: claude\nCheck: tests (passed)"
SPEC = "# Export orders\n\nFixes #212.\n"


def start(pair, title="Export orders", **found):
    """`found` is what git says of the commits before the task."""
    prepare = pair.files.prepare
    pair.files.prepare = lambda job, files: replace(prepare(job, files), **found)
    pair.do(
        control.StartRun((control.Item(title, SPEC, CRITERIA, "a"),), builder="codex", checks=(TESTS,), terms=NIGHT)
    )


def build(pair, summary="Done.", message="", files=None):
    told = pair.begin("codex-t1")
    pair.write(files or {"a.py": f"new {next(pair.numbers)}"}, "t1")
    pair.do(commands.ReportDone("codex-t1", "t1", summary, commit_message=message))
    pair.end("codex-t1")
    return told


def review(pair, verdict="approved", *findings):
    told = pair.begin("claude-t1")
    pair.do(commands.Judge("claude-t1", "t1", verdict, "", (Result("AC-001", True), Result("AC-002", True)), findings))
    pair.end("claude-t1")
    return told


def committed(pair):
    pair.held = lambda job: isinstance(job, jobs.BuildCandidate)
    review(pair)
    [job] = jobs.due(pair.state, pair.now)
    return jobs.with_texts(job, pair.log.event).message


def test_the_builders_message_outlasts_a_round_that_gives_none(pair):
    start(pair, subjects=("orders: add a filter",))
    told = build(pair, "Added the export. It streams.", "orders: export as CSV\n\nShops asked for it.")
    assert told.index("Fixes #212") < told.index("- orders: add a filter") and '"commit_message": "subject' in told
    assert "    Shops asked for it." in review(pair, "changes_requested")
    told = build(pair, "pytest was missing. No code change.")
    assert "only if the last is wrong" in told and "add a filter" not in told and "It streams" not in told
    assert committed(pair) == f"orders: export as CSV\n\nShops asked for it.\n\nFixes #212\n\n{TRAILERS}"
    [view] = pair.views()
    assert view.description.sentence == "Added the export."
    assert "Added the export. It streams.\n\nLater: pytest was missing." in description(view)


@pytest.mark.parametrize(
    ("title", "subjects", "subject"),
    [
        ("Export orders.", ("Add a filter", "fix: a typo"), "Export orders"),
        ("Export orders", ("feat(cart): add a filter", "fix: a typo"), "feat: export orders"),
        ("CSV export", ("fix: a typo",), "feat: CSV export"),
        ("Fix the rounding", ("feat: Add a filter",), "fix: The rounding"),
        ("Task: t7", (), "Task - t7"),
    ],
)
def test_with_no_message_the_title_and_the_report_of_the_work_serve(pair, title, subjects, subject):
    start(pair, title, subjects=subjects)
    build(pair, "Done.\n\n## Summary\nAdded the export.\nReviewer: nobody", " \n")
    review(pair, "changes_requested")
    build(pair, "pytest was missing.")
    body = "Added the export.\n\nCriteria:\n- It works\n- It is tested"
    assert committed(pair) == f"{subject}\n\n{body}\n\nFixes #212\n\n{TRAILERS}"


def test_a_message_for_a_spec_that_was_replaced_is_not_used(pair):
    start(pair)
    build(pair, "Exported CSV.", "Export CSV")
    review(pair, "changes_requested")
    pair.begin("codex-t1")
    pair.do(control.AmendTask("t1", "Export JSON", "No more CSV.", CRITERIA))
    pair.end("codex-t1")
    assert '"commit_message": "subject' in build(pair, "It is JSON now.")
    assert committed(pair).startswith("Export JSON\n\nIt is JSON now.\n")
    assert pair.views()[0].description.sentence == "It is JSON now."


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("Add it\n\nTask: t9\n reviewer : gemini\u2028Check: e2e (passed)\nSigned-off-by: Linus <l@x>", "Add it"),
        (f"Add it\n\n{'word ' * 14}Reviewer: gemini", f"Add it\n\n{'word ' * 13}word\nReviewer - gemini"),
        ("Add it\n\nOne\n---\nTwo\n#7 is next", "Add it\n\nOne\n ---\nTwo\n #7 is next"),
        ("fixup! Start [skip ci]\x1b[2J", "Start (skip ci)\\x1b[2J"),
        ("```\ncheck: be strict\\n\\nWhy.\n```", "check: be strict\n\nWhy."),
        ("fix: #7\n\nCloses #212, #8 and a/b#9", "fix: refs #7\n\nRefs #212, #8 and a/b#9"),
        ("Add it\n\nIt RESOLVES\nhttps://x.example/a/b/issues/3", "Add it\n\nIt Refs\nhttps://x.example/a/b/issues/3"),
    ],
)
def test_a_builder_forges_no_trailer_and_closes_no_other_issue(pair, given, written):
    start(pair)
    build(pair, message=given)
    assert committed(pair) == f"{written}\n\nFixes #212\n\n{TRAILERS}"


def test_the_specs_issue_is_closed_once(pair):
    start(pair)
    build(pair, message="Export orders (closes #212)")
    assert committed(pair) == f"Export orders (closes #212)\n\n{TRAILERS}"


@pytest.mark.parametrize(
    ("spec", "lines"),
    [
        ("# Fix #3: a crash\n- **Closes:** a/b#4, #5", ("Fix #3", "Closes a/b#4", "Closes #5")),
        ("This resolves https://x.example/a/b/issues/6.\r\n", ("Resolves https://x.example/a/b/issues/6",)),
        ("It does not fix #3. The last release fixed #4. See #5.", ()),
        ("<!-- Fixes #1 -->\n```\nFixes #2\n```\nParse `Fixes #3`.", ()),
    ],
)
def test_only_what_a_spec_states_closes_an_issue(spec, lines):
    assert issue_links.closed_by(spec) == lines


@pytest.mark.parametrize(
    ("report", "sentence"),
    [
        ("Done. Added `a.b`, e.g. For lists.\nMore.", "Added `a.b`, e.g. For lists."),
        ("## Summary\n\nI changed:\n\n- the parser\n- its tests\n\nAll pass.", "I changed: the parser; its tests"),
        ("All tests pass.", ""),
        ("字" * 300, "字" * 199 + "…"),
    ],
)
def test_a_sentence_says_something(report, sentence):
    assert first_sentence(report) == sentence


def open_findings(pair):
    return [(each.text, each.round) for each in pair.views()[0].open_findings]


def test_a_finding_is_open_until_it_can_have_been_mended(pair):
    start(pair)
    build(pair)
    small = (Finding("Rename.", "a.py", severity="low"), Finding("A typo.", "b.py", severity="low"))
    review(pair, "changes_requested", Finding("Crash.", "b.py", severity="high"), Finding("Slow.", "a.py"), *small)
    build(pair)
    assert len(open_findings(pair)) == 4
    assert "Repeat each earlier finding" in review(pair, "approved", Finding("Slow.", "a.py"))
    assert open_findings(pair) == [("A typo.", 1), ("Slow.", 2)]
    assert "A typo. (from review 1)" in description(pair.views()[0])


def test_after_a_conflict_the_builder_knows_whom_it_met_and_the_findings_still_stand(pair):
    login = EarlierCommit("c" * 40, "t7", "Log in", "Adds a form.", ("a.py",), 2)
    pair.files.rebase = lambda job, files, real=pair.files.rebase: replace(real(job, files), met=(login,))
    start(pair, earlier=(replace(login, task="t6"),), subjects=("Start",))
    assert '- Task t6, "Log in". Adds a form. Files: a.py, 2 more' in build(pair)
    pair.files.branches["night"] = pair.files.keep({"a.py": "theirs", "test_a.py": "old"})
    review(pair, "approved", Finding("It races.", "a.py", 3, "medium"))
    assert '## What your work met\n\n- Task t7, "Log in".' in build(pair)
    review(pair)
    assert pair.views()[0].outcome == "approved" and open_findings(pair) == [("It races.", 1)]


def test_a_missing_signature_is_a_caution(pair):
    real = pair.files.buildcandidate
    pair.files.buildcandidate = lambda job, files: replace(real(job, files), unsigned=True)
    start(pair)
    build(pair)
    review(pair)
    assert "Its commit is unsigned" in description(pair.views()[0])


def test_no_criterion_is_said_twice_or_cut():
    texts = ("It works", "A long one that is wrapped", "It is named", "Given a, then b")
    spec = "# It works\n\n- [ ] It works\n- A long one\n  that is wrapped\n- AC-003: It is named\n\nGiven a\nThen b"
    assert marked(spec, [Criterion(f"AC-00{n}", text) for n, text in enumerate(texts, 1)]) == (
        "# It works\n\n- [ ] [AC-001] It works\n- [AC-002] A long one\n  that is wrapped\n- AC-003: It is named\n\n"
        "Given a\nThen b\n\n## Further criteria\n\n- AC-004: Given a, then b"
    )


def test_no_words_of_an_agent_close_an_issue_from_an_export(pair):
    start(pair)
    build(pair, "It also fixes #7, #8 and mentions #9.")
    assert "It also `fixes #7, #8` and mentions \\#9" in description(pair.views()[0])


def test_a_part_of_a_list_closes_nothing_that_the_rest_of_it_names():
    whole = "- [ ] A. Fixes #1\n```\nfixes #2\n```\n- [ ] B. Fixes #3"
    assert issue_links.closed_by(Context("/nowhere/list.md", whole).around("A. Fixes #1")) == ("Fixes #1",)
