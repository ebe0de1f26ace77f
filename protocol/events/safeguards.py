"""What keeps work from vanishing, and a false pass from counting: ignored files, and the old tests on the new code."""

from protocol.events.base import Event
from protocol.events.files import CheckOutcome


class IgnoredFilesSeen(Event, frozen=True, tag="task.ignored_files"):
    """All that the task has done to files that git ignores, and that no snapshot holds.

    The `hidden` are new source files, and those of a worktree have copies in `kept_in`. The `changed` were there.
    """

    task: str
    hidden: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    kept_in: str = ""


class OldTestsDue(Event, frozen=True, tag="old_tests.due"):
    """The snapshot `tree` changes the tests or configuration in `paths`, so these `checks` run with the old ones."""

    task: str
    tree: str
    paths: tuple[str, ...]
    checks: tuple[str, ...]


class OldTestsRan(Event, frozen=True, tag="old_tests.ran"):
    """`unavailable` proves nothing: in the copy of the person's directory, the new tests fail as well."""

    task: str
    label: str
    outcome: CheckOutcome
    exit_code: int | None
    output: str
    seconds: float
