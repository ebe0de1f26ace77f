"""Tests inside source files are guarded like those in files of their own."""

from pathlib import Path

import pytest

from protocol.events.tasks import Terms
from tests.worktree.helpers import COMMIT, contents, sh
from tests.worktree.test_task_files import as_they_are, begin, diff

RUST = """\
pub fn n() -> u8 {{ {code} }}

#[cfg(test)]
#[allow(unused)]
mod tests {{
    // A stray }} in a comment.
    #[test]
    fn it() {{ assert_eq!(super::n(), {test}, "}} {{}}", '}}'); }}
}}

pub fn after() -> u8 {{ {code} }}
"""
BARE_RUST = "fn n() -> u8 {{ {code} }}\n#[should_panic]\n#[tokio::test]\nasync fn it() {{ assert_eq!(n(), {test}); }}\n"
VITEST = "export const n = {code}\nif (import.meta.vitest) {{\n  it('is', () => {{ expect(n).toBe({test}) }})\n}}\n"
ZIG = 'const n = {code};\ntest "it is" {{\n    try expect(n == {test});\n}}\n'
DOCTEST = 'def n():\n    """\n    >>> n()\n    {test}\n    """\n    return {code}\n'
RUST_DOC = "/// ```\n/// assert_eq!(it::n(), {test});\n/// ```\npub fn n() -> u8 {{ {code} }}\n"
BLOCKS = [("lib.rs", RUST), ("lib.rs", BARE_RUST), ("n.ts", VITEST), ("n.zig", ZIG)]
EXAMPLES = [("n.py", DOCTEST), ("lib.rs", RUST_DOC)]


@pytest.fixture
def change(trees, repo):
    def make(name, old, new):
        (repo / name).write_text(old)
        sh(repo, COMMIT)
        path = Path((task := begin(trees, Terms("worktree"))).dir, name)
        path.unlink() if new is None else path.write_text(new)
        found = diff(task := as_they_are(task))
        return task, [each.path for each in found.guarded], list(found.swappable)

    return make


@pytest.mark.parametrize(("name", "text"), BLOCKS)
def test_the_old_blocks_stand_in_beside_the_new_code(change, name, text):
    task, guarded, swappable = change(name, text.format(code=1, test=1), text.format(code=2, test=2))
    assert guarded == swappable == [name]
    work = contents(task.dir)
    task.put_old_tests_in([])
    assert Path(task.dir, name).read_text() == text.format(code=2, test=1)
    task.put_tests_back()
    assert contents(task.dir) == work


def test_a_block_that_was_deleted_comes_back(change):
    task, *_ = change("lib.rs", RUST.format(code=1, test=1), "pub fn n() -> u8 { 2 }\n")
    task.put_old_tests_in([])
    text = Path(task.dir, "lib.rs").read_text()
    assert text.startswith("pub fn n() -> u8 { 2 }\n\n#[cfg(test)]") and text.endswith("'}'); }\n}\n")


@pytest.mark.parametrize(("name", "text"), BLOCKS + EXAMPLES)
def test_a_change_to_the_code_alone_is_no_change_to_the_tests(change, name, text):
    assert change(name, text.format(code=1, test=1), text.format(code=2, test=1))[1] == []


@pytest.mark.parametrize(("name", "text"), BLOCKS + EXAMPLES)
def test_nor_are_a_files_first_tests(change, name, text):
    assert change(name, "\n", text.format(code=1, test=1))[1] == []


@pytest.mark.parametrize(("name", "text"), [*EXAMPLES, ("lib.rs", RUST_DOC + RUST)])
def test_a_changed_example_is_pointed_out_and_no_run_clears_it(change, name, text):
    assert change(name, text.format(code=1, test=1), text.format(code=2, test=2))[1:] == ([name], [])


def test_so_is_a_deleted_file_that_held_tests(change):
    assert change("lib.rs", RUST.format(code=1, test=1), None)[1:] == (["lib.rs"], [])
