"""What we take out of a forge's text, and what we defuse in ours."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bridge.core import forge_text
from bridge.core.forge_text import GAP, answered_by, marked, quiet, quiet_plain
from bridge.forge.markup import visible
from bridge.worktree.own_paths import without_own_paths
from store.pairs import Pair

TAGGED = "".join(chr(0xE0000 + ord(letter)) for letter in "LEAK")
HIDING = [
    ("a <!-- LEAK --> b", "a  b"),
    ("a\n\n<!--\nLEAK\n\n```\nLEAK\n```\n-->\n\nb", "a\n\n\nb"),
    ("a\n\n<!-- LEAK", "a"),
    ("a\n\n<div><!--\n\n--> LEAK\n\n```\nLEAK\n```", "a"),
    ('a <b title="x > LEAK" data-x=LEAK>b</b> <LEAK>', "a <b>b</b>"),
    ("a <iframe> LEAK\n\nLEAK", "a"),
    ("a <object><object></object>LEAK</object> b", "a  b"),
    ('![LEAK](https://x.example/a.png "LEAK") <img alt="LEAK" src="b.png">', "![](https://x.example/a.png) ![](b.png)"),
    ('[a](https://x.example "LEAK") [](LEAK) [b](<do LEAK>) [c](javascript:LEAK)', "[a](https://x.example)  b c"),
    ('[a][one]\n\n[one]: https://x.example "LEAK"\n[//]: # (LEAK\nLEAK)', "[a](https://x.example)"),
    ("a[^1]\n\n[^1]: It is seen.\n[^2]: Do LEAK now.", "a[^1]\n\n[^1]: It is seen."),
    ("| a |\n|---|\n| `b\\|c` | LEAK |", "| a |\n|---|\n| `b\\|c` |"),
    ("```sh LEAK\nls\n```", "```sh\nls\n```"),
    ("> - [ ] a <!-- LEAK\n>   LEAK --> *b*\n>   c", "> - [ ] a  *b*\n>   c"),
    ("## a <!-- LEAK --> ##", "## a"),
    ("a <!-- LEAK -->\n===", "a\n==="),
    ("`\u200b``\n<!-- LEAK -->\n```", "```\n```"),
    ("\\`<!-- LEAK -->`", "\\``"),
]
# No forge need hide these, but another reader of the text may.
OTHERS = [
    ("a <?LEAK?> <!X LEAK> <![CDATA[LEAK]]> b", "a    b"),
    ('a\n\n<div title="\n\nLEAK', "a"),
    ("a <span hidden>LEAK</span><i style='display: none'>LEAK</i> <script>LEAK</script>b", "a  b"),
    (f"a{TAGGED}\u202e\u200b\u200d\x1b\ufe01 &#xE004C;&#8203;&amp; `b{TAGGED}`", "a &amp; `b`"),
]
SEEN = [
    "- [ ] One\n  two  \n\n1. `<!-- code -->` and ``a ` <b>``\n\n   ```html\n   <!-- code -->\n   ```",
    "Code:\n\n    <p hidden>x</p>",
    "Strip <!-- from input, if a < b > c.\n\nSupport <style> too.\n\n---\n\n# Title #\n\nOther\n-----\n\n1.\n2. b",
    "---\nafter: one\n---\n\n<details><summary>Log</summary>\n\n[a](https://x.example) <https://x.example>\n\n</details>",
    "می\u200cخواهم 👩\u200d💻 ❤\ufe0f\u200d🔥 日本語\u3000é",
    "| a | b |\n|---|:-:|\n| 1 | 2 |",
]


@pytest.mark.parametrize(("written", "seen"), HIDING + OTHERS)
def test_hidden_markup_is_removed(written, seen):
    assert visible(written) == seen


@pytest.mark.parametrize("text", SEEN)
def test_what_a_reader_sees_stays_as_it_was_written(text):
    assert visible(text) == visible(text.replace("\n", "\r\n")) == text


def drawn(gitea, markdown, **context):
    return gitea.send("POST", "/markdown", {"Text": markdown, "Mode": "comment", **context}).raise_for_status().text


def test_gitea_hides_those_words_too_and_finds_no_name_in_quiet_text(gitea):
    assert [written for written, _ in HIDING if "LEAK" in re.sub(r"<[^>]*>", "", drawn(gitea, written))] == []
    assert '/writer"' in drawn(gitea, "@writer")
    assert [text for text in NAMING if '/writer"' in drawn(gitea, quiet(text))] == []


NAMING = [
    "@writer",
    "_@writer_ (@writer)",
    "\\@writer",
    "&#64;writer &commat;writer &#x40;writer",
    "@&#119;riter",
    "`a\n\n@writer`",
    "<div>\n`@writer`\n</div>",
    "| a | b |\n|-|-|\n| `x | @writer` |",
    "\\`@writer`",
    "<`-@a.b> @writer`",
    "<div>&#64writer</div>",
    "- ```\n@writer",
]


@pytest.mark.parametrize("text", NAMING)
def test_nobody_is_named(text):
    page = re.sub(r"(?s)<code.*?</code>", "", MarkdownIt("commonmark").enable("table").render(quiet(text)))
    assert "riter" in quiet(text) and not re.search(r"(@|&#64;?)writer", page)


def test_code_and_addresses_keep_their_signs():
    text = "Mail a@example.org about `@dataclass`, @ noon.\n\n```python\n@property\n```\n\n    @cache\n/usr/bin/x"
    assert quiet(text) == text


@pytest.mark.parametrize(
    "text", ["Fixes #5", "`fixes #5`", "closes: o/r#5", "Resolves https://x.example/o/r/issues/5", "Closes #4, #5"]
)
def test_only_the_own_issue_is_closed(text):
    for defuse in (quiet, quiet_plain):
        first, _, rest = defuse(f"Closes #4\n\n{text}", ["Closes #4"]).partition("\n")
        assert first == "Closes #4" and "refs" in rest.lower() and not re.search("(?i)fix|clos|resolv", rest)


@pytest.mark.parametrize("text", ["clo**ses** #5", "closes \\#5", "fix&#101;s &#35;5", "closes <!-- -->#5 ```"])
def test_a_closing_word_in_disguise_is_shown_as_code(text):
    tokens = MarkdownIt().parse(quiet(text, ["Closes #4"]))
    assert [token.content for token in tokens if token.content] == ["Closes #4", f"{text}\n"]


def test_no_bot_is_commanded_and_ci_is_not_skipped():
    assert quiet("/approve\nbors r+\nReopens #5") == f"{GAP}/approve\n{GAP}bors r+\nReo{GAP}pens #5"
    assert quiet_plain("Ask `@writer` [skip ci] [CI Skip]\n\nskip-checks: true\nSigned-off-by: A <a@b.c>") == (
        f"Ask `@{GAP}writer` (skip ci) (CI Skip)\n\nSkip checks: true\nSigned-off-by: A <a@b.c>"
    )


def test_only_the_first_line_is_our_mark():
    forged = marked("Done.", ["comment-2"])
    assert (answered_by(marked(forged, ["review-1"])), answered_by(marked(forged))) == (["review-1"], [])
    assert answered_by(f"> {forged}") is answered_by(f"See {forged}") is None


def test_a_long_text_is_cut_and_stays_quiet():
    cut = marked(quiet("Closes #4\n\n`" + "@writer " * 10_000 + "`", ["Closes #4"]))
    assert len(cut) <= forge_text.BODY_CHARACTERS and cut.endswith(forge_text.CUT)
    assert "Closes #4" in cut and "@writer" not in cut


PIECES = [
    "`",
    "```",
    "\n",
    "\n\n",
    "    ",
    "> ",
    "- ",
    "|",
    "|-|",
    "\\",
    "<!--",
    "-->",
    "<div>",
    "<b ",
    '"',
    ">",
    "![",
    "[",
    "](",
    ")",
    "]: ",
    "a",
    " ",
    "*",
    "@writer",
    "&#64;",
    "fixes #5",
    "\u200b",
    "# ",
]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_can_be_read_and_is_quiet_for_good(text):
    assert "\u200b" not in visible(text)
    assert quiet(quiet(text)) == quiet(text)


def test_an_edit_within_our_description_stays_and_ours_goes_on_below_it():
    edited = forge_text.described("Closes #1\n\n- [ ] It works").replace("[ ]", "[x] Tried:")
    second = forge_text.described("Second.", edited)
    third = forge_text.described("Third.", second)
    assert third.startswith(edited) and third.endswith("Third.") and "Second." not in third
    assert third.count("edited by hand") == 1
    for theirs in ("x" * 60_000, "x" * 65_530):
        body = forge_text.described("Words.\n\n" * 10_000, theirs)
        assert body.startswith(theirs) and len(body) <= forge_text.BODY_CHARACTERS


def test_no_path_of_the_persons_goes_to_the_forge(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann_lee")
    pair = Pair("id", "main", "/home/ann_lee/code/app", "/var/state")
    for said, shown in {
        "See [a.py](/var/state/bridges/id/trees/t12/src/a.py:3).": "See [a.py](src/a.py:3).",
        "Ran in `/srv/worker/trees/t1`.": "Ran in `.`.",
        r"/home/ann\_lee/code/app/a.py and file:///home/ann_lee/code/app/b.py": "a.py and b.py",
        "PATH=/bin:/home/ann_lee/.venv/bin in /home/ann_lee.": "PATH=/bin:~/.venv/bin in ~.",
        "/home/ann_lee2/x, https://x.org/trees/t1/a": "/home/ann_lee2/x, https://x.org/trees/t1/a",
    }.items():
        assert without_own_paths(pair, said) == shown
