"""Issues as people write them, and the lists that trackers export."""

import csv
import io
import json

import pytest

from bridge.specs.backlog import read_backlog
from bridge.specs.issues import needs_in
from bridge.specs.spec import SpecError, parse_spec, read_spec
from tests.specs.test_backlog import in_scratch_directory, order, refusal, write  # noqa: F401

FORM = """### Is there an existing issue for this?

- [X] I have searched the existing issues
- [ ] This is about the latest release

### Platform

- [x] Linux
- [ ] Windows

### Current Behavior

The list is empty.

### Expected Behavior

{}

### Steps To Reproduce

1. Open the list
2. Sort it

### Anything else?

_No response_

### Code of Conduct

- [x] I agree to follow this project's Code of Conduct
"""
TEMPLATE = "**To Reproduce**\n1. Sort\n\n**Expected behaviour**\n{}\n\n**Desktop:**\n - OS: iOS"
TITLE = "Sorting breaks the acceptance tests"


def criteria(path):
    return [[each.text for each in item.criteria] for item in read_backlog([path], split=True).items]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (FORM.format("The rows\nstay."), ["The rows stay."]),
        (FORM.format("- a\n- b"), ["a", "b"]),
        (FORM.format("a\n\n### Tasks\n- [ ] b"), ["a", "b"]),
        (FORM.format("no\n\n### Acceptance criteria\n- [ ] I have a list"), ["I have a list"]),
        (TEMPLATE.format("a"), ["a"]),
        (TEMPLATE.format("A clear and concise description of what you expected to happen."), [TITLE]),
        ("Steps:\n1. Sort\n\n**Expected:** a\n**Actual:** no", ["a"]),
        ("Expected result:\nIt\nopens\nActual result:\nno", ["It opens"]),
        ("### Verification\n- [x] I ran the doctor\n### Problem\nEmpty.", [TITLE]),
        ("**Describe the solution you'd like**\na\n\n**Describe alternatives you've considered**\nno", ["a"]),
        ("- [ ] I can sort by size\n- [ ] I see the total", ["I can sort by size", "I see the total"]),
        ("Seen twice:\n- on a phone\n- on a tablet", [TITLE]),
        ("", [TITLE]),
    ],
)
def test_an_issue_is_judged_by_what_it_asks_for(body, expected, newline):
    spec = parse_spec(body.replace("\n", newline), title=TITLE)
    assert (spec.title, [each.text for each in spec.criteria], spec.warnings) == (TITLE, expected, ())


def test_an_empty_form_or_a_document_of_examples_is_one_criterion_with_a_warning():
    for body in (FORM.format("_No response_"), "## Run it\nSo.\n\nExpected result: no\n\n" * 12):
        spec = parse_spec(body, title=TITLE)
        assert [each.text for each in spec.criteria] == [TITLE] and "No criteria were found" in spec.warnings[0]


VAGUE = [
    *("Times look a bit off sometimes", "Make it better", "Fix the bug", "Login is broken", "Improve performance"),
    *("The dashboard feels slow on Mondays", "Search doesn’t work", "# Export\n\nSomething is wrong with it"),
    "## Acceptance criteria\n- The page looks nicer\n- It should be faster",
]
CLEAR = [
    *("Add a --json flag to list", "Fix the typo in the README", "Turn off logging in tests", "Sort the list by size"),
    *("Fix the broken link to the licence", "Improve the error to name the file", "Remove the unused imports"),
    *("Times look off: they should be in UTC", "Make the header sticky", "Export is slow: add an index on owner"),
    *(
        "Update the changelog",
        "Clean up temp files on exit",
        "`sort` sometimes drops the last row",
        "登录失败时显示错误",
    ),
    "## Acceptance criteria\n- The page looks nicer\n- The logo links to the home page",
]


def test_a_vague_spec_is_warned_of_and_a_short_clear_one_is_not():
    assert [text for text in (*VAGUE, *CLEAR) if "too vague" in "".join(parse_spec(text).warnings)] == VAGUE


def test_a_stray_control_character_is_shown_as_one():
    assert read_spec(b"The shop\x19s prices include\x00 tax, in every quote.").count("\ufffd") == 2


def bead(id, *links, **more):
    needs = [{"issue_id": id, "depends_on_id": other, "type": kind} for kind, other in links]
    return json.dumps(
        {"id": id, "title": f"Build {id}", "status": "open", "issue_type": "task", "dependencies": needs} | more
    )


def test_beads_keep_what_blocks_them_and_an_epic_is_its_parts():
    beads = [
        bead("last", ("blocks", "epic"), ("blocks", "old"), ("related", "free"), ("discovered-from", "free")),
        bead("epic", ("blocks", "first"), ("blocks", "b"), issue_type="epic", description="The whole shop"),
        bead("a", ("parent-child", "epic"), design="Use a queue", acceptance_criteria="It holds\nIt drains"),
        bead("b", ("parent-child", "epic")),
        bead("free", ("blocks", "elsewhere"), priority=3),
        bead("first", priority=0),
        *(bead("old", status="closed"), bead("gone", status="tombstone"), bead("later", status="deferred")),
        json.dumps({"_type": "memory", "key": "k", "value": "v"}),
    ]
    write({"i.jsonl": "\n".join(beads) + "\n"})
    assert order("i.jsonl", split=True) == ["i-first", "i-free", "i-a<i-first", "i-b<i-first", "i-last<i-a,i-b"]
    _, free, a, *_ = read_backlog(["i.jsonl"], split=True).items
    assert [each.text for each in a.criteria] == ["It holds", "It drains"]
    assert "Use a queue" in a.text and "The whole shop" in a.text and "elsewhere, which is not in" in free.warnings[0]
    write({"i.jsonl": "\n".join([*beads[:2], "<<<<<<< HEAD"])})
    assert "Line 3, column 1: the JSON is broken" in refusal("i.jsonl", split=True)


def test_a_list_of_github_issues():
    issues = [
        {"number": 9, "title": "Nine", "body": "Depends on #7 and #3.\r\nSee #8.", "state": "OPEN"},
        {"number": 8, "title": "Eight", "body": None, "blockedBy": {"nodes": [{"number": 9}]}},
        {"number": 7, "title": "Seven", "body": FORM.format("a"), "id": "I_kw"},
        {"number": 5, "title": "Five", "body": "", "pull_request": {"url": "u"}},
        {"number": 3, "title": "Three", "body": "", "state": "CLOSED"},
    ]
    write({"s/i.json": issues, "s/a.md": "Add a flag", "titles.json": [{"number": 1, "title": "One"}]})
    assert order("s/i.json", split=True) == ["i-7", "i-9<i-7", "i-8<i-9"]
    assert criteria("s/i.json") == [["a"], ["Nine"], ["Eight"]]
    write({"none.json": []})
    assert "The list is empty" in refusal("none.json", split=True)
    assert "only the titles" in read_backlog(["titles.json"], split=True).warnings[0]
    (whole,) = read_backlog(["s/i.json"]).items
    assert len(whole.criteria) == 3 and "--split" in whole.warnings[0]
    assert order("s", split=True) == ["a"] and "--split" in read_backlog(["s"]).skipped[0].reason


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("**Blocked by:** #1, SHOP-2; blocks #3", ["#1", "SHOP-2"]),
        ("## Dependencies\n\n- #1\n- Blocks #3\n- #2 first\n\nSee #4", ["#1", "#2"]),
        ("No longer blocked by #1. Update dependencies, as in #2. Depends on other/repo#3", []),
    ],
)
def test_dependencies_in_an_issues_text(text, needs):
    assert needs_in(text) == needs


BLOCKS = "issue link (Blocks)"
JIRA = [
    [
        "Summary",
        "Issue key",
        "Issue id",
        "Issue Type",
        "Status",
        "Status Category",
        "Description",
        "Parent",
        f"Inward {BLOCKS}",
        f"Inward {BLOCKS}",
        f"Outward {BLOCKS}",
        "Custom field (Acceptance Criteria)",
    ],
    [
        "Pay",
        "S-5",
        "15",
        "Story",
        "To Do",
        "To Do",
        "h3. Acceptance Criteria\n# a\n## a detail\n# b",
        "11",
        "S-2",
        "S-4",
    ],
    [
        "Form",
        "S-6",
        "16",
        "Sub-task",
        "In Review",
        "In Progress",
        '*Acceptance Criteria*\n* "c", d\n*Risks*\n* no',
        "15",
    ],
    ["Log", "S-4", "14", "Bug", "To Do", "To Do", "{code}\nAcceptance criteria:\n* no\n{code}", "", "", "", "", "e; f"],
    ["Seed", "S-3", "13", "Task", "To Do", "To Do", "", "", "", "", "S-4"],
    ["Old", "S-2", "12", "Task", "Live", "Done"],
    ["Shop", "S-1", "11", "Epic", "To Do", "To Do"],
]


@pytest.mark.parametrize(
    ("above", "delimiter"), [("", ","), ("\ufeff", "\t"), ("sep=;\n", ";"), ("Sprint 4,,\n\n", ",")]
)
def test_a_jira_export(above, delimiter):
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows([*JIRA, [], ["", ""]])
    write({"j.csv": above + saved.getvalue()})
    assert order("j.csv", split=True) == ["j-S-3", "j-S-4<j-S-3", "j-S-6<j-S-4", "j-S-5<j-S-4,j-S-6"]
    assert criteria("j.csv") == [["Seed"], ["e; f"], ['"c", d'], ["a", "b"]]
    assert read_backlog(["j.csv"], split=True).warnings[0].endswith("are built: In Review.")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [('a,"b\nc,d', "Line 2: the CSV"), ("a,b\nc,d,e", "Line 3.*more cells"), ("a,b\n,d", "no title"), ("", "empty")],
)
def test_a_broken_csv_is_refused(rows, cause):
    write({"j.csv": f"Summary,Description\n{rows}"})
    with pytest.raises(SpecError, match=cause):
        read_backlog(["j.csv"], split=True)


def test_a_reporters_environment_below_what_they_expect_is_no_criterion():
    text = "It fails.\n\n### Expected behavior\n\nAn error.\n\nEnvironment:\n\n- Python version: 3.11\n"
    assert [criterion.text for criterion in parse_spec(text, title="It fails").criteria] == ["An error."]
