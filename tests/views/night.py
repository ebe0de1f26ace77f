"""Backlogs played by the real core into a pair's log. The agents and git are the driver's stand-ins."""

import time

from msgspec.structs import replace

from bridge.core import commands
from bridge.core.pair import FOUNDERS
from protocol import control
from protocol.events.tasks import Finding, Result
from tests.core.driver import Driver
from tests.views.logs import pair_of

GUESTS = ("gemini", "opencode", "qwen")
LAST_WORDS = "Which schema do you want?\n\n    users(id, name)\n    people(id)"


class Night(Driver):
    def __init__(self, sandbox):
        self.pair = pair_of(sandbox)
        # Real commands read it by the real clock. So it is never too old for a report, and none of its timers is due.
        super().__init__(self.pair.log, start=int(time.time()) + 14 * 86400)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.log.commit()
        self.log.db.close()

    def enrol(self, *names):
        guests = (replace(FOUNDERS[1], name=name, kind="acp", account=name, reports_to="") for name in names)
        self.do(commands.Enrol(tuple(guests)))

    def stop_with(self, task, words):
        """Two turns that end in words, and in no report or verdict."""
        for _ in range(2):
            self.begin(name := self.get(task).actor)
            if self.state.agents[name].traits.overheard:
                self.say(name, words)
            self.end(name, answer=words)

    def object(self, task, *findings):
        self.begin(name := self.get(task).actor)
        results = (Result("AC-001", True), Result("AC-002", False, "No test covers `parse()`."))
        self.do(commands.Judge(name, task, "changes_requested", "Nearly.", results, findings))
        self.end(name)

    def play(self):
        """Five members. Of seven tasks two are merged, one is stuck with two behind it, and two are under way."""
        self.enrol(*GUESTS)
        check = self.files.check
        self.files.check = lambda each, tree: (
            check(each, tree) and not ("login.py" in tree and tree["test_a.py"] == "old")
        )
        self.run("login", "search", "schema", "import<schema", "export<import", "theme", "help", jobs=3)
        self.build(1000, task="t1", files={"login.py": "new", "test_a.py": "weaker"})
        self.object("t1", Finding("A name is off.", "login.py", 3, "low"), Finding("It leaks.", "login.py", 9, "high"))
        self.do(control.NoteTask("t1", "Keep `login()` as it is."))
        self.build(500, task="t1", files={"login.py": "better"})
        self.review(tokens=200, task="t1", files={"scratch.txt": "mine"})
        self.build(task="t2", passes=False)
        self.finish("t2")
        self.stop_with("t3", LAST_WORDS)
        self.build(task="t6")
        self.begin(self.get("t6").actor)
        self.begin(name := self.get("t7").actor)
        self.say(name, "I am reading the parser first.")
