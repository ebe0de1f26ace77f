"""`abg export` and `abg report`, and hostile text in every command that prints the log."""

import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from protocol.visible import safe
from tests.harness.programs import chromium
from tests.views.logs import HOSTILE, pair_of, write_night


class Outline(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def night(sandbox):
    write_night(pair_of(sandbox), extra=f" {HOSTILE}")
    return sandbox


def test_markdown_tells_the_night_and_obeys_nothing(night):
    document = night.abg("export").stdout
    page = Outline(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(document))
    for fact in ("Task t1: Retry failed uploads", "[x] AC-2", "upload.py:41: A timeout", "1h 0m", "我们用数据库锁"):
        assert fact in page.text
    # A code span shows as code, so without its backticks.
    assert page.text.replace("`", "").count(safe(HOSTILE).replace("`", "")) == 14
    assert not {"script", "img", "a"} & set(page.tags)
    assert (page.tags.count("details"), page.tags.count("td")) == (1, 4)
    assert "the-secret" not in document and str(night.root) not in document


def test_an_export_narrows_to_a_task_or_a_time(night):
    one = night.abg_json("export", "--task", "t1")
    assert ([task["id"] for task in one["tasks"]], len(one["messages"]), len(one["pauses"])) == (["t1"], 2, 1)
    late = night.abg_json("export", "--since", "150m")
    assert ([task["id"] for task in late["tasks"]], len(late["messages"]), late["pauses"]) == (["t2"], 2, [])


def test_a_refused_export_overwrites_nothing(night):
    (night.project / "pr.md").write_text("mine")
    assert "no task" in night.abg("export", "--task", "t9", "-o", "pr.md", check=False).stderr
    assert "own files" in night.abg("export", "-o", pair_of(night).log, check=False).stderr
    assert (night.project / "pr.md").read_text() == "mine"


def test_the_page_in_chromium(night):
    browser, file = chromium(night.root / "profile"), night.project / "night.html"
    night.abg("export", "-o", file)
    # Without its policy, so that the escaping alone is on trial; and with a script that measures the layout.
    probe = """<script>addEventListener("load", () => document.body.dataset.seen = [
        document.title, document.documentElement.scrollWidth <= innerWidth,
        performance.getEntriesByType("resource").length,
        [...document.querySelectorAll(".used")].filter(path => path.getBBox().height > 20).length])</script>"""
    bare, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", file.read_text())
    file.write_text(bare + probe)
    dom = night.run(*browser, "--window-size=500,800", "--dump-dom", file.as_uri()).stdout
    assert policies == 1 and 'data-seen="Claude and Codex in project,true,0,4"' in dom
    page = Outline(dom)
    assert (page.tags.count("script"), page.tags.count("article"), page.tags.count("rect")) == (1, 5, 2)
    assert not {"src", "href", "onerror"} & page.attributes
    assert page.text.count(safe(HOSTILE)) == 14
    assert "65% used, pauses at 90%, heading for 107%" in page.text


def test_the_report_sums_up_the_night(night):
    report = night.abg_json("report")
    assert [(task["id"], task["state"], task["tokens"]) for task in report["finished"]] == [("t1", "approved", 94_000)]
    assert ([task["id"] for task in report["open"]], report["messages"], report["crashes"]) == (["t2"], 5, 1)
    text = night.abg("report").stdout
    for fact in ("abg answer a1 TEXT", "t1  approved", "Codex   94,000 tokens", "for 1h 0m  Codex is paused"):
        assert fact in text
    late = night.abg_json("report", "--since", "1h")
    assert (late["finished"], late["pauses"], late["cost"]["tokens"]["total"]) == ([], [], 0)
    assert [entry["kind"] for entry in late["attention"]] == ["question", "absent"]


def test_a_pair_with_no_events_has_an_export_and_a_report(sandbox):
    pair_of(sandbox)
    assert "</html>" in sandbox.abg("export", "--format", "html").stdout
    assert "0 messages" in sandbox.abg("report").stdout


def test_no_command_passes_an_escape_to_the_terminal(night):
    for words in ("history", "history --json", "status", "report", "export", "inbox", "task list", "events"):
        printed = night.abg(*words.split()).stdout
        assert "owned" in printed and not re.search("[\x1b\x07\x9b\u202e]", printed), words
