"""One task's events, folded into the plain data that `abg task show --json` prints.

Salvage may have lost any one event, so no fold counts on an earlier one.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from bridge.views.team import Team
from protocol.events import files, tasks
from protocol.events.base import Event

TaskView = dict[str, Any]
Entry = dict[str, Any]
Fold = TypeVar("Fold", bound=Callable[["Story", Any, float], None])

# Where the runs of each purpose are listed.
RUNS: dict[files.Purpose, str] = {
    "setup": "setupRuns",
    "baseline": "baselineRuns",
    "proof": "checkRuns",
    "merge": "mergeRuns",
}
FOLDS: dict[type[Event], list[Callable[["Story", Any, float], None]]] = {}


def folds(*kinds: type[Event]) -> Callable[[Fold], Fold]:
    def register(fold: Fold) -> Fold:
        for kind in kinds:
            FOLDS.setdefault(kind, []).append(fold)
        return fold

    return register


def plain(values: Iterable[object]) -> list[Any]:
    return [msgspec.to_builtins(value) for value in values]


def unjudged(criteria: Iterable[tasks.Criterion]) -> list[Entry]:
    return [{**criterion, "passed": None, "note": ""} for criterion in plain(criteria)]


def blank(event: tasks.TaskAdded, at: float) -> TaskView:
    """`state` is the step of an open task, and the outcome of one that has ended. docs/watching.md has the rest."""
    return {
        "id": event.task, "name": event.name or None, "title": event.title, "kind": event.terms.kind, "by": event.by,
        "origin": event.origin or None, "run": event.run or None, "after": list(event.after),
        # Where it stands.
        "state": "draft", "step": None, "outcome": None, "parked": None, "halted": None, "waitsFor": [],
        "quotaWait": None, "needsYou": False, "running": False, "actor": None,
        # Who works on it.
        "builder": None, "reviewer": None, "reviewers": [], "sessions": [], "handovers": [], "authors": [],
        # Its files. `tree` is what the last review saw, and `snapshot` the latest that is known.
        "worktree": None, "base": None, "start": None, "snapshot": None, "tree": None,
        "files": [], "guarded": [], "leftOut": [], "caches": [], "setAside": [],
        "into": event.terms.into or None, "branch": None, "commit": None, "failedMerges": [],
        # What was said and proven.
        "criteria": unjudged(event.criteria), "notes": [], "plan": None, "summary": "",
        "round": 0, "reviews": [], "verdicts": [], "findings": [], "approvedBy": [],
        "checks": plain(event.checks), **{key: [] for key in RUNS.values()},
        "addedAt": at, "startedAt": None, "stepSince": None, "acceptedAt": None, "endedAt": None, "earlierEnds": [],
    }  # fmt: skip


class Story:
    def __init__(self, event: tasks.TaskAdded, at: float, team: Team) -> None:
        self.view, self.terms, self.team = blank(event, at), event.terms, team
        self.open_run: Entry | None = None  # A task runs one check at a time.
        self.batch: list[Entry] = []  # The runs that a change of files would void.
        self.standing: dict[str, Entry] = {}  # By reviewer, the verdicts that the criteria and findings come from.

    def take(self, event: Event, at: float) -> None:
        for fold in FOLDS[type(event)]:
            fold(self, event, at)

    def cast(self, builder: str, reviewers: Iterable[str] = ()) -> None:
        """With no reviewers named, whom the builder reports to reviews."""
        profile = self.team.profiles.get(builder)
        named = list(reviewers) or ([profile.reports_to] if profile else [])
        self.view |= {"builder": builder or None, "reviewer": named[0] if named else None, "reviewers": named}

    @folds(tasks.TaskAmended)
    def amended(self, event: tasks.TaskAmended, at: float) -> None:
        self.terms = event.terms or self.terms
        self.view |= {"checks": plain(event.checks), "kind": self.terms.kind, "into": self.terms.into or None}
        if event.after is not None:
            self.view["after"] = list(event.after)

    @folds(tasks.SpecReplaced)
    def respecified(self, event: tasks.SpecReplaced, at: float) -> None:
        self.view |= {"title": event.title, "criteria": unjudged(event.criteria), "findings": []}
        self.standing = {}

    @folds(tasks.TaskNoted)
    def noted(self, event: tasks.TaskNoted, at: float) -> None:
        self.view["notes"].append({"at": at, "text": event.text})

    @folds(tasks.TaskQueued)
    def queued(self, event: tasks.TaskQueued, at: float) -> None:
        if event.builder and not self.view["startedAt"]:
            self.cast(event.builder, self.terms.reviewers)

    @folds(tasks.TaskStarted)
    def started(self, event: tasks.TaskStarted, at: float) -> None:
        view = self.view
        self.cast(event.builder, event.reviewers)
        view |= {"base": event.base, "start": event.start or None, "startedAt": at}
        view["snapshot"] = view["snapshot"] or view["start"]
        view["worktree"] = event.cwd if view["kind"] == "worktree" else None

    @folds(tasks.TaskPassed)
    def passed(self, event: tasks.TaskPassed, at: float) -> None:
        former, reviewers = self.view["builder"] or "", self.view["reviewers"]
        self.view["handovers"].append({"at": at, "role": "builder", "from": former, "to": event.builder})
        self.cast(event.builder, [former if name == event.builder else name for name in reviewers])

    @folds(tasks.ReviewPassed)
    def review_passed(self, event: tasks.ReviewPassed, at: float) -> None:
        view = self.view
        view["handovers"].append({"at": at, "role": "reviewer", "from": event.reviewer, "to": event.heir})
        self.cast(view["builder"], [event.heir if name == event.reviewer else name for name in view["reviewers"]])

    @folds(tasks.PlanDrafted)
    def plan_drafted(self, event: tasks.PlanDrafted, at: float) -> None:
        unread = {"criticism": None, "critic": None, "approvedAt": None, "edited": False}
        self.view["plan"] = {"text": event.text, "by": event.agent, **unread}

    @folds(tasks.PlanCriticised)
    def plan_criticised(self, event: tasks.PlanCriticised, at: float) -> None:
        if plan := self.view["plan"]:
            plan |= {"criticism": event.text, "critic": event.agent}

    @folds(tasks.PlanApproved)
    def plan_approved(self, event: tasks.PlanApproved, at: float) -> None:
        if plan := self.view["plan"]:
            plan |= {"text": event.text or plan["text"], "approvedAt": at, "edited": bool(event.text)}

    @folds(tasks.TaskReported)
    def reported(self, event: tasks.TaskReported, at: float) -> None:
        self.view["summary"] = event.summary
        self.view["leftOut"] = [each for each in self.view["leftOut"] if each["path"] not in event.kept]

    @folds(files.SnapshotTaken)
    def snapshot_taken(self, event: files.SnapshotTaken, at: float) -> None:
        view = self.view
        view |= {"snapshot": event.snapshot, "caches": list(event.caches)}
        if not event.changed:
            return
        agents = list(dict.fromkeys(map(self.team.member_of, event.by)))
        role = "builder" if agents == [view["builder"]] else "other"
        if role == "other" and len(agents) == 1 and agents[0] in view["reviewers"]:
            role = "reviewer"
        author = next((each for each in view["authors"] if (each["agents"], each["role"]) == (agents, role)), None)
        if author is None:
            view["authors"].append(author := {"agents": agents, "role": role, "files": []})
        author["files"] = sorted({*author["files"], *event.changed})

    @folds(files.FilesLeftOut)
    def left_out(self, event: files.FilesLeftOut, at: float) -> None:
        self.view["leftOut"] += [{"path": path, "by": event.by or None} for path in event.paths]

    @folds(tasks.ChangesRequested, files.ChecksFailed, tasks.SpecReplaced, files.TaskRebased)
    def reworked(self, event: Event, at: float) -> None:
        """What a reviewer left is the builder's to keep or delete, and the person's acceptance is off."""
        self.view["leftOut"] = [each for each in self.view["leftOut"] if not each["by"]]
        self.view["acceptedAt"], self.batch = None, []

    @folds(files.ChangesSetAside)
    def set_aside(self, event: files.ChangesSetAside, at: float) -> None:
        entry = {"at": at, "reviewer": event.reviewer, "snapshot": event.snapshot, "files": list(event.changed)}
        self.view["setAside"].append(entry)
        if event.voids:
            self.void(event.reviewer, at)

    @folds(files.WorktreeRemoved)
    def worktree_removed(self, event: files.WorktreeRemoved, at: float) -> None:
        self.view["worktree"] = None

    @folds(files.CheckStarted)
    def check_started(self, event: files.CheckStarted, at: float) -> None:
        self.check_over(event, at)
        self.open_run = {
            "label": event.label, "at": at, "inputHash": event.input_hash, "tree": event.tree,
            "outcome": "incomplete", "exitCode": None, "seconds": None, "output": "", "changed": [], "voided": False,
        }  # fmt: skip
        self.view[RUNS[event.purpose]].append(self.open_run)

    @folds(files.CheckFinished)
    def check_finished(self, event: files.CheckFinished, at: float) -> None:
        runs = self.view[RUNS[event.purpose]]
        if not (runs and runs[-1]["label"] == event.label and runs[-1]["seconds"] is None):
            self.check_started(files.CheckStarted(event.task, event.label, "", "", event.purpose), at)
        runs[-1] |= {"outcome": event.outcome, "exitCode": event.exit_code, "seconds": event.seconds}
        runs[-1] |= {"output": event.output, "changed": list(event.changed)}
        if event.purpose == "proof":
            self.batch.append(runs[-1])

    @folds(files.CheckFinished, tasks.TaskSuspended, tasks.TaskParked, tasks.SpecReplaced, tasks.TaskEnded)
    def check_over(self, event: Event, at: float) -> None:
        if self.open_run and self.open_run["outcome"] == "running":
            self.open_run["outcome"] = "incomplete"
        self.open_run = None

    @folds(files.ChecksVoided)
    def checks_voided(self, event: files.ChecksVoided, at: float) -> None:
        for run in self.batch:
            run["voided"] = True
        self.batch = []

    @folds(files.ReviewOpened)
    def review_opened(self, event: files.ReviewOpened, at: float) -> None:
        view, self.batch = self.view, []
        view |= {"round": view["round"] + 1, "tree": event.tree}
        view |= {"files": plain(event.files), "guarded": plain(event.guarded)}
        view["reviews"].append({"round": view["round"], "at": at, "tree": event.tree, "since": event.since or None})
        if not event.since:  # Where only a reviewer's edit is judged, its own verdict still stands.
            self.standing = {}

    @folds(tasks.VerdictGiven)
    def verdict_given(self, event: tasks.VerdictGiven, at: float) -> None:
        verdict = {
            "round": self.view["round"], "at": at, "reviewer": event.reviewer, "verdict": event.verdict,
            "summary": event.summary, "results": plain(event.results), "findings": plain(event.findings),
        }  # fmt: skip
        self.view["verdicts"].append(verdict)
        if event.verdict != "not_run":
            self.standing[event.reviewer] = verdict
            self.sum_up_verdicts()

    def sum_up_verdicts(self) -> None:
        """A criterion is met only if no reviewer says otherwise."""
        verdicts = self.standing.values()
        self.view["findings"] = [f | {"reviewer": each["reviewer"]} for each in verdicts for f in each["findings"]]
        results = [result for each in verdicts for result in each["results"]]
        by_id = {result["id"]: result for result in sorted(results, key=lambda r: (not r["passed"], bool(r["note"])))}
        for criterion in self.view["criteria"]:
            criterion |= by_id.get(criterion["id"], {})

    def void(self, reviewer: str, at: float) -> None:
        self.verdict_given(tasks.VerdictGiven(self.view["id"], reviewer, "not_run"), at)
        self.view["verdicts"][-1]["verdict"] = "voided"

    @folds(tasks.ReviewVoided)
    def review_voided(self, event: tasks.ReviewVoided, at: float) -> None:
        self.void(event.reviewer, at)
        if not event.tree:
            self.cast(event.reviewer)

    @folds(tasks.TaskAccepted)
    def accepted(self, event: tasks.TaskAccepted, at: float) -> None:
        self.view["acceptedAt"] = at

    @folds(files.MergeFailed)
    def merge_failed(self, event: files.MergeFailed, at: float) -> None:
        self.view["failedMerges"].append({"at": at, "tip": event.tip or None, "conflicts": list(event.conflicts)})

    @folds(files.TaskRebased)
    def rebased(self, event: files.TaskRebased, at: float) -> None:
        self.view |= {"base": event.base, "start": event.start, "snapshot": event.snapshot}

    @folds(tasks.TaskEnded)
    def ended(self, event: tasks.TaskEnded, at: float) -> None:
        self.view |= {"state": event.outcome, "outcome": event.outcome, "endedAt": at}
        self.view |= {"snapshot": event.snapshot or None, "commit": event.commit or None}
        self.view["branch"] = event.branch or None
        if event.outcome == "approved":
            self.view["approvedBy"] = [name for name, each in self.standing.items() if each["verdict"] == "approved"]

    @folds(tasks.TaskReopened)
    def reopened(self, event: tasks.TaskReopened, at: float) -> None:
        """Nothing that was proven before holds for what comes now."""
        view, self.terms, self.standing = self.view, event.terms, {}
        view["earlierEnds"].append({key: view[key] for key in ("outcome", "endedAt", "branch", "commit")})
        view |= dict.fromkeys(("outcome", "endedAt", "acceptedAt", "startedAt", "branch", "commit", "run"))
        view |= {"base": event.base, "start": event.start or None, "snapshot": event.snapshot or None}
        view |= {"state": "queued", "checks": plain(event.checks), "findings": [], "approvedBy": []}
        view["leftOut"] = [{"path": path, "by": None} for path in event.left_out]
        if not event.start:
            view |= {"files": [], "guarded": [], "authors": []}
        for criterion in view["criteria"]:
            criterion |= {"passed": None, "note": ""}
