"""Invented logs, written as a daemon would write them, for what takes a night to happen."""

import contextlib
import time

from bridge.core.evolve import evolve
from bridge.runtime import replay
from protocol.events import attention, budget, files, mail, process, resumes, tasks, turns
from protocol.quota import Reading, Window
from store.pairs import pair_at, register
from store.writer import LogWriter

HOUR = 3600
# What a terminal, Rich, Markdown, a browser or a shell would obey.
HOSTILE = (
    "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e [bold red]red[/] [/nothing] [@click=app.quit]q[/] "
    "<script>document.title='owned'</script><img src=x onerror=\"document.title='owned'\"></details> "
    "``` ![p](http://localhost/p.png) | @octocat $(touch owned) `touch owned`; \\033 &amp;"
)


def pair_of(sandbox, name="main"):
    pair = pair_at(str(sandbox.project), name, str(sandbox.state))
    register(pair)
    return pair


class Scribe:
    def __init__(self, log, at):
        self.log, self.at, self.state = log, at, replay.replay(log)
        if not self.state.seq:
            self.note(process.LogCreated("pair", "salt", "the-secret"))

    def note(self, *events):
        for event in events:
            evolve(self.state, event, self.at)
            self.log.append(self.state.seq, self.at, event)

    def say(self, sender, to, text, delivered=True, **fields):
        id = f"m{self.state.counts.messages + 1}-salt"
        self.note(mail.MessageQueued(id, sender, to, text, **fields))
        if delivered:
            self.note(mail.MessagesSent(to, (id,), "push"), mail.MessagesDelivered(to, (id,), "hook"))
        return id

    def read_quota(self, agent, five_hour, weekly):
        source = "codex" if agent == "codex" else "status-line"
        self.note(budget.QuotaRead(agent, Reading(source, self.at, Window(*five_hour), Window(*weekly))))

    def snapshot(self):
        self.log.commit()
        self.log.save_snapshot(self.state.seq, self.state.at, replay.code_mark(), replay.encode_snapshot(self.state))


@contextlib.contextmanager
def writing(pair, hours_ago=0):
    with LogWriter(pair.log) as log:
        yield Scribe(log, time.time() - hours_ago * HOUR)
        log.commit()


def write_night(pair, extra=""):
    """Eight hours: one task approved across a quota pause, another in review. `extra` ends each foreign text."""
    with writing(pair, hours_ago=8) as scribe:
        start, note, say = scribe.at, scribe.note, scribe.say

        def work_until(hour):
            while (hours := (scribe.at - start) / HOUR) < hour - 0.01:
                window, into = divmod(hours, 5)
                reset = start + (window + 1) * 5 * HOUR
                scribe.read_quota("claude", (round(4 + 11 * into), reset), (round(30 + hours), start + 70 * HOUR))
                scribe.read_quota("codex", (min(round(23 * into), 92), reset), (round(51 + hours), start + 99 * HOUR))
                scribe.at += HOUR / 6

        def begin(task, title, *criteria):
            listed = tuple(tasks.Criterion(f"AC-{n}", text + extra) for n, text in enumerate(criteria, 1))
            note(tasks.TaskAdded(task, title + extra, "Use jittered backoff.", listed, (), "human"))
            note(tasks.TaskQueued(task, "codex"), tasks.TaskStarted(task, "codex", None))
            return say("bridge", "codex", f"Build task {task}.", kind="task", task=task)

        def hand_in(task):
            note(tasks.TaskReported(task, "codex", "Done, with tests." + extra))
            note(files.CheckStarted(task, "tests", "", ""), files.CheckFinished(task, "tests", "passed", 0, "", 3))
            note(files.ReviewOpened(task, "claude", "tree", ""))

        def judge(task, verdict, *passed, findings=()):
            results = tuple(tasks.Result(f"AC-{n}", ok) for n, ok in enumerate(passed, 1))
            note(tasks.VerdictGiven(task, "claude", verdict, extra, results, findings))

        note(process.DaemonStarted(1, "0"), process.Attached("codex", "turns"), process.Attached("claude", "socket"))
        say("human", "claude", "Please see to the uploads tonight.")
        work_until(0.5)
        asked = begin("t1", "Retry failed uploads", "A 503 is tried again", "No file is sent twice")
        say("codex", "claude", "[STATUS] 我们用数据库锁来保证 retry_after() 只跑一次。", in_reply_to=asked)
        note(turns.TokensSpent("codex", "x", "1", "gpt", 90_000, 60_000, 4000, "k1", task="t1", step="build"))
        work_until(3)
        hand_in("t1")
        finding = tasks.Finding("A timeout sends it again." + extra, "upload.py", 41)
        judge("t1", "changes_requested", True, False, findings=(finding,))
        work_until(4)
        note(resumes.PauseBegan("codex", "Codex is paused: 5-hour window at 92%, pause line 90%." + extra))
        work_until(5)
        note(resumes.PauseEnded("codex"), process.DaemonStarted(2, "0"))
        note(process.Attached("codex", "turns"), process.Attached("claude", "socket"))
        hand_in("t1")
        judge("t1", "approved", True, True)
        note(tasks.TaskEnded("t1", "approved"))
        work_until(6)
        begin("t2", "Show upload progress", "A bar shows the bytes sent", "It is quiet in a pipe")
        hand_in("t2")
        judge("t2", "changes_requested", True, False)
        work_until(7.9)
        note(turns.ThreadBound("codex", "x"), turns.TurnStarted("codex", "x", "2", "k2"))
        say("claude", "codex", "Check isatty before drawing; the CI logs are full of bars." + extra, delivered=False)
        note(attention.AttentionRaised("a1", "question", "May the bar use colour?" + extra, "claude"))
