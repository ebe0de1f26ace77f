"""Which of a task's findings still stand. A later review that is silent on one has not always seen it mended."""

from collections.abc import Collection

from msgspec import Struct

from bridge.views.task_view import Judgement, OpenFinding


class Tracked(Struct):
    finding: OpenFinding
    sent: bool = False  # To the builder, to be mended.
    touched: bool = False  # Its file has changed since.

    @property
    def may_be_mended(self) -> bool:
        """A reviewer approves with a small finding standing, so there silence says nothing by itself."""
        return self.sent and (self.touched or self.finding.severity != "low")


class Findings:
    def __init__(self) -> None:
        self.entries: list[Tracked] = []

    @property
    def open(self) -> tuple[OpenFinding, ...]:
        return tuple(entry.finding for entry in self.entries)

    def send_to_builder(self, verdicts: Collection[Judgement]) -> None:
        rounds = {(verdict.reviewer, verdict.round) for verdict in verdicts}
        for entry in self.entries:
            entry.sent |= (entry.finding.reviewer, entry.finding.round) in rounds

    def note_change(self, paths: Collection[str]) -> None:
        for entry in self.entries:
            file = entry.finding.file
            entry.touched |= any(not file or f"/{file}".endswith(f"/{path}") for path in paths)

    def take(self, verdict: Judgement, reviewers: Collection[str]) -> None:
        """A reviewer speaks for its own findings, and for those of one that is no longer among the `reviewers`."""
        new = verdict.signed_findings

        def is_closed(entry: Tracked) -> bool:
            old = entry.finding
            if old.reviewer != verdict.reviewer and (old.reviewer in reviewers or verdict.reviewer not in reviewers):
                return False
            return old.round == verdict.round or entry.may_be_mended or any(is_same(old, each) for each in new)

        self.entries = [*(entry for entry in self.entries if not is_closed(entry)), *map(Tracked, new)]


def is_same(one: OpenFinding, other: OpenFinding) -> bool:
    return one.file == other.file and one.text.casefold().split() == other.text.casefold().split()
