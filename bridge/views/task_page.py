"""A task's page: all its words, in order. The terminal, the dashboard and the exports only choose how to draw it.

To say something more everywhere, add to a section here, or to `task_words.cautions`.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from bridge.core.state import title
from bridge.core.tasks import check_output
from bridge.views import pulls
from bridge.views import task_words as words
from bridge.views.phrases import clock, counted, listed, spaced, span
from bridge.views.task_view import Author, CheckRun, JudgedCriterion, Judgement, TaskView
from protocol.events.tasks import Finding

Tone = Literal["", "good", "warn", "bad"]
Topic = Literal["summary", "spec", "files", "criteria", "findings", "checks", "plan", "notes", "review", "private"]

MET, UNMET, UNJUDGED = "met", "NOT MET", "open"
TONES: dict[str, Tone] = {MET: "good", "passed": "good", "medium": "warn"}
TONES |= dict.fromkeys((UNMET, "failed", "timeout", "unavailable", "high"), "bad")
WHY_GUARDED = {"test": "an existing test", "test_config": "test configuration", "run_by_check": "a check runs it"}
# Enough to recognise a failure. `--json` has all that was kept.
OUTPUT_LINES = 10


class Row(Struct, frozen=True, kw_only=True):
    """Drawn in this order. `mark` is a word on how it stands, and `code` a path or a command."""

    mark: str = ""
    label: str = ""
    code: str = ""
    text: str = ""
    remark: str = ""
    warning: str = ""  # A remark that must not be missed.
    output: str = ""  # Of a command, to be shown below the row.

    @property
    def tone(self) -> Tone:
        return TONES.get(self.mark, "")


class Section(Struct, frozen=True):
    """`quote` is another's text, with its own lines and white space."""

    topic: Topic
    heading: str
    quote: str = ""
    rows: list[Row] = []
    sentences: list[str] = []


class TaskPage(Struct, frozen=True):
    """The first of the `facts` says how it stands."""

    heading: str
    facts: list[str]
    cautions: list[str]
    sections: list[Section]

    def about(self, *topics: Topic) -> list[Section]:
        return [section for section in self.sections if section.topic in topics]


def task_page(view: TaskView, *, public: bool = False, most_files: int = 100) -> TaskPage:
    """A `public` page is for others to read: it has no path of this machine, and no output of a check."""
    person = "the person" if public else "you"
    waits = [wait for wait in (view.quota_wait, view.provider_wait, view.worker_wait) if wait and not public]
    sections = [
        Section("summary", f"{title(view.builder or 'the builder')}'s report", view.description.text),
        Section("spec", "Spec", (view.spec or "").strip("\n")),
        files(view, most_files),
        Section("criteria", "Criteria", rows=[criterion(each) for each in view.criteria]),
        Section("findings", "Findings", rows=list(findings(view))),
        Section("checks", "Checks", rows=[*checks(view, public), *other_checks(view, public)]),
        *plan(view, person),
        Section("notes", f"Notes from {person}", rows=[Row(label=clock(n.at), text=n.text) for n in view.notes]),
        *(review(view, verdict) for verdict in view.verdicts),
        *(() if public else (workers(view), place(view), history(view))),
    ]
    return TaskPage(
        heading=f"Task {view.id}{f' ({view.name})' if view.name else ''}: {view.title}",
        facts=[fact for fact in facts(view, public) if fact],
        cautions=[*waits, *words.cautions(view)],
        sections=[each for each in sections if each.quote or each.rows or each.sentences or each.topic == "review"],
    )


def facts(view: TaskView, public: bool) -> Iterator[str | None]:
    standing = view.state if public else words.standing(view)
    yield f"{standing} by {words.who(view.approved_by)}" if view.approved_by and not view.gone else standing
    yield view.parked and f"parked: {spaced(view.parked)}"
    role = "reviewers" if len(view.reviewers) > 1 else "reviewer"
    reviewers = f"{role} {listed(view.reviewers)}" if view.reviewers else ""
    yield ", ".join(filter(None, [view.builder and f"builder {view.builder}", reviewers]))
    if view.built_on and not public:
        yield f"built on {view.built_on}"
    if view.round:
        yield f"review round {view.round}"
    if view.started_at and view.ended_at:
        yield f"took {span(view.ended_at - view.started_at)}"
    yield view.origin and f"follows up {view.origin}"
    if view.earlier_ends:
        yield "reopened"
    if (issue := view.issue) and not public:
        yield f"issue {issue.url}" + (f", {issue.withdrawn}" if issue.withdrawn else "")
    if view.pull:
        yield None if public else f"pull request {pulls.link(view.pull)}"
    elif view.commit and view.gone:
        yield f"was {view.commit[:10]} on {view.branch}"
    elif view.commit:
        yield f"{'merged into' if view.into else 'on the branch'} {view.branch} as {view.commit[:10]}"
    elif view.into and not view.outcome:
        yield f"to be merged into {view.into}"


def files(view: TaskView, most: int) -> Section:
    why = {each.path: WHY_GUARDED[each.why] for each in view.guarded}
    rows = []
    for change in words.changed_files(view)[: max(most, len(why))]:
        counts = "not shown" if change.added is None else f"+{change.added} -{change.removed}"
        rows.append(Row(mark=change.status, label=counts, code=change.path, warning=why.get(change.path, "")))
    sentences = [*authorship(view), *outside_the_work(view)]
    if more := len(view.files) - len(rows):
        sentences.insert(0, f"and {more:,} more: `abg task diff {view.id} --stat` lists them all")
    return Section("files", f"Changed: {words.totals(view)}" if rows else "Files", rows=rows, sentences=sentences)


def workers(view: TaskView) -> Section:
    rows = []
    for each in view.attempts:
        without = f"Its owner does not allow {listed(each.withheld)}." if each.withheld else ""
        text = " ".join(filter(None, [without, words.TAKEN_BACK.get(each.cause or ""), each.reason]))
        rows.append(Row(label=clock(each.at), code=each.machine, text=text))
    return Section("private", "Workers", rows=rows)


def authorship(view: TaskView) -> Iterator[str]:
    """Who wrote what, where that is anything but the one builder."""
    for handover in view.handovers:
        work = "build" if handover.role == "builder" else "review"
        yield f"{title(handover.to)} took over the {work} from {title(handover.former)}."
    if view.handovers or any(author.role != "builder" for author in view.authors):
        yield from filter(None, (wrote(view, author) for author in view.authors))
    for each in view.set_aside:
        yield f"What {title(each.reviewer)} changed while reviewing was set aside: {listed(each.files)}."


def wrote(view: TaskView, author: Author) -> str:
    if author.role != "other":
        return f"{words.who(author.agents)}, as {author.role}, changed {listed(author.files)}."
    if author.agents:
        return f"While {words.who(author.agents)} worked, these changed: {listed(author.files)}."
    # All that a review covers was there before any agent.
    return "" if view.kind in ("review", "fix") else f"With no agent at work, these changed: {listed(author.files)}."


def outside_the_work(view: TaskView) -> Iterator[str]:
    for by in dict.fromkeys(each.by for each in view.left_out):
        source = f"{title(by)}'s review" if by else "a check"
        paths = [each.path for each in view.left_out if each.by == by]
        yield f"Left by {source}, and no part of the work: {listed(paths)}."
    if view.caches:
        yield f"Caches, and no part of the work: {listed(view.caches)}."


def criterion(judged: JudgedCriterion) -> Row:
    mark = UNJUDGED if judged.passed is None else MET if judged.passed else UNMET
    return Row(mark=mark, label=judged.id, text=judged.text, remark=judged.note)


def findings(view: TaskView) -> Iterator[Row]:
    """Those that are open, from whichever review."""
    several = len({each.reviewer for each in view.open_findings}) > 1 or len(view.reviewers) > 1
    latest = max((each.round for each in view.verdicts), default=0)
    for each in words.by_severity(view.open_findings):
        source = [title(each.reviewer) if several else "", f"from review {each.round}" if each.round < latest else ""]
        yield finding(each, ", ".join(filter(None, source)))


def finding(found: Finding, by: str = "") -> Row:
    place = ":".join(str(part) for part in (found.file, found.line) if part)
    return Row(mark=found.severity, text=f"{place}: {found.text}" if place else found.text, remark=by)


def review(view: TaskView, verdict: Judgement) -> Section:
    """Of a verdict that still stands, the criteria and findings are further up."""
    heading = f"Round {verdict.round}, reviewed by {title(verdict.reviewer)}: {words.verdict_words(verdict)}"
    unmet = (each for each in verdict.results if not each.passed)
    standing = [(each.id, each.note) for each in view.criteria if each.passed is False]
    rows = [Row(mark=UNMET, label=each.id, text=each.note) for each in unmet if (each.id, each.note) not in standing]
    rows += [finding(each) for each in words.by_severity(verdict.signed_findings) if each not in view.open_findings]
    return Section("review", heading, verdict.summary, rows)


def checks(view: TaskView, public: bool = False) -> Iterator[Row]:
    """Each check that proves the work, with its last run, and why that proves less than it seems to."""
    latest = by_label(view.check_runs)
    commands = {check.label: check.command for check in view.checks if check.lane != "setup"}
    # The bridge's own, such as `protect`, run only to fail, and are over once the files have moved on.
    commands |= {label: "" for label, run in latest.items() if label not in commands and is_current(view, run)}
    for label, command in commands.items():
        if (run := latest.get(label)) is None:
            yield Row(mark="not run", label=label, code=command)
            continue
        earlier = [each for each in view.check_runs if each.label == label][:-1]
        failed = sum(each.outcome in ("failed", "timeout") and not each.voided for each in earlier)
        tries = f"after {counted(failed, 'failed run')}" if failed else ""
        remark = ", ".join(filter(None, [tries, words.skipping(run.skipped)]))
        output = "" if public else failures([run])
        yield Row(mark=run.outcome, label=label, code=command, remark=remark, warning=doubt(view, run), output=output)


def by_label(runs: Iterable[CheckRun]) -> dict[str, CheckRun]:
    """The last run of each check."""
    return {run.label: run for run in runs}


def doubt(view: TaskView, run: CheckRun) -> str:
    return "did not count, since files changed" if run.voided else "" if is_current(view, run) else "on earlier files"


def is_current(view: TaskView, run: CheckRun) -> bool:
    return not (view.snapshot and run.tree) or run.tree == view.snapshot


def other_runs(view: TaskView) -> dict[str, tuple[CheckRun, ...]]:
    old = tuple(run for run in view.old_test_runs if is_current(view, run))
    return {
        "Set-up": view.setup_runs,
        "Before the build": view.baseline_runs,
        "With the old tests": old,
        "Once merged": view.merge_runs,
    }


def other_checks(view: TaskView, public: bool) -> Iterator[Row]:
    """The last run of each check in the set-up, before the build and on the merged result."""
    for when, runs in other_runs(view).items():
        if latest := by_label(runs).values():
            # What failed before the build is what the task is for.
            output = "" if public or runs is view.baseline_runs else failures(latest)
            yield Row(text=f"{when}: {', '.join(map(in_brief, latest))}", output=output)


def in_brief(run: CheckRun) -> str:
    return f"{run.label} {run.outcome}" + (f" ({words.skipping(run.skipped)})" if run.skipped else "")


def failures(runs: Iterable[CheckRun]) -> str:
    failed = (run for run in runs if run.outcome != "passed")
    return "\n".join(line for run in failed for line in check_output.plain(run.output).splitlines()[-OUTPUT_LINES:])


def outputs(view: TaskView) -> Iterator[Row]:
    """The last run of every command, with all that was kept of its output."""
    for when, runs in {"": view.check_runs, **other_runs(view)}.items():
        for run in by_label(runs).values():
            remark = ", ".join(filter(None, [when.lower(), "" if run.seconds is None else f"{run.seconds:.1f} s"]))
            yield Row(mark=run.outcome, label=run.label, remark=remark, output=check_output.plain(run.output))


def plan(view: TaskView, person: str) -> Iterator[Section]:
    if drafted := view.plan:
        word = "edited and approved" if drafted.edited else "approved" if drafted.approved_at else "not yet approved"
        yield Section("plan", f"{title(drafted.by)}'s plan, {word} by {person}", drafted.text)
        if drafted.critic and drafted.criticism:
            yield Section("plan", f"{title(drafted.critic)} on the plan", drafted.criticism)


def place(view: TaskView) -> Section:
    sessions = ", ".join(f"{each.name} ({each.role})" for each in view.sessions if not each.left_at)
    known = {
        "Run": view.run,
        "After": ", ".join(view.after),
        "Worktree": view.worktree,
        "Sessions": sessions,
        "Kept files": view.kept_in,
    }
    return Section("private", "Where", rows=[Row(label=name, code=fact) for name, fact in known.items() if fact])


def history(view: TaskView) -> Section:
    ordered = sorted(moments(view), key=lambda moment: moment[0])
    return Section("private", "History", rows=[Row(label=clock(at), text=text) for at, text in ordered])


def moments(view: TaskView) -> Iterator[tuple[float, str]]:
    if view.started_at:
        yield view.started_at, f"started from {(view.base or 'no commit')[:12]}"
    for handover in view.handovers:
        yield handover.at, f"{handover.to} takes over as {handover.role} from {handover.former}"
    for run in view.check_runs:
        changed = f"{listed(run.changed, 3)} changed as it ran" if run.changed else "the files changed"
        voided = f", but did not count: {changed}" if run.voided else ""
        yield run.at, f"check {run.label}: {run.outcome}{voided}"
    for run in view.requested_setups:
        yield run.at, f"{run.by} had the set-up `{run.command or run.label}` run on unreviewed files: {run.outcome}"
    for verdict in view.verdicts:
        yield verdict.at, f"review {verdict.round} by {verdict.reviewer}: {words.verdict_words(verdict)}"
    for failure in view.failed_merges:
        cause = f"conflicts in {listed(failure.conflicts)}" if failure.conflicts else "its checks failed there"
        yield failure.at, f"not merged into {view.into}: {cause}"
    for end in view.earlier_ends:
        where = f" on {end.branch}" if end.branch else ""
        yield end.ended_at or view.added_at, f"{end.outcome}{where}, and later reopened"
    if view.accepted_at:
        yield view.accepted_at, "you accepted it as it was"
