"""From files and directories to tasks in order."""

import json
import os
import random
from pathlib import Path

import pytest

from bridge.specs.backlog import read_backlog
from bridge.specs.context import CONTEXT_BYTES
from bridge.specs.spec import SpecError
from tests.specs.test_formats import CASES, EVERY_CASE


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files, root="."):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def spec(*front_matter):
    return "".join(f"{line}\n" for line in ["---", *front_matter, "---"] if front_matter) + "# T\n- AC-1: It works\n"


def order(*paths, **options):
    """Each item as `name` or `name<what,it,waits,for`."""
    items = read_backlog(paths, **options).items
    return [f"{item.name}<{','.join(item.after)}".removesuffix("<") for item in items]


def refusal(*paths, **options):
    with pytest.raises(SpecError) as caught:
        read_backlog(paths, **options)
    return str(caught.value)


@pytest.mark.parametrize("path", [path for path in EVERY_CASE if path not in CASES], ids=lambda path: path.name)
def test_each_kind_of_backlog(path):
    expected = path.with_suffix(".expect.json" if path.is_dir() else ".split.expect.json")
    items = read_backlog([str(path)], split=path.is_file()).items
    assert [[criterion.text for criterion in item.criteria] for item in items] == json.loads(expected.read_bytes())
    assert not any(item.warnings for item in items)


def test_a_directory_is_its_specs_by_name_each_after_what_it_names():
    write(
        {
            "specs/1-report.md": spec("depends_on: [10-Export, T3]"),
            "specs/2 log in.md": spec(),
            "specs/10-export.md": spec("after: 007, 2 log in"),
            "specs/more/db.md": spec("id: 007", "dependencies:", "  - old", "  - archived"),
            "specs/more/email-template.md": '+++\nafter = ["db.md"]\n+++\nSend it',
            "specs/old.md": spec("status: Done", "after: [gone]"),
            **dict.fromkeys(["specs/README.md", "specs/a.png", "specs/.draft.md", "specs/archive/archived.md"], "x"),
            "specs/state.json": {"tag": "master"},
        }
    )
    assert order("specs", known=["t3"]) == [
        *("2-log-in", "007", "10-export<007,2-log-in", "1-report<10-export,t3", "email-template<007")
    ]
    backlog = read_backlog(["specs/", "specs/2 log in.md"], known=["t3"])
    first = backlog.items[0]
    assert (backlog.name, first.source, first.title, first.text) == ("specs", "specs/2 log in.md", "T", spec())
    assert {each.name: each.reason for each in backlog.skipped} == {
        "old": "done",
        "archived": "done",
        "README.md": "no spec",
        "a.png": "no spec",
        "state.json": "unknown format",
    }


def test_names_stay_when_specs_are_added_or_the_path_is_spelt_otherwise(monkeypatch):
    write({"specs/b.md": spec(), "specs/pay/spec.md": spec()})
    assert order("specs") == ["b", "pay"]
    write({"specs/a.md": spec("after: b")})
    monkeypatch.chdir("specs")
    assert order(".", known=["b", "pay"], after=["pay"]) == ["pay", "b<pay", "a<b,pay"]


def test_finished_stories_and_features_are_not_built_again():
    write({f"s/{name}/spec.md": spec() for name in ("built", "open")})
    write({"s/built/tasks.md": "- [x] T001 a\n- [X] T002 b", "s/open/tasks.md": "- [x] T001 a\n- [ ] T002 b"})
    statuses = ["Status: done", "**Status**: Complete", "## Status\n\nDone", "Status: done but for the tests"]
    write({f"s/story-{n}.md": f"# Story\n\n{status}\n\n- AC-1: a" for n, status in enumerate(statuses)})
    assert order("s") == ["open", "story-3"]


def test_a_file_that_is_named_is_built_whatever_its_status():
    write({"a.md": spec("status: done"), "b.md": spec("status: deferred"), "c.md": spec("after: b")})
    assert order("c.md", "a.md", "b.md") == ["a", "b", "c<b"]
    (item,) = read_backlog(["."]).items
    assert item.after == () and "b, which is deferred" in item.warnings[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.md": spec("after: b"), "b.md": spec("after: c"), "c.md": spec("after: a")}, "a → b → c → a"),
        ({"a.md": spec("after: a")}, "a → a"),
        ({"a.md": spec("after: [t4]")}, "a (s/a.md) waits for t4, which is no spec here and no task"),
        ({"a.md": spec(), "x/A.md": spec()}, "named a: s/a.md and s/x/A.md"),
        ({"a.md": spec("id: b"), "b.md": spec()}, "named b: s/a.md and s/b.md"),
        ({"x/a.md": spec("id: x"), "y/a.md": spec("id: y"), "b.md": spec("after: a")}, "could be s/x/a.md and s/y"),
        ({"a.md": spec("after: {b: c}")}, "s/a.md: Its dependencies are no list of names"),
        ({"README.md": "x", "state.json": {}}, "There is no spec in s"),
        ({f"{n}.json": {"acceptance": ["a"]} for n in range(1001)}, "1001 tasks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_backlog_that_cannot_run_is_refused(files, cause):
    write(files, "s")
    assert cause in refusal("s", known=["t3"])


def test_every_bad_spec_is_named_at_once():
    write({"s/good.md": spec(), "s/empty.md": "", "s/prd.json": "{\n,}"})
    os.symlink("nowhere", "s/link.md")
    os.mkdir("none")
    heading, *faults = refusal("s", "none", "missing.md").split("\n")
    assert "5 faults" in heading
    causes = ["s/empty.md: The spec is empty", "s/link.md", "s/prd.json: Line 2", "no spec in none", "missing.md"]
    assert all(cause in fault for cause, fault in zip(causes, faults, strict=True))


def test_any_graph_with_no_cycle_is_ordered():
    for seed in range(10):
        chance = random.Random(seed)
        names = chance.sample([f"n{n}" for n in range(8)], 8)
        after = {name: chance.sample(names[:place], chance.randint(0, place)) for place, name in enumerate(names)}
        write({f"{name}.md": spec(f"after: {needs}") for name, needs in after.items()})
        items = read_backlog(["."]).items
        assert {item.name: list(item.after) for item in items} == after
        assert all(set(item.after) <= {each.name for each in items[:place]} for place, item in enumerate(items))


def story(id, **more):
    return {"id": id, "title": f"Story {id}", "acceptanceCriteria": [f"{id} works"], **more}


def test_ralph_stories_run_by_priority_unless_they_say_what_they_need():
    stories = [story("C", priority=10, notes="Mind the cache"), story("A", priority=1), story("B", priority=2)]
    stories[2]["passes"] = True
    write({"r/prd.json": {"branchName": "ralph/pin", "description": "Pin notes", "userStories": stories}})
    write({"r/progress.txt": "x", "r/prompt.md": "x"})
    assert order("r", split=True) == ["pin-A", "pin-C<pin-A"]
    last = read_backlog(["r/prd.json"], split=True).items[-1]
    assert (last.title, [c.text for c in last.criteria], last.format) == ("Story C", ["C works"], "Ralph")
    assert "Mind the cache" in last.text and "Pin notes" in last.text and "A works" not in last.text
    write({"r/prd.json": {"userStories": [story("A", dependsOn=["C"]), story("B"), story("C")]}})
    assert order("r/prd.json", split=True) == ["r-B", "r-C", "r-A<r-C"]
    assert order("r") == ["r"]


def test_task_master_keeps_its_dependencies_and_open_subtasks():
    subtasks = [{"id": 1, "title": "Old", "status": "done"}, {"id": 2, "title": "New", "dependencies": [1]}]
    tasks = [
        {"id": 1, "title": "One", "status": "done"},
        {"id": "2", "title": "Two", "dependencies": [1], "testStrategy": "Run it", "subtasks": subtasks},
        {"id": 3, "title": "Three", "dependencies": ["2.2"]},
        {"id": 4, "title": "Four", "dependencies": []},
        {"id": 5, "title": "Five", "status": "cancelled"},
    ]
    write({"tasks/tasks.json": {"master": {"tasks": tasks}}, "tasks/task_002.txt": "x"}, ".taskmaster")
    write({".taskmaster/docs/prd.txt": "x"})
    assert order(".taskmaster", split=True) == ["task-2", "task-3<task-2", "task-4"]
    two = read_backlog([".taskmaster"], split=True).items[0]
    assert [c.text for c in two.criteria] == ["Two", "New"] and two.criteria[0].body == "Run it"


def test_backlog_md_files_run_in_order_unless_one_states_a_dependency():
    files = {
        "tasks/task-10 - Ten.md": spec("id: TASK-10", "dependencies: []"),
        "tasks/task-2 - Two.md": spec("id: TASK-2", "reporter: @sam"),
        "tasks/task-3 - Three.md": spec("id: TASK-3", "status: Done"),
        "tasks/task-11 - Urgent.md": spec("id: TASK-11", "ordinal: 1000"),
        **dict.fromkeys(["completed/task-1 - One.md", "docs/doc-1.md", "config.yml"], "x"),
    }
    write(files, "backlog")
    assert order("backlog", split=True) == ["TASK-11", "TASK-2<TASK-11", "TASK-10<TASK-2"]
    write({"backlog/tasks/task-2 - Two.md": spec("id: TASK-2", "by: @sam", "dependencies: [task-1, task-10]")})
    assert order("backlog/tasks", split=True) == ["TASK-11", "TASK-10", "TASK-2<TASK-10"]


SPEC_KIT = """# Tasks: Loans
## Format: `[ID] [P?] Description`
- **[P]**: can run in parallel
## Phase 1: Setup
- [X] T001 Start
## Phase 2: Foundational
**Purpose**: the base
- [x] T002 Tables
- [ ] T003 [P] Models

---
## Phase 3: User Story 1 - Borrow
### Tests
- [ ] T004 [US1] Test it
### Implementation
- [ ] T005 [US1] Build it
## Phase 4: User Story 2 - Return
- [ ] T006 [US2] Build it
## Phase 5: User Story 3 - Renew
- [ ] T007 [US3] Build it (depends on T006)
## Final Phase: Polish
- [ ] T008 Tidy
"""
STORY_LINES = """## Dependencies & Execution Order
### User Story Dependencies
- **User Story 1 (P1)**: Can start after Foundational (Phase 2)
- **User Story 2 (P2)**: Can start after Foundational - no dependencies on other stories
- **User Story 3 (P3)**: Can start after Foundational - builds on US1
"""


def test_spec_kit_phases_and_their_context():
    files = {"tasks.md": SPEC_KIT, "spec.md": spec(), "plan.md": "```\nUse SQLite\n```", "contracts/a.yaml": "paths: 1"}
    write(files, "specs/x")
    assert order("specs", split=True) == [
        *("x-phase-2", "x-phase-3<x-phase-2", "x-phase-4<x-phase-3", "x-phase-5<x-phase-4"),
        "x-final-phase-polish<x-phase-5",
    ]
    first = read_backlog(["specs/x/tasks.md"], split=True).items[0]
    assert (first.title, [c.text for c in first.criteria]) == ("Phase 2: Foundational", ["T003 [P] Models"])
    own, context = first.text.split("## For context", 1)
    assert "the base" in own and "T004" not in own and "Build only this one" in own
    assert all(files[name].strip() in context for name in files)
    assert {name: Path("specs/x", name).read_text() for name in files} == files

    (whole,) = read_backlog(["specs"]).items
    assert (whole.name, whole.source, "Use SQLite" in whole.text) == ("x", "specs/x/spec.md", True)


def test_spec_kit_stories_run_side_by_side_only_where_the_file_says_so():
    write({"x/tasks.md": SPEC_KIT + STORY_LINES})
    assert order("x", split=True)[1:] == [
        *("x-phase-3<x-phase-2", "x-phase-4<x-phase-2", "x-phase-5<x-phase-2,x-phase-3,x-phase-4"),
        "x-final-phase-polish<x-phase-3,x-phase-4,x-phase-5",
    ]
    write({"x/tasks.md": SPEC_KIT + STORY_LINES.replace("no dependencies on other", "needs all previous")})
    assert order("x", split=True)[2] == "x-phase-4<x-phase-3"


def test_a_phase_with_an_empty_heading_is_titled_by_its_first_task():
    write({"tasks.md": "##\n- [ ] T1 a\n## Next\n- [ ] T2 b"})
    assert [item.title for item in read_backlog(["tasks.md"], split=True).items] == ["T1 a", "Next"]


def test_items_marked_parallel():
    marks = ["", "[P] ", "[P] ", "[P] ", ""]
    items = "".join(f"- [ ] T00{n} {mark}Do it\n" for n, mark in enumerate(marks, 1))
    write({"x/tasks.md": f"# Tasks\n{items}## Dependencies\n- T002 blocks T004\n## Gate\n- [ ] All is covered"})
    assert order("x", split=True) == [
        *("x-T001", "x-T002<x-T001", "x-T003<x-T001", "x-T004<x-T001,x-T002", "x-T005<x-T002,x-T003,x-T004")
    ]
    assert "line 10" in read_backlog(["x"], split=True).warnings[0]


KIRO = """# Implementation Plan
## Start
- [x] 1. Set up
  - [ ]* 1.1 Optional test
- [-] 2. Store
  - _Requirements: 1.1_
- [x] 2.1 Table
- [ ] 2.2 Index
- [ ]* 2.3 Optional test
## Then
- [ ] 3. Show
  - [ ] 3.1 List
- [ ] 4. Checkpoint
"""


def test_kiro_items_with_their_subtasks_and_waves():
    write({"tasks.md": KIRO, "requirements.md": "WHEN asked", "design.md": "A table"}, ".kiro/specs/k")
    assert order(".kiro", split=True) == ["k-2", "k-3<k-2", "k-4<k-3"]
    item = read_backlog([".kiro"], split=True).items[0]
    assert [(c.text, c.body) for c in item.criteria] == [("2. Store", "- _Requirements: 1.1_"), ("2.2 Index", "")]
    assert "WHEN asked" in item.text and "A table" in item.text
    waves = json.dumps({"waves": [{"id": 0, "tasks": ["2.1", "2.2", "3.1"]}]})
    write({".kiro/specs/k/tasks.md": f"{KIRO}## Task Dependency Graph\n```json\n{waves}\n```"})
    assert order(".kiro", split=True) == ["k-2", "k-3", "k-4<k-2,k-3"]


def test_openspec_changes_run_one_after_another():
    tasks = "## 1. Store\n- [ ] 1.1 Table\n- [ ] 1.2 Index\n## 2. Verification\n- [ ] 2.1 Test"
    for change in ("a", "b", "archive/old"):
        files = {"proposal.md": "Why", "tasks.md": tasks, "specs/pay/spec.md": f"Scenario of {change}"}
        write(files, f"openspec/changes/{change}")
    write({"openspec/project.md": "x", "openspec/specs/pay/spec.md": "x"})
    assert order("openspec", split=True) == [
        *("a-phase-1", "a-phase-2<a-phase-1", "b-phase-1<a-phase-2", "b-phase-2<b-phase-1")
    ]
    assert "Scenario of a" in read_backlog(["openspec/changes/a"], split=True).items[0].text


def test_context_that_is_long_unreadable_or_from_elsewhere_is_not_copied():
    write({"x/tasks.md": KIRO, "x/design.md": "y" * (CONTEXT_BYTES + 1), "x/plan.md": "\1", "private.md": "secret"})
    os.symlink("../private.md", "x/requirements.md")
    backlog = read_backlog(["x/tasks.md"], split=True)
    text = backlog.items[0].text
    assert "x/design.md" in text and "yyy" not in text and "secret" not in text
    assert [warning.split()[0] for warning in backlog.warnings] == ["x/design.md", "x/plan.md"]


def test_a_spec_is_not_split_along_its_criteria():
    write(
        {"story.md": "## Acceptance criteria\n- [ ] a\n## Tasks\n- [ ] 1.1 b\n- [ ] 1.2 c", "todo.md": "- [ ] Pay up"}
    )
    assert order("story.md", "todo.md", split=True) == ["story", "todo-pay-up"]
    assert "story.md is no list of tasks" in read_backlog(["story.md"], split=True).warnings[0]


def test_a_dry_run_shows_the_reading_and_leaves_no_trace(sandbox):
    write({"a.md": spec("after: b"), "b.md": "- [ ] \x1b[2Jone", "k/tasks.md": KIRO}, sandbox.project / "s")
    shown = sandbox.abg("task", "add", "s/a.md", "--dry-run", "--to", "codex")
    assert shown.stdout == "T\n  AC-001  It works\nRead as Markdown: 1 criterion.\n"
    assert "only tasks of a backlog wait" in shown.stderr
    one = sandbox.abg_json("task", "add", "s/b.md", "--dry-run")
    assert (one["format"], one["task"]["id"], len(one["task"]["criteria"])) == ("check boxes", None, 1)
    listing = sandbox.abg("task", "add", "s", "--dry-run").stdout
    assert "1 criterion; after b" in listing and "3 tasks" in listing and "\x1b" not in listing
    parts = sandbox.abg_json("task", "add", "s/k/tasks.md", "--dry-run", "--split")
    assert [(task["name"], task["after"]) for task in parts["tasks"]][:2] == [("k-2", []), ("k-3", ["k-2"])]
    assert parts["skipped"] == [{"name": "k-1", "source": "s/k/tasks.md", "reason": "done"}]
    assert list(sandbox.state.iterdir()) == [] and not sandbox.processes()


def test_a_recorded_task_tells_its_format_and_can_be_waited_for(standin):
    assert "Read as plain text: 1 criterion." in standin.abg("task", "add", "Fix it").stderr
    write({"a.md": spec("after: t1")}, standin.project / "s")
    assert standin.abg_json("task", "add", "s", "--dry-run")["tasks"][0]["after"] == ["t1"]
    write({"b.md": spec("after: t2"), "c.md": spec("after: t3")}, standin.project / "s")
    refused = standin.abg("task", "add", "s", "--dry-run", check=False)
    assert refused.returncode == 1 and "waits for t2" in refused.stderr and "waits for t3" in refused.stderr


def test_a_spec_at_the_top_of_a_repository_is_not_named_after_the_project():
    write({"shop/spec.md": spec(), "shop/.git": "", "shop/pay/spec.md": spec()})
    assert [item.name for item in read_backlog(["shop/spec.md", "shop/pay/spec.md"]).items] == ["spec", "pay"]
