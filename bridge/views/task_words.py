"""What is said of a task, in the same words in the terminal, on the dashboard and in an export."""

from collections.abc import Iterator, Sequence

from bridge.core.state import title
from bridge.views.phrases import counted, listed, spaced
from bridge.views.task_story import Entry, TaskView

SEVERITIES = ("high", "medium", "low", "")
WHY_GUARDED = {"test": "an existing test", "test_config": "test configuration", "run_by_check": "a check runs it"}
OTHER_RUNS = {"setupRuns": "Set-up", "baselineRuns": "Before the build", "mergeRuns": "Once merged"}
HALTS = {"deadline": "stopped at the deadline", "interrupted": "stopped"}
NO_CHECKS = "This task has no checks, so nothing but a review speaks for it."
NO_PROOF = "This task has no checks."


def who(agents: Sequence[str]) -> str:
    return listed([title(name) for name in agents])


def standing(view: TaskView) -> str:
    """In a few words, which begin with its `state`."""
    state = str(view["state"])
    if state == "accepted":
        return "accepted by you"
    if view["needsYou"]:
        return f"{state}, waits for you"
    if view["halted"] and not view["running"]:
        return f"{state}, {HALTS[view['halted']]}"
    if view["waitsFor"] and state == "queued":
        return f"queued after {listed(view['waitsFor'], 3)}"
    if view["quotaWait"]:
        return f"{state}, waits for quota"
    if view["step"] not in (None, "draft", "queued") and not view["running"]:
        return f"{state}, waits its turn"
    return state


def crew(view: TaskView) -> str:
    reviewers = view["reviewers"]
    roles = [f"builder {view['builder']}"] if view["builder"] else []
    if reviewers:
        roles.append(f"{'reviewers' if len(reviewers) > 1 else 'reviewer'} {listed(reviewers)}")
    return ", ".join(roles)


def destination(view: TaskView) -> str:
    if not view["commit"]:
        return f"to be merged into {view['into']}" if view["into"] and not view["outcome"] else ""
    return f"{'merged into' if view['into'] else 'on the branch'} {view['branch']} as {view['commit'][:10]}"


def has_checks(view: TaskView) -> bool:
    return any(check["lane"] != "setup" for check in view["checks"])


def cautions(view: TaskView) -> Iterator[str]:
    """What a reader who sees only the outcome would wrongly take for granted."""
    if view["outcome"] == "accepted":
        yield "The person accepted this work as it was. That is their word, and no review's."
    if view.get("approvalHolds") is False:
        yield lapse(view)
    if view["startedAt"] and not has_checks(view) and view["outcome"] != "cancelled":
        yield NO_CHECKS if view["outcome"] == "approved" else NO_PROOF


def lapse(view: TaskView) -> str:
    if view["commit"]:
        return f"The approved commit {view['commit'][:10]} is no longer on the branch {view['branch']}."
    changed = view["changedSinceApproval"]
    named = f": {listed(changed)}" if changed else ""
    return f"The files have changed since the approval, which no longer matches them{named}."


def counts(change: Entry) -> str:
    return "not shown" if change["added"] is None else f"+{change['added']} -{change['removed']}"


def totals(view: TaskView) -> str:
    added, removed = (sum(change[key] or 0 for change in view["files"]) for key in ("added", "removed"))
    return f"{counted(len(view['files']), 'file')}, +{added} -{removed}"


def changed_files(view: TaskView) -> list[Entry]:
    """Each with `why` it decides what the checks prove, if it does. Those come first."""
    why = {each["path"]: WHY_GUARDED[each["why"]] for each in view["guarded"]}
    changes = (change | {"why": why.get(change["path"], "")} for change in view["files"])
    return sorted(changes, key=lambda change: not change["why"])


def files_in_brief(view: TaskView) -> Iterator[str]:
    if guarded := [f"{each['path']} ({each['status']})" for each in view["guarded"]]:
        yield f"It changes tests, or what the checks run: {listed(guarded)}."
    if view["files"]:
        yield f"{totals(view)}: {listed([change['path'] for change in changed_files(view)])}."


def authorship(view: TaskView) -> Iterator[str]:
    """Who wrote what, where that is anything but the one builder."""
    for each in view["handovers"]:
        work = "build" if each["role"] == "builder" else "review"
        yield f"{title(each['to'])} took over the {work} from {title(each['from'])}."
    if view["handovers"] or any(author["role"] != "builder" for author in view["authors"]):
        yield from filter(None, (wrote(view, author) for author in view["authors"]))
    for each in view["setAside"]:
        yield f"What {title(each['reviewer'])} changed while reviewing was set aside: {listed(each['files'])}."


def wrote(view: TaskView, author: Entry) -> str:
    files = listed(author["files"])
    if author["role"] != "other":
        return f"{who(author['agents'])}, as {author['role']}, changed {files}."
    if author["agents"]:
        return f"While {who(author['agents'])} worked, these changed: {files}."
    # All that a review covers was there before any agent.
    return "" if view["kind"] in ("review", "fix") else f"With no agent at work, these changed: {files}."


def outside_the_work(view: TaskView) -> Iterator[str]:
    for by in dict.fromkeys(each["by"] for each in view["leftOut"]):
        paths = [each["path"] for each in view["leftOut"] if each["by"] == by]
        source = f"{title(by)}'s review" if by else "a check"
        yield f"Left by {source}, and no part of the work: {listed(paths)}."
    if view["caches"]:
        yield f"Caches, and no part of the work: {listed(view['caches'])}."


def run_outcome(run: Entry) -> str:
    if not run["voided"]:
        return str(run["outcome"])
    changed = f"{listed(run['changed'], 3)} changed as it ran" if run["changed"] else "the files changed"
    return f"{run['outcome']}, but did not count: {changed}"


def latest_checks(view: TaskView) -> list[Entry]:
    """Each check that proves the work, with its last run. `remark` says why that proves less than it seems to."""
    latest = {run["label"]: run for run in view["checkRuns"]}
    commands = {check["label"]: check["command"] for check in view["checks"] if check["lane"] != "setup"}
    # The bridge's own, such as `protect`, run only to fail, and are over once the files have moved on.
    commands |= {label: "" for label, run in latest.items() if label not in commands and is_current(view, run)}
    found = []
    for label, command in commands.items():
        run, remark = latest.get(label), ""
        if run and run["voided"]:
            remark = "did not count, since files changed"
        elif run and not is_current(view, run):
            remark = "on earlier files"
        outcome, output = (run["outcome"], run["output"]) if run else ("not run", "")
        found.append({"label": label, "command": command, "outcome": outcome, "remark": remark, "output": output})
    return found


def check_story(view: TaskView, check: Entry) -> str:
    """How one of `latest_checks` stands, and how often it failed on the way."""
    earlier = [run for run in view["checkRuns"] if run["label"] == check["label"]][:-1]
    failed = sum(run["outcome"] in ("failed", "timeout") and not run["voided"] for run in earlier)
    before = f"after {counted(failed, 'failed run')}" if failed else ""
    return ", ".join(filter(None, [check["outcome"], check["remark"], before]))


def outcomes(runs: list[Entry]) -> str:
    return ", ".join(f"{run['label']} {run['outcome']}" for run in runs)


def is_current(view: TaskView, run: Entry) -> bool:
    return not (view["snapshot"] and run["tree"]) or run["tree"] == view["snapshot"]


def other_checks(view: TaskView) -> Iterator[tuple[str, list[Entry]]]:
    """The last run of each check in the set-up, before the build and on the merged result."""
    for key, heading in OTHER_RUNS.items():
        if latest := {run["label"]: run for run in view[key]}:
            yield heading, list(latest.values())


def place_of(finding: Entry) -> str:
    return ":".join(str(part) for part in (finding["file"], finding["line"]) if part)


def by_severity(findings: list[Entry]) -> list[Entry]:
    return sorted(findings, key=lambda f: (SEVERITIES.index(f["severity"]), f["file"], f["line"] or 0))


def verdict_words(verdict: Entry) -> str:
    words = {"voided": "the files changed under the review", "not_run": "no verdict"}
    return words.get(verdict["verdict"]) or spaced(verdict["verdict"])


def verdict_lines(verdict: Entry) -> Iterator[str]:
    if verdict["summary"]:
        yield verdict["summary"]
    for result in verdict["results"]:
        if not result["passed"]:
            yield f"{result['id']} is not met. {result['note']}".strip()
    for finding in by_severity(verdict["findings"]):
        lead = ", ".join(filter(None, (finding["severity"].capitalize(), place_of(finding))))
        yield f"{lead}: {finding['text']}" if lead else finding["text"]


def failed_merge(view: TaskView, failure: Entry) -> str:
    cause = f"conflicts in {listed(failure['conflicts'])}" if failure["conflicts"] else "its checks failed there"
    return f"not merged into {view['into']}: {cause}"
