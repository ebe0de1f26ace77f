"""Plans, epics and TODO files: what in them is a criterion, and what is a task."""

import pytest

from bridge.specs.backlog import read_backlog
from bridge.specs.spec import parse_spec
from tests.specs.test_backlog import in_scratch_directory, order, story, write  # noqa: F401
from tests.specs.test_formats import claims
from tests.specs.test_issues import criteria


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        # One step does not stand for the others
        ("## Phase 1: Build\n- [ ] a\n## Phase 2: Testing\n**Files:**\n- no\n\n- [ ] b", ""),
        ("## Testing strategy\n- a\n## Steps\n### Task 1: Build\n- [ ] b", ""),
        ("### Task 1: Build\n- [ ] no\n## Verification\n- a\n- b", ""),
        # Committing
        ("- [ ] a\n- [ ] **Step 2: Commit**\n- [ ] b\n- [ ] `git commit -m b`", "Line 2: a step that says to commit"),
        ("## Verification\n1. a\n2. b\n3. Commit: `done`", "Line 4: a step that says to commit"),
        ("## Verification\n- a\n- b\n### Milestone 1\n1. no\n2. Commit with message `m`", "Line 5: numbered steps"),
        # Fields
        ("**Acceptance criteria:**\n- a\n- b\n**Estimate:** two days", ""),
        ("**Acceptance criteria:**\n- a\n- b\n\n**Estimate:** two days\n\nTo do:\n- no", ""),
        ("## Done when\n- a\n- b\n**Estimate**: two days\n- no", 'Line 4: "Estimate" is read as the end'),
        ("## Done when\n1. a\n**Priority:** high\n2. b", ""),
        ("**Done when:**\n- a\n\n**API:** it must\n- b", 'Line 5: the list after "API" is read as criteria too'),
        # Plain lines
        ("## Acceptance criteria\nAll of these:\n\n✅ a\n\n✅ b\n**Estimate:** a day\n## Steps\n- [ ] no", ""),
        ("## Acceptance criteria\n- a\n- b\n## DoD\nTBD\n\nN/A\n", 'Line 4: no criteria under "DoD"'),
        ("As a buyer, I pay. Acceptance: a\n\n**Done when:** b", ""),
        # What is over
        ("## ✅ Done (2024)\n- [x] no\n## Next\n- [x] a\n- [ ] b", ""),
        ("# Shop TODO\n- [x] no\n- [ ] a\n  - [x] no\n  - [ ] b", ""),
        ("# TODO\n- [x] a\n- [x] b", ""),
        ("# TODO\n- a\n## Done\n- no\n## Later\n- b", "It has no check boxes"),
        ("## Done when\n- [x] a\n- [ ] b", ""),
    ],
)
def test_two_criteria(source, warning):
    spec = parse_spec(source)
    assert [each.text for each in spec.criteria] == ["a", "b"]
    assert [each[: len(warning)] for each in spec.warnings] == [warning] * bool(warning)


def test_what_only_speaks_of_commits_is_a_criterion():
    said = ["Commit messages are linted", "Commit with an empty message is refused", "`git commit` runs the hook"]
    assert claims("## Done when\n" + "".join(f"- {each}\n" for each in said)) == said


def test_a_wrapped_line_is_one_criterion():
    assert claims("## DoD\nThe list shows\nevery order.\nIt prints") == ["The list shows every order.", "It prints"]


def test_a_requirement_that_is_stated_again_counts_and_one_that_is_cited_does_not():
    source = (
        "# Feature Specification\n## A\n- FR-1: a\n- FR-1: a.\n## B\n- FR-1: It MUST b\n## Coverage\n- FR-1: must do"
    )
    assert claims(source) == ["FR-1: a", "FR-1: It MUST b"]


EPICS = """# Shop
## Epic list
### Epic 1: Pay
### Epic 2: Ship
## Epic 1: Pay
{0}Story 1.1: Card{1}
Status: done
{0}Story 1.2: Cash{1}
**Acceptance Criteria:**
- a
- ~~no~~

**Prerequisites:** Story 1.1
{0}Story 1.3: Verify acceptance criteria{1}
- [ ] b
{0}Story 1.4: Coins{1}
- [x] no
## Epic 2: Ship
Done when:
- c
## Rollout
### Phase 1: Beta
"""


@pytest.mark.parametrize("marks", [("### ", ""), ("\n**", "**")])
def test_an_epic_is_split_at_its_stories(marks):
    write({"s/e.md": (text := EPICS.format(*marks))})
    assert order("s/e.md", split=True) == ["e-story-1.2", "e-story-1.3<e-story-1.2", "e-epic-2<e-story-1.3"]
    assert criteria("s/e.md") == [["a"], ["b"], ["c"]]
    (warning,) = read_backlog(["s/e.md"], split=True).items[0].warnings
    assert warning.startswith(f"Line {text.splitlines().index('- ~~no~~') + 1}: ")
    assert order("s", split=True) == ["e"]


def test_phases_in_plain_lines_with_no_gap():
    write({"tasks.md": "Phase 1: Set up\n- [ ] T001 a\n- [ ] T002 b\nPhase 2: Build\nIts goal.\n- [ ] T003 c"})
    assert criteria("tasks.md") == [["T001 a", "T002 b"], ["T003 c"]]


def test_a_table_of_tasks_keeps_its_status_and_dependencies():
    rows = ["T1 | a | ✅ | —", "T2 | b | | T3", "T4 | d — **DONE** | |", "T3 | c | todo | T1"]
    table = "| ID | Title | Status | Depends on |\n|-|-|-|-|\n" + "".join(f"| {row} |\n" for row in rows)
    write({"t.md": f"{table}\n| ID | Title |\n|-|-|\n| T2 | again |"})
    assert (order("t.md", split=True), criteria("t.md")) == (["t-T3", "t-T2<t-T3"], [["T3 c"], ["T2 b"]])


def test_a_prd_is_known_by_its_stories_whatever_the_list_is_called():
    write({"prd.json": {"userStories": [story("A")]}, "prd-a.md": "### US-1: Story A", "prd-b.md": "Another one"}, "r")
    write({"prd.json": {"branchName": "ralph/c", "userStories": [story("A")]}, "prd-c.md": "In other words"}, "r")
    assert order("r") == order("r/prd-a.md", "r/prd-b.md", "r/prd.json") == ["prd-b", "r"]


def test_an_openspec_change_is_one_task_with_the_scenarios_of_all_its_specs():
    deltas = {f"specs/{name}/spec.md": f"### Requirement: R\n#### Scenario: {name}\n- WHEN x" for name in "ab"}
    write({"proposal.md": "## Why\nSo.", "design.md": "Thus.", **deltas}, "openspec/changes/add")
    (item,) = read_backlog(["openspec"]).items
    assert (item.title, [(each.id, each.text) for each in item.criteria]) == ("add", [("AC-001", "a"), ("AC-002", "b")])
