import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.specs.ids import normal_id
from bridge.specs.spec import SPEC_BYTES, SpecError, parse_spec, read_spec

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def texts(source):
    return [(criterion.id, criterion.text) for criterion in parse_spec(source).criteria]


def bodies(source):
    return {criterion.text: criterion.body for criterion in parse_spec(source).criteria}


@pytest.mark.parametrize("text", ["AC-2", "ac_002", "**AC-002**：", "[AC2]", " `AC 2` ", "ＡＣ－２", "AC‑0002."])
def test_spellings_of_an_id(text):
    assert normal_id(text) == "AC-002"


@pytest.mark.parametrize("text", ["", "2", "AC-", "MAC-2", "AC-2a", "AC-2.1a", "AC-2 works", "AC-" + "9" * 5000])
def test_what_is_no_id(text):
    assert normal_id(text) is None


@pytest.mark.parametrize(
    "heading",
    [
        "## Acceptance criteria",
        "### DEFINITION OF DONE ###",
        "## 3.1 Acceptance Criteria (must all pass)",
        "## ✅ **Acceptance criteria**:",
        "## Functional acceptance criteria",
        "## Done when",
        "## 三、验收标准",
        "##验收标准",
        "## 驗收條件 / Acceptance",
        "Acceptance criteria\n---",
        "**Acceptance criteria**",
        "__Definition of done:__",
        "Acceptance criteria",
        "Some prose.\nThe acceptance criteria are:",
        "- background\n**Acceptance criteria**",
        "【验收标准】",
        "<h2>Acceptance criteria</h2>",
        "<details><summary><b>Acceptance criteria</b></summary>",
    ],
)
def test_acceptance_headings(heading):
    source = f"# Login\n\n- context\n\n{heading}\n- one\n- two\n\n## Design\n\n- a remark\n"
    assert texts(source) == [("AC-001", "one"), ("AC-002", "two")]
    assert parse_spec(source).title == "Login"
    assert parse_spec(source).warnings == ()


@pytest.mark.parametrize(
    "marker",
    ["- ", "* [ ] ", "+ [X] ", "1. ", "7) [x] ", "• ", "1、", "（1）", "-[ ] ", "> - ", "-\xa0", "- ✅ "],
)
def test_list_markers(marker):
    assert texts(f"## 验收标准\n{marker}one\n{marker}two") == [("AC-001", "one"), ("AC-002", "two")]


@pytest.mark.parametrize(
    "line",
    [
        "- AC-2: {}",
        "- ac_002 {}",
        "- ac\\_002 - {}",
        "- [x] **AC-002**：{}",
        "- **AC-2:** {}",
        "- **AC-2: {}**",
        "- AC-2: [ ] {}",
        "1. [AC-2] {}",
        "- [AC-2](#details) — {}",
        "- 【AC-2】{}",
        "- `AC-2`. {}",
        "- AC 2: {}",
        "- AC-2: {} <!-- ask Sam -->",
        "- outer\n  - AC-2) {}",
        "### AC-2 {}",
        "### 4.2 AC-2: {}",
        "AC-2: {}\n===",
        "**AC-2: {}**",
    ],
)
@pytest.mark.parametrize("text", ["--json keeps `a_*b* <!-- c -->`", "登录成功"])
def test_an_id_makes_a_criterion_anywhere_and_is_no_part_of_its_text(line, text):
    assert texts("# Title\n\n" + line.format(text)) == [("AC-002", text)]


def test_numbering_skips_every_id_in_the_file_and_unclaimed_ones_warn():
    source = (
        "## Acceptance criteria\n- a\n- AC-1: b\n- c, unlike AC-1\n\n"
        "## More\nAC-2: only prose\n\n| id | what |\n|--|--|\n| AC-3 | a cell |\n\n"
        "```\n- AC-5: an example\n```\n<!--\n- AC-6: withdrawn\n-->\n"
        "- ~~AC-7: struck~~\n- AC-8\n- AC-1b part\n"
    )
    assert texts(source) == [("AC-004", "a"), ("AC-001", "b"), ("AC-009", "c, unlike AC-1")]
    warned = re.findall(r"Line (\d+): (AC-\S+)", "\n".join(parse_spec(source).warnings))
    assert [f"{line} {name[3:]}" for line, name in warned] == [
        *("7 002", "11 003", "14 005", "17 006", "19 007", "20 008", "21 001b")
    ]


def test_what_lies_under_a_criterion_heading_is_its_body():
    source = (
        "## Acceptance criteria\n### AC-1 Login\nProse.\n\n- [ ] a step\n- AC-3: own\n\n"
        "#### Detail\n- more\n\n---\n"
        "### AC-2\n\nLogout\nworks.\n\nAlways.\n## Next\nNot a body."
    )
    assert bodies(source) == {
        "Login": "Prose.\n\n- [ ] a step\n#### Detail\n- more",
        "own": "",
        "Logout works.": "Always.",
    }


def test_nested_and_long_items():
    source = (
        "## Definition of done\n- wraps over\n  two lines\n  - a detail\n\n  ```\n  - code\n  ```\n"
        "- [ ] parent\n  - [ ] box\n- Group:\n  - AC-9: member\n- 中文\n  换行\n-\n- [ ]\n"
    )
    assert bodies(source) == {
        "wraps over two lines": "- a detail\n\n```\n- code\n```",
        **dict.fromkeys(["parent", "box", "member", "中文换行"], ""),
    }


@pytest.mark.parametrize(
    "source",
    [
        "## Acceptance criteria\n### API\n- a\n### UI\n- b\n## Plan\n- no",
        "## Acceptance criteria\n**API**\n- a\n\nFor the UI:\n- b\n### Out of scope\n- no",
        "**Acceptance criteria**\n\n**API**\n- a\n\n**UI**\n- b\n# Plan\n- no",
        "**Acceptance criteria**\n- a\n- b\n**Plan**\n- no",
        "Acceptance criteria:\n- a\n- b\n\nFiles to touch:\n- no",
        "- Goal\n  - no\n- Acceptance criteria:\n  - a\n  - b\n- Plan\n  - no",
        "## Acceptance criteria\n- a\n```\n## Plan\n- no\n```\n<!-- - no -->\n- b\n- ~~no~~",
        "---\ntags:\n- no\nacceptance:\n- no\n---\n## Acceptance criteria\n- a\n- b",
        "---\n## Acceptance criteria\n- a\n\n---\n- b",
        "\ufeff## Acceptance criteria\r\n- a\r- b\r\n",
        "## Acceptance criteria\n- a\n\x1b[32m- b\x1b[0m",
    ],
)
def test_where_an_acceptance_section_begins_and_ends(source):
    assert texts(source) == [("AC-001", "a"), ("AC-002", "b")]


@pytest.mark.parametrize(
    ("rest", "warning"),
    [
        ("TBD", "Line 2: no criteria under"),
        ("- a\n### It is fast\nVery.", 'Line 4: no criteria under "It is fast"'),
        ("- a\n\n| x |\n|---|\n| y |", "Line 5: a table"),
        ("- a\n### Notes\n- b", 'Line 4: "Notes" is read as remarks'),
        ("- a\n- ~~b~~", "Line 4: this item is struck out"),
    ],
)
def test_nothing_under_an_acceptance_heading_is_dropped_silently(rest, warning):
    (given_warning,) = parse_spec(f"# T\n## Acceptance criteria\n{rest}").warnings
    assert given_warning.startswith(warning)


def test_one_id_with_two_texts_is_a_conflict_named_with_its_lines():
    with pytest.raises(SpecError, match=r'AC-002 .*"one" on line 4.*"two" on line 6'):
        parse_spec("---\r\ntitle: T\r\n---\r\n- AC-2: one\r\n\r\n## ac_002 two")


def test_one_id_stated_again_is_one_criterion():
    source = "- AC-1: It works.\n- AC-1\n\n## AC-1 It  works\nDetails.\n## AC-1\nMore."
    assert bodies(source) == {"It works.": "Details.\n\nMore."}


@pytest.mark.parametrize(
    ("source", "text", "body"),
    [
        ("Fix the\nlogin bug", "Fix the login bug", ""),
        ("<!-- a template -->\n# Fix it\n\nSoon.\n- a step", "Fix it", "Soon.\n- a step"),
        ("---\ntitle: 'Fix it'\n---\nSoon.", "Fix it", "Soon."),
        ("- one\n- two", "one", "- one\n- two"),
    ],
)
def test_a_spec_with_no_criteria_is_one_criterion(source, text, body):
    spec = parse_spec(source)
    assert (spec.title, [(c.id, c.text, c.body) for c in spec.criteria]) == (text, [("AC-001", text, body)])


def test_titles():
    assert parse_spec("Draft\n\n# Login\n- AC-1 a").title == "Login"
    assert parse_spec("# Acceptance criteria\n- a").title == "a"
    assert parse_spec("x" * 500).title == "x" * 99 + "…"


@pytest.mark.parametrize("source", ["", " \r\n\t", "\ufeff", "<!-- fill in -->", "---\ntags: []\n---\n", "#\n-"])
def test_an_empty_spec_is_refused(source):
    with pytest.raises(SpecError, match="empty"):
        parse_spec(source)


def test_an_oversized_spec_is_refused():
    assert len(read_spec(b"x" * SPEC_BYTES)) == SPEC_BYTES
    with pytest.raises(SpecError, match="over 1 MB"):
        read_spec(b"x" * (SPEC_BYTES + 1))
    with pytest.raises(SpecError, match="over 1 MB"):
        parse_spec("验" * (SPEC_BYTES // 2))


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"PK\3\4\x14\0", bytes(8), b"%PDF-1.4\n"])
def test_a_binary_spec_is_refused(data):
    with pytest.raises(SpecError, match="binary"):
        read_spec(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings(encoding):
    assert texts(read_spec("## 验收标准\r\n- 登录".encode(encoding))) == [("AC-001", "登录")]


def test_warnings_are_bounded():
    warnings = parse_spec("See " + " ".join(f"AC-{n}" for n in range(1, 201))).warnings
    assert (len(warnings), warnings[-1]) == (51, "There are 151 more warnings.")


@seeded
@given(
    numbers=st.lists(st.none() | st.integers(1, 9), min_size=1, max_size=8),
    spelling=st.sampled_from(["AC-{}: ", "ac_{:03} ", "**AC-{:03}**："]),
    marker=st.sampled_from(["- ", "1. ", "* [x] "]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_every_item_becomes_a_criterion_and_keeps_its_id(numbers, spelling, marker, newline):
    numbers = [n for index, n in enumerate(numbers) if n is None or n not in numbers[:index]]
    items = [f"{marker}{spelling.format(n) if n else ''}item {index}" for index, n in enumerate(numbers)]
    free = (n for n in range(1, 99) if n not in numbers)
    expected = [(f"AC-{n or next(free):03}", f"item {index}") for index, n in enumerate(numbers)]
    assert texts(newline.join(["## Acceptance criteria", *items])) == expected


FRAGMENTS = [
    "\n",
    "\n\n",
    "\n- ",
    "\n  - ",
    "\n# ",
    "\n> ",
    "\n```",
    "\n---",
    "**",
    "[ ] ",
    "<!--",
    "-->",
    "|",
    ":",
]
FRAGMENTS += [" AC-1 ", " AC-2 ", "Acceptance criteria", "word", "\n    ", "\u2028", "\n[a]: b"]


@settings(seeded, max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_any_text_gives_distinct_criteria_and_loses_no_id(source):
    with contextlib.suppress(SpecError):
        spec = parse_spec(source)
        ids = [criterion.id for criterion in spec.criteria]
        assert spec.title and ids and len(set(ids)) == len(ids)
        assert all(criterion.text for criterion in spec.criteria)
        for number in re.findall(r"AC-(\d)", source):
            assert f"AC-00{number}" in " ".join([*ids, *spec.warnings])
        assert parse_spec("\ufeff" + source.replace("\n", "\r\n")) == spec
