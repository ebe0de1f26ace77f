"""What came of a run: its exit status, and its words or its JSON."""

import shlex
import sys
from typing import Any

from msgspec.structs import replace

from bridge.core.admission import exit_status
from bridge.runtime.replay import replay
from bridge.views import report, safeguard_words, task_words
from bridge.views.inbox import waiting
from bridge.views.phrases import counted, listed
from bridge.views.tasks import task_views
from bridge.worktree.task_work import TaskWork
from cli.runs import review_result
from cli.terminal import inbox_view, layout, output, task_view
from store.pairs import Pair
from store.reader import Log


class Conclusion:
    """`asked` are the tasks that the person asked for, and `again` the words with which a backlog goes on.

    `reason` is why their run stopped. With none, they had all ended before. An order that `carries` a branch's
    tasks is about the branch, however few they are.
    """

    def __init__(
        self, pair: Pair, asked: list[str], reason: str, *, again: str = "", branch: str = "", carries: bool = False
    ) -> None:
        self.pair, self.is_backlog = pair, bool(again) or carries or len(asked) != 1
        family = set(asked)
        with Log(pair.log) as log:
            self.state = replay(log)
            views = task_views(log, self.state)
        for view in views:
            if view.origin in family:
                family.add(view.id)
        self.work = TaskWork(pair)
        self.views = [self.work.complete(view) for view in views if view.id in family]
        self.asked = [view for view in self.views if view.id in asked and not (view.issue and view.issue.withdrawn)]
        self.reason = self.judge(reason)
        self.branch = branch or next((view.into or view.branch for view in self.asked), None)
        self.carries = carries
        # The person's own commits come along as tasks that nobody asked for.
        along = [view.id for view in views if view.id in self.state.board.carrying and view.into == self.branch]
        self.unfinished = list(dict.fromkeys([*(view.id for view in self.views if not view.outcome), *along]))
        words = again or f"run {' '.join(self.in_one_place(self.unfinished))}"
        self.pulls = {view.pull.branch: view.pull for view in self.views if view.pull}
        if self.pulls:
            self.branch, self.is_backlog = branch or None, True
            words = again or f"run {' '.join(asked)}"
        is_left = self.unfinished or self.status in (exit_status.NEEDS_YOU, exit_status.status("interrupted"))
        self.next = pair.command(words) if self.unfinished or (is_left and self.state.forge.repository) else None
        self.waiting = waiting(pair, self.state)

    def in_one_place(self, tasks: list[str]) -> list[str]:
        """Those that one command can run with the first. The inbox offers the others."""
        places = {id: task.venue for id, task in self.state.tasks.items()}
        return [task for task in tasks if places.get(task) == places.get(tasks[0])]

    def judge(self, stopped: str) -> str:
        tasks = [
            exit_status.Worked(
                asked=view in self.asked,
                kind=view.kind,
                outcome=view.outcome,
                is_draft=view.state == "draft",
                ended_at=view.ended_at or 0,
                has_changed=view.approval_holds is False or bool(view.gone),
            )
            for view in self.views
        ]
        return exit_status.reason_for(stopped, tasks, self.handed_on_at() if any(t.has_changed for t in tasks) else 0)

    def handed_on_at(self) -> float:
        """The log is read again, since the files were looked at after it was."""
        with Log(self.pair.log) as log:
            in_place = [view for view in task_views(log, replay(log)) if view.kind in ("in_place", "fix")]
        ours = {view.id for view in self.views}
        return max((view.started_at or 0 for view in in_place if view.id not in ours), default=0)

    @property
    def status(self) -> int:
        return exit_status.status(self.reason)

    def json(self) -> dict[str, Any]:
        answer = {"ok": self.status == 0, "reason": self.reason, "attention": self.waiting, "next": self.next}
        if self.is_backlog:
            pulls = {"pulls": list(self.pulls.values())} if self.pulls else {}
            return answer | {"branch": self.branch, "tasks": self.views} | pulls
        task, *follow_ups = self.views
        if task.kind in review_result.KINDS:
            found, changed = task_words.by_severity(task.findings), review_result.changed_meanwhile(self.pair, task)
            return answer | {"findings": found, "changedMeanwhile": changed, "task": task}
        worktree = {"branch": self.branch, "tasks": self.views} if task.kind == "worktree" else {}
        return answer | {"task": task, "followUps": follow_ups} | worktree

    def show(self, as_json: bool) -> int:
        if as_json:
            output.emit_json(self.json())
            return self.status
        lines = self.backlog_lines() if self.is_backlog else self.task_lines()
        if self.next:
            lines += inbox_view.section([entry for entry in self.waiting if entry.kind != "unfinished"])
        lines += self.advice()
        output.say("\n".join(["", *lines] if sys.stdout.isatty() else lines))
        return self.status

    def task_lines(self) -> list[str]:
        task, *follow_ups = self.views
        if task.kind in review_result.KINDS:
            return review_result.lines(self.pair, task)
        if follow_ups and self.reason == "approved":
            task = replace(task, approval_holds=None)
        return [*task_view.summary(task), *layout.section("Follow-ups", task_view.listing(follow_ups))]

    def backlog_lines(self) -> list[str]:
        if not self.views:
            nothing_carried = f"No task had to be merged into {self.branch} again."
            return [nothing_carried if self.carries else "No task is left to build."]
        total = counted(len(self.views), "task")
        if self.branch and not self.pulls:
            lines = [f"{sum(view.is_merged for view in self.views)} of {total} merged into {self.branch}."]
        else:
            lines = [f"{len(self.views) - len(self.unfinished)} of {total} finished."]
        if self.reason == "deadline":
            lines.append("The run stopped at its deadline.")
        lines += layout.section("Look at these first", self.cautions())
        lines += layout.section("Pull requests", task_view.pull_requests(self.views))
        return [*lines, *layout.section("Tasks", task_view.listing(self.views))]

    def cautions(self) -> list[str]:
        """Changed tests, and whatever else the outcomes alone would hide. What several share is said once."""
        tasks: dict[str, list[str]] = {}
        # Broken tests come first.
        tasks |= {text: [] for text in map(safeguard_words.broken_tests, self.views) if text}
        for view in self.views:
            if unproven := safeguard_words.unproven(view):
                tasks.setdefault(f"It {task_words.changes_tests(unproven)}", []).append(view.id)
        for view in self.views:
            for caution in task_words.cautions(view):
                tasks.setdefault(caution, []).append(view.id)
        return layout.paragraphs((f"{listed(ids)}: {text}" for text, ids in tasks.items()), hang=2, margin=2)

    def advice(self) -> list[str]:
        lines = []
        entry = report.branch(self.pair, self.branch, self.views, self.work) if self.branch and not self.pulls else None
        if entry and (harm := report.why_not_merge(entry)):
            lines.append(f"{harm} `{entry.command}` first carries the branch onto your work.")
        elif self.branch and entry and entry.command:
            branch = shlex.quote(self.branch)
            lines.append(f"Read the work with `git log -p HEAD..{branch}`, and take it with `git merge {branch}`.")
        if self.next:
            waits = self.status == exit_status.NEEDS_YOU and self.reason != "deadline"
            stop = ""
            if self.unfinished and not self.is_backlog:
                stop = f", or `{self.pair.command(f'task cancel {self.unfinished[0]}')}`"
            lines.append(f"{'Then go' if waits else 'Nothing is lost. Go'} on with `{self.next}`{stop}.")
        return ["", *lines] if lines else []
