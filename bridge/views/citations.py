"""The texts that a prompt cites: a spec, a report, a check's output, a diff, a review."""

import textwrap
from collections.abc import Iterable

from bridge.core.pulls import feedback
from bridge.core.state import title
from bridge.core.tasks import check_output
from bridge.views import criteria_marks
from bridge.views.phrases import spaced
from protocol.events import files, safeguards, tasks
from protocol.events.pulls import RoundBegan
from protocol.events.resumes import CheckpointSaved

# Enough for the summary of any test runner.
PASSED_LINES, PASSED_CHARACTERS = 8, 500
CHECK_HEADINGS: dict[files.Purpose, str] = {
    "setup": "Set-up {label}",
    "baseline": "Check {label}, before any work on this task",
    "proof": "Check {label}",
    "merge": "Check {label}, on the merged result",
}


def cite(event: object) -> str:
    heading, text = heading_and_text(event)
    return f"## {heading}\n\n{text}".rstrip() if heading else ""


def heading_and_text(event: object) -> tuple[str, str]:
    match event:
        case tasks.TaskAdded():
            return f"Spec{title_of(event)}", spec_of(event)
        case tasks.SpecReplaced():
            return f"Spec, in place of any earlier one{title_of(event)}", spec_of(event)
        case files.CheckFinished():
            status = "" if event.exit_code is None else f" (exit status {event.exit_code})"
            heading = CHECK_HEADINGS[event.purpose].format(label=event.label)
            return f"{heading}: {event.outcome}{status}", output_of(event)
        case safeguards.OldTestsRan():
            return f"Check {event.label}, with the old tests: {event.outcome}", check_output.plain(event.output)
        case files.WorktreeCleaned():
            why = f"Git ignores these, so no commit has them. Before the checks they were moved to {event.to}:"
            return "Ignored files", "\n".join([why, *event.moved])
        case files.ReviewOpened():
            heading = "Diff of the change that you review" if event.since else "Diff from the task's start"
            return heading, event.diff or "Nothing has changed."
        case tasks.VerdictGiven():
            return f"{title(event.reviewer)}'s last review: {spaced(event.verdict)}", findings_of(event)
        case RoundBegan():
            return "Feedback on the pull request", feedback.text_of(event)
    return words_of(event)


def output_of(event: files.CheckFinished) -> str:
    """An agent runs a command of its own in order to read what it prints."""
    if event.outcome == "passed" and event.label != files.COMMAND:
        return check_output.end_of(event.output, PASSED_LINES, PASSED_CHARACTERS)
    return check_output.plain(event.output)


def words_of(event: object) -> tuple[str, str]:
    match event:
        case tasks.TaskNoted():
            return "Note from the person", event.text
        case tasks.PlanDrafted() | tasks.PlanApproved():
            return "Plan", event.text
        case tasks.PlanCriticised():
            return f"{title(event.agent)} on the plan", event.text
        case tasks.TaskReported():
            return f"{title(event.agent)}'s report", report_of(event)
        case tasks.TaskStarted():
            return "Recent commits", history_of(event)
        case files.TaskRebased():
            return "What your work met", commits_of(event.met)
        case tasks.TaskRemarked():
            return f"{title(event.agent)}'s closing words", event.text
        case CheckpointSaved():
            return f"{title(event.agent)}'s checkpoint", event.text
    return "", ""


def title_of(event: tasks.TaskAdded | tasks.SpecReplaced) -> str:
    return "" if event.title in event.spec.lstrip().partition("\n")[0] else f": {event.title}"


def spec_of(event: tasks.TaskAdded | tasks.SpecReplaced) -> str:
    return criteria_marks.marked(event.spec, event.criteria)


def report_of(event: tasks.TaskReported) -> str:
    message = event.commit_message.strip()
    return (
        f"{event.summary}\n\nCommit message:\n{textwrap.indent(message, '    ')}".strip() if message else event.summary
    )


def history_of(event: tasks.TaskStarted) -> str:
    style = "\n- ".join(["Write the commit message in the style of these:", *event.subjects])
    return f"{style}\n\nThe tasks before this one did this:\n{commits_of(event.earlier)}" if event.earlier else style


def commits_of(commits: Iterable[tasks.EarlierCommit]) -> str:
    lines = []
    for each in commits:
        who = f"Task {each.task}" if each.task else f"Commit {each.id[:10]}"
        paths = [*each.files, *([f"{each.more_files} more"] if each.more_files else [])]
        lines.append(" ".join(filter(None, [f'- {who}, "{each.title}".', each.summary, f"Files: {', '.join(paths)}"])))
    return "\n".join(lines)


def findings_of(event: tasks.VerdictGiven) -> str:
    lines = [
        f"- {result.id} is {'met' if result.passed else 'not met'}. {result.note}".rstrip()
        for result in event.results
        if result.note or not result.passed
    ]
    for finding in event.findings:
        severity = f"[{finding.severity}] " if finding.severity else ""
        lines.append(f"- {severity}{place_of(finding)}{finding.text}")
    return "\n".join([event.summary, *lines]).strip()


def place_of(finding: tasks.Finding) -> str:
    line = f":{finding.line}" if finding.line else ""
    return f"{finding.file}{line}: " if finding.file else ""
