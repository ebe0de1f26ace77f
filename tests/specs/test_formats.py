"""One spec in each of the forms that people and their tools write."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bridge.specs.spec import SPEC_BYTES, SpecError, parse_spec, read_spec, split_spec
from tests.specs.test_spec import bodies, seeded, texts

EVERY_CASE = sorted(path for path in (Path(__file__).parent / "cases").iterdir() if ".expect" not in path.suffixes)
CASES = [path for path in EVERY_CASE if path.is_file() and path.with_suffix(".expect.json").exists()]
GUESSES = {
    "repeated-requirement-id": "FR-001 has more",
    "tasks-in-a-table": "--split",
    "workflow-after-acceptance": "remarks",
}
STEPS = "Given a cart\nWhen I pay\nThen it is empty"
STORY = "Given a cart When I pay Then it is empty"


def claims(source, name=""):
    return [criterion.text for criterion in parse_spec(source, name).criteria]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.name)
def test_each_kind_however_it_was_saved_or_named(path):
    text = read_spec(path.read_bytes())
    spec = parse_spec(text, path.name)
    expected = json.loads(path.with_suffix(".expect.json").read_bytes())
    assert [each.text.replace("**", "") for each in spec.criteria] == [text.replace("**", "") for text in expected]
    assert [GUESSES[path.stem] in warning for warning in spec.warnings] == [True] * (path.stem in GUESSES)
    assert parse_spec(read_spec(text.replace("\n", "\r\n").encode("utf-16"))) == spec
    if path.suffix != ".json":
        pasted = parse_spec(text.replace(" ", "\xa0"), path.name)
        assert (pasted.format, len(pasted.criteria)) == (spec.format, len(spec.criteria))


@pytest.mark.parametrize(
    "heading",
    [
        *("受け入れ条件", "受入基準", "수용 기준", "인수조건", "Abnahmekriterien", "Critères d’acceptation"),
        *("Crite\u0300res d'acceptation", "Criterios de aceptación", "CRITERIOS DE ACEPTACION", "Critérios de Aceite"),
        *("Verification", "5. Test Plan", "Validation & Acceptance", "Verification (end to end)", "How to verify"),
    ],
)
def test_headings_in_other_words(heading):
    assert claims(f"# T\n\n## Steps\n- [ ] no\n\n## {heading}\n- a\n- b\n\n## Risks\n- no") == ["a", "b"]


@pytest.mark.parametrize(
    ("format", "source"),
    [
        ("Markdown", "## Acceptance criteria\n- a\n- b\n## Test plan\n- no\n## Steps\n- [ ] no\n### Scenario: no"),
        ("Markdown", "## Acceptance criteria\n### Scenario 1: Paying\n- [ ] a\n- [ ] b"),
        ("Markdown", "## Acceptance criteria\n- a\n- b\n\n```gherkin\n" + STEPS + "\n```"),
        ("Markdown", "## Acceptance criteria\n\n**Given** x\n**Then** these hold:\n\n1. a\n2. b"),
        # Scenarios
        ("Markdown", f"## Acceptance criteria\n```gherkin\nScenario: a\n{STEPS}\n\n@slow\nScenario: b\n{STEPS}\n```"),
        ("Markdown", f"## Acceptance criteria\n```\nFeature: F\n Scenario: a\n{STEPS}\n Scenario Outline: b\n```"),
        ("Markdown", f"## Acceptance criteria\n**Scenario:** a\n{STEPS}\n\n**Scenario 2:** b\n- Given x\n- Then y"),
        ("Markdown", "## Acceptance criteria\n**Scenario 1: a**\n- Given x\n- Then y\n\n**Scenario 2: b**\n\nSo."),
        ("Markdown", f"## Acceptance criteria\n### a\n- **Given** x\n- **Then** y\n### b\n{STEPS}"),
        ("Markdown", f"**Acceptance criteria**\nScenario: a\n{STEPS}\nScenario: b\n{STEPS}\n\n**Plan**\n- no"),
        ("scenarios", f"# T\n```gherkin\nScenario: a\n{STEPS}\n```\n## Scenario: b\n{STEPS}"),
        ("OpenSpec", "### Requirement: Show acceptance criteria\n#### Scenario: a\n- x\n#### Scenario: b\n- y"),
        ("Gherkin", "# language: de\nFunktionalität: F\n Szenario: a\n  Wenn x\n Regel: R\n  Szenario: b\n   Dann y"),
        # Citations and reviews
        *[
            ("Markdown", f"## Acceptance criteria\n1. a\n2. b\n## Tasks\n{task}\n  - [ ] no")
            for task in (
                "- [ ] Task 1 (AC: #1, #2)",
                "- [ ] **Task 1** (ACs: all)",
                "- [ ] Check the acceptance criteria",
                "### Task 1 - AC: 2",
                "### Store it (Acceptance Criteria: 1-2)",
                "## QA Results\n### Acceptance criteria\n- The first is met",
            )
        ],
        # Lines with ids
        ("Markdown", "## Acceptance criteria\n**AC1:** a\n**AC2:** b"),
        ("Markdown", "## Acceptance criteria\nAC-1: a\n\n- a detail\n\nAC-1 comes first.\n\n**AC2**\n\nb"),
        ("Markdown", "**Acceptance criteria**\n\n**AC-1** a\n\n**AC-2** b\n\n**Plan**\n- no"),
        # Tables
        ("Markdown", "## Acceptance criteria\n| # | What | Status |\n|-|-|-|\n| 1 | a | ok |\n| 2 | b | |\n| 3 | | |"),
        ("Markdown", "## Acceptance criteria\n| Area | Criterion |\n|-|-|\n| UI | a |\n| API | [ ] b |"),
        # Labels
        ("Markdown", "Acceptance criteria:\n\n**UI**\n- a\n\n**API**\n- b"),
        ("Markdown", "**Acceptance criteria**\n- a\n\n**Note:** and\n- b\n\n**References:** these\n- no"),
        ("Markdown", "## Acceptance criteria\nWhen these hold, then it is done.\n- a\n- b"),
        ("Markdown", "**Acceptance criteria**\n\n**UI**\n- a\n\n**API**\n- b\n\n**Technical notes**\n- no"),
        ("Backlog.md", "## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [x] #4 a\n## Definition of Done\n- [ ] #1 b"),
        ("plan", "## Progress\n- [ ] no\n## Validation and Acceptance\n\na\n\nb\n\n## Recovery\nno"),
        ("check boxes", "# T\n- no\n- ✅ no\n## One\n- [x] a\n## Two\n- Group\n  - [ ] b"),
    ],
)
def test_two_criteria(format, source):
    spec = parse_spec(source)
    assert ([c.text for c in spec.criteria], spec.format, spec.warnings) == (["a", "b"], format, ())


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("- FR-1: no\n## Acceptance criteria\n- a\n- b", "Line 1: the FR- items are no criteria"),
        ("**Done when:**\n**UI**\n- [ ] a\n- [ ] b\n\n**Gains**\n- no", 'Line 6: "Gains" is read as the end'),
        ("**Done when:**\n**Step 1**\n- a\n**Step 2**\n- b\n**Gains**\n- no", 'Line 6: "Gains" is read as the end'),
        ("**Done when:**\n- [ ] a\n- [ ] b\n\n**Files:** these\n- no", 'Line 5: "Files" is read as the end'),
        ("## Done when\n```\nScenario: a\nGiven x\n  wrapped\nScenario: b\n```", "Line 5: the Gherkin is broken"),
        ("## Done when\n- AC-1.1: a\n- AC-1.2: b\n## Proof\n- AC-1.1: by hand", "Line 5: AC-001.1 has another text"),
        ("## Done when\nIt works.\n## Steps\n- [ ] a\n- [ ] b", 'Line 1: no criteria under "Done when"'),
        ("---\nassignee: @sam\n---\n## Done when\n- a\n- b", "Line 2: the YAML is broken"),
        ("---\ncheck: rm -rf /\n---\n## Done when\n- a\n- b", "`check` in the front matter is ignored"),
        *[
            (f"### Requirement: R\n#### Scenario: a\n#### Scenario: b\n{rest}", warning)
            for rest, warning in [
                ("### Requirement: S\nIt SHALL.", 'Line 4: "Requirement: S" has no scenario'),
                ("## REMOVED Requirements\n### Requirement: S\n#### Scenario: no", 'Line 5: "Requirement: S" is remo'),
            ]
        ],
    ],
)
def test_a_guess_is_told(source, warning):
    assert claims(source) == ["a", "b"]
    (given_warning,) = parse_spec(source).warnings
    assert given_warning.startswith(warning)


def test_steps_are_a_scenarios_body_or_with_no_name_its_text():
    feature = "Feature: F\n  @AC-7\n  Scenario: a\n    Given <x>\n    Examples:\n      | x |\n  @slow\n  Scenario: b\n"
    assert bodies(feature) == {"a": "Given <x>\nExamples:\n  | x |", "b": ""}
    assert texts(feature) == [("AC-007", "a"), ("AC-001", "b")]
    assert bodies("### Requirement: R\n#### Scenario: a\n- **WHEN** x\n- **THEN** y") == {
        "a": "- **WHEN** x\n- **THEN** y"
    }
    assert claims(f"## Acceptance criteria\n```gherkin\n{STEPS}\n\n{STEPS}!\n```") == [STORY, f"{STORY}!"]
    assert claims(f"## Acceptance criteria\nSome prose.\n\n{STEPS}\n\n{STORY}!") == [STORY, f"{STORY}!"]


def test_spec_kit_requirements_in_every_shape_and_each_once():
    source = (
        "# Feature Specification: F\n## Requirements\n- **FR-001**: a\n  - a detail\n- ~~FR-009: no~~\n\n"
        "**FR-002**: b\n**FR-002a**: c\n\n### Others\n| ID | Requirement |\n|-|-|\n| NFR-1 | d |\n"
        "## Success Criteria\n- **SC-001**: e\n### Assumptions\n- no\n## Coverage\n- FR-001: story 1\n"
    )
    assert claims(source) == ["**FR-001**: a", "**FR-002**: b", "**FR-002a**: c", "NFR-1: d", "**SC-001**: e"]


def test_dotted_ids_rows_and_issue_numbers_keep_their_meaning():
    assert texts("- AC-1.10: a\n### AC 1.2: b") == [("AC-001.10", "a"), ("AC-001.2", "b")]
    table = "## Done when\n| ID | Input | Result | Verified by |\n|-|-|-|-|\n| **AC-4** | x | y | a test |"
    (row,) = parse_spec(table).criteria
    assert (row.id, row.text, row.body) == ("AC-004", "Input: x; Result: y", "Verified by: a test")
    assert claims("## Done when\n- [ ] #482 is fixed") == ["#482 is fixed"]


def test_a_task_list_is_not_taken_for_its_last_phase():
    source = "## 1. Build\n- [ ] 1.1 a\n- [ ]* 1.2 b\n## 2. Verification\n- [ ] 2.1 c\n## Gate\n- [ ] no"
    assert (claims(source), parse_spec(source).format) == (["1.1 a", "1.2 b", "2.1 c"], "task list")


@pytest.mark.parametrize(
    ("title", "read"),
    [("Fix #12", "Fix #12"), ("Fix: it", "Fix: it"), ("'It''s'", "It's"), (">-\n  Two\n  lines", "Two lines")],
)
def test_a_title_in_front_matter(title, read):
    assert parse_spec(f"---\ntitle: {title}\n---\n- AC-1: a").title == read


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("prd.json", '[{"title": "T", "acceptance_criteria": [{"id": "AC-1", "text": "a"}, "b"]}]'),
        ("prd.json", '{"stories": [{"title": "a"}, {"title": "T", "acceptanceCriteria": "- b"}]}'),
        ("tasks.json", '{"tasks": [{"id": 1, "title": "a"}, {"id": 2, "title": "b", "details": null}]}'),
        ("tasks.json", '{"master": {"tasks": []}, "ui": {"tasks": [{"title": "a"}, {"title": "b"}]}}'),
        ("story.yml", "title: T\nacceptance_criteria:\n  - AC-1: a\n  - 'b'"),
    ],
)
def test_other_shapes_of_json_and_yaml(name, source):
    assert claims(source, name) == ["a", "b"]


def test_what_a_list_holds_beside_open_work_is_told():
    tasks = {"tasks": [{"id": 4, "title": "a", "status": "done"}]}
    other, done = parse_spec(json.dumps({"ui": tasks, "master": tasks})).warnings
    assert "Only the tag master" in other and "ui" in other and "counts too: 4" in done


@pytest.mark.parametrize(
    ("name", "source", "format"),
    [
        ("jira.json", '{"issues": [{"key": "SHOP-1", "fields": {"summary": "Pay"}}]}', "unknown"),
        ("", "Summary,Issue key,Status\nPay,SHOP-1,Open", "unknown"),
        ("", '<?xml version="1.0"?><rss></rss>', "unknown"),
        ("story.txt", "h2. Goal\n* Pay", "unknown"),
        ("play.yml", "tasks:\n  - shell: ls", "unknown"),
        ("jira.csv", 'Key,Text\nS-1,"Pay\nAcceptance criteria:\n- a\n- b\n"', "Markdown"),
        ("", "# Pay\n\n" + "It has to be good. " * 20, "plain text"),
        ("", "- AC-1: a\n\n" + "It has to be good. " * 200, "Markdown"),
    ],
)
def test_a_doubtful_reading_shows_how_to_mark_criteria(name, source, format):
    spec = parse_spec(source, name)
    assert spec.format == format and "## Acceptance criteria" in spec.warnings[0]


@pytest.mark.parametrize("source", ["Show the issue key in titles", '{"a": 1} should parse', "Feature: dark mode"])
def test_a_short_request_is_just_that(source):
    assert (claims(source), parse_spec(source).warnings) == ([source], ())


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("prd.json", '{\n"userStories": [\n{"id" 1}]}', "Line 3, column 7: the JSON"),
        ("", '{"userStories": [\n{"id": 1', "Line 2.*JSON"),
        ("a.yaml", "tasks:\n  - title: a\n - title: b", "Line 3: the YAML"),
        ("a.yaml", "a: 1\nb: \x7f", "Line 2: the YAML"),
        ("a.yaml", "a: &a [*a]", "Line 1: the YAML"),
        ("a.md", "---\ntitle: T\nafter: [a\n---\n- AC-1: a", "YAML is broken.*line 3"),
        ("a.md", '+++\nid = "a"\nafter = [a]\n+++\n- AC-1: a', "TOML.*line 3"),
        ("a.feature", "Feature: F\n Scenario: a\n  Given x\n  nonsense", "Line 4: the Gherkin"),
        ("a.feature", "# language: xx\nFeature: F", "Line 1: the Gherkin"),
        ("a.feature", "Feature: F", "no scenario"),
        ("prd.json", '{"userStories": []}', "empty"),
        ("prd.json", '{"userStories": [{"title": "a"}, 3]}', "Entry 2"),
        ("prd.json", " ", "empty"),
        ("a.yaml", BOMB, "aliases"),
        ("a.md", f"---\n{BOMB}---\n- AC-1: a", "aliases"),
        ("a.yaml", "[" * 500_000, "too deeply"),
        ("a.json", "[" * 500_000, "too deeply"),
        ("a.json", "[" * 70 + "]" * 70, "too deeply"),
        ("a.md", "\n" + "> " * 5000 + "x\n\n- AC-1: a", "Line 2.*too deeply"),
        *[(name, " " * SPEC_BYTES + "x", "over 1 MB") for name in ("a.json", "a.yaml", "a.feature")],
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_refused_with_its_cause(name, source, cause):
    with pytest.raises(SpecError, match=cause):
        parse_spec(source, name)


def test_a_parser_is_imported_only_for_its_format():
    program = (
        "import sys, bridge.specs.backlog\n"
        "from bridge.specs.spec import parse_spec\n"
        'for text in (\'{"tasks": [{"title": "a"}]}\', "- AC-1: a"):\n'
        "    parse_spec(text)\n"
        "    print([name for name in ('markdown_it', 'yaml', 'gherkin') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n['markdown_it']\n"


SENTENCES = st.lists(st.from_regex(r"x[a-zé登]{1,6}( [a-z]{1,4}){0,2}", fullmatch=True), min_size=1, max_size=5)
WRITERS = {
    "a.feature": lambda said: "Feature: F\n" + "".join(f"  Scenario: {each}\n    Given x\n" for each in said),
    "open.md": lambda said: "### Requirement: R\n" + "".join(f"#### Scenario: {each}\n- WHEN x\n" for each in said),
    "table.md": lambda said: "## Done when\n| # | What |\n|-|-|\n" + "".join(f"| 1 | {each} |\n" for each in said),
    "boxes.md": lambda said: "".join(f"- [ ] {each}\n" for each in said),
    "prd.json": lambda said: json.dumps({"userStories": [{"title": "T", "acceptanceCriteria": said}]}),
    "tasks.json": lambda said: json.dumps({"tasks": [{"title": each} for each in said]}),
    "prd.yaml": lambda said: yaml.safe_dump({"userStories": [{"acceptanceCriteria": [each]} for each in said]}),
}


@seeded
@given(st.sampled_from(sorted(WRITERS)), SENTENCES)
def test_every_reader_gives_back_what_was_written(name, said):
    assert claims(WRITERS[name](said), name) == said


def is_sound(spec):
    ids = [criterion.id for criterion in spec.criteria]
    json.dumps([spec.title, *(c.text + c.body for c in spec.criteria), *spec.warnings], ensure_ascii=False).encode()
    return spec.title and ids and len(set(ids)) == len(ids) and all(criterion.text for criterion in spec.criteria)


def read_both_ways(source, name):
    with contextlib.suppress(SpecError):
        assert is_sound(parse_spec(source, name))
    with contextlib.suppress(SpecError):
        parts = split_spec(source, name)
        assert not parts or all(is_sound(spec) for _, spec in parts.parts if not spec.order.closed)


KEYS = ["userStories", "tasks", "master", "id", "title", "acceptanceCriteria", "dependencies", "subtasks", "status"]
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2.5, "", "a", "AC-1", "done", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=12,
)


@seeded
@given(st.sampled_from(KEYS[:3]), st.lists(VALUES, max_size=2), VALUES)
def test_any_data_is_read_soundly_or_refused(key, listed, value):
    for whole in (value, {key: listed}, {key: [{"title": "T", "subtasks": listed, "acceptanceCriteria": value}]}):
        read_both_ways(json.dumps(whole), "a.json")
        read_both_ways(json.dumps(whole), "a.yaml")


LINES = sorted(
    {line for path in EVERY_CASE if path.suffix in (".md", ".feature") for line in path.read_text("utf-8").split("\n")}
)


@seeded
@given(st.lists(st.sampled_from([*LINES, "", "", "---", "```", "- [ ]", "-", "|"]), max_size=14).map("\n".join))
def test_any_mix_of_lines_is_read_soundly_or_refused(source):
    for name in ("tasks.md", "a.feature", "a.yaml"):
        read_both_ways(source, name)
        read_both_ways(f"## Acceptance criteria\n{source}", name)
