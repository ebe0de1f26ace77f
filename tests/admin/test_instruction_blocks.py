import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.admin.instruction_blocks import END, START, keep_block, keep_blocks


def block(body):
    return f"{START}\n{body}\n{END}\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "CLAUDE.md"


def test_a_new_file_and_a_second_run(file):
    assert keep_block(str(file), "Hi\n").state == "created"
    before = file.stat()
    assert keep_block(str(file), "Hi\n").state == "unchanged"
    assert (file.read_text(), file.stat().st_ino) == (block("Hi"), before.st_ino)


@pytest.mark.parametrize(("old", "gap"), [("", ""), ("a", "\n\n"), ("a\n", "\n"), ("a\n\n", "")])
def test_the_block_is_appended_after_a_blank_line(file, old, gap):
    file.write_text(old)
    assert keep_block(str(file), "Hi").state == "appended"
    assert file.read_text() == old + gap + block("Hi")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        *[("\ufeff", encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")],
        *[("", encoding) for encoding in ("utf-8", "gbk", "shift_jis", "utf-16-le", "utf-16-be")],
    ],
)
def test_the_block_is_replaced_in_the_files_own_form(file, mark, encoding, newline):
    def content(body):
        return f"{mark}{block(body)}表示 \nno last line end".replace("\n", newline).encode(encoding)

    file.write_bytes(content("old"))
    assert keep_block(str(file), "new\nlines").state == "updated"
    assert file.read_bytes() == content("new\nlines")


def test_a_file_in_an_unknown_encoding_gets_only_ascii(file):
    file.write_bytes(b"caf\xe9\n")
    keep_block(str(file), "a → b")
    assert file.read_bytes() == b"caf\xe9\n\n" + block("a &#8594; b").encode()


def test_markers_in_code_or_prose_are_the_persons_text(file):
    old = f"See {START} here.\n```\n{block('an example')}```\n"
    file.write_text(old)
    assert [keep_block(str(file), "```\nHi\n```").state for _ in range(2)] == ["appended", "unchanged"]
    assert file.read_text().startswith(old)


@pytest.mark.parametrize("old", [START, f"{END}\n", f"{END}\nmine\n{START}\n", block("a") + block("b"), "```\n"])
def test_a_file_with_unclear_markers_is_skipped(file, old):
    file.write_text(old)
    outcome = keep_block(str(file), "Hi")
    assert (outcome.state, file.read_text()) == ("skipped", old)
    assert "line 1" in outcome.message and str(file) in outcome.message


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_what_is_no_file_is_skipped_and_the_other_is_kept(file, make):
    make(file)
    assert [outcome.state for outcome in keep_blocks(str(file.parent), "a", "b")] == ["skipped", "created"]


@pytest.mark.parametrize(("name", "state"), [("rules.md", "appended"), (".profile", "skipped")])
def test_a_link_to_another_directory_is_followed_only_to_markdown(tmp_path, file, name, state):
    target = tmp_path / "home" / name
    target.parent.mkdir()
    target.touch()
    file.symlink_to(target)
    assert keep_block(str(file), "Hi").state == state
    assert target.read_text() == (block("Hi") if state == "appended" else "")


def test_two_files_get_their_own_bodies_and_keep_their_modes(tmp_path, file):
    file.touch()
    file.chmod(0o640)
    keep_blocks(str(tmp_path), "claude", "codex")
    assert (file.read_text(), (tmp_path / "AGENTS.md").read_text()) == (block("claude"), block("codex"))
    assert (file.stat().st_mode & 0o777, len(os.listdir(tmp_path))) == (0o640, 2)


@pytest.mark.parametrize("names", [("CLAUDE.md", "AGENTS.md"), ("AGENTS.md", "CLAUDE.md")])
@pytest.mark.parametrize(("link", "old"), [(os.symlink, "mine\n\n"), (os.link, "mine\n\n"), (os.symlink, "")])
def test_linked_files_share_one_block(tmp_path, names, link, old):
    target, other = (tmp_path / name for name in names)
    if old:
        target.write_text(old + block("an old and rather long body"))
    link(target, other)
    keep_blocks(str(tmp_path), "claude", "codex")
    assert other.read_text() == old + block("claude\n\ncodex")
    assert other.samefile(target) and other.is_symlink() == (link is os.symlink)
    assert [outcome.state for outcome in keep_blocks(str(tmp_path), "claude", "codex")] == ["unchanged"]


@pytest.mark.parametrize("links", [0, 1])
def test_a_write_that_runs_out_of_room_loses_nothing(tmp_path, file, links):
    file.write_text(block("old") + "mine")
    if links:
        os.link(file, tmp_path / "link")
    script = (
        "import resource, sys; from bridge.admin.instruction_blocks import keep_block;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "print(keep_block(sys.argv[1], 'x' * 200).state)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, file], text=True) == "skipped\n"
    assert (file.read_text(), len(os.listdir(tmp_path))) == (block("old") + "mine", 1 + links)


@settings(derandomize=True, database=None, deadline=None)
@given(old=st.binary() | st.lists(st.sampled_from([b"\r", b"\n", b"\0", b"\xff\xfe", b"a", b"```"])).map(b"".join))
def test_any_file_keeps_its_bytes_and_a_second_run_changes_nothing(tmp_path_factory, old):
    file = tmp_path_factory.getbasetemp() / "any.md"
    file.write_bytes(old)
    keep_block(str(file), "Hi")
    once = file.read_bytes()
    keep_block(str(file), "Hi")
    assert once.startswith(old) and file.read_bytes() == once
