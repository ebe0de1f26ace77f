"""Specs that another machine has built, or is building, and that must not be built twice."""

import contextlib
import os
from collections.abc import Iterable
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.admission import selection
from bridge.core.admission.built import Built
from bridge.core.admission.facts import Facts, Inquiry
from bridge.core.state import State
from bridge.fleet.ssh import NOTES, ledger
from bridge.fleet.ssh.ledger import Ledger
from bridge.fleet.ssh.messages import Others
from bridge.worktree import ancestry
from bridge.worktree.errors import TreeError, listed
from bridge.worktree.git import Git, installed
from protocol import control
from protocol.errors import Refused

# In a ledger, it stands for whichever issues a run has taken of which we have not yet heard.
ANY_ISSUE = "--issues"

# On a server: what home has found.
from_home: Others | None = None


class Elsewhere(Struct):
    """`names` are the items to leave out. Git is asked where their work is now, as for this machine's own tasks."""

    cwd: str
    order: control.Order
    names: list[str] = []
    notes: list[str] = []

    def consult(self, ledgers: Iterable[Ledger]) -> None:
        for each in () if selection.is_always_new(self.order) else ledgers:
            self.refuse_under_way(each)
            self.find_built(each)

    def refuse_under_way(self, other: Ledger) -> None:
        tasks = [known for known in other.tasks.values() if not known.commit]
        names = [item.name for item in self.order.items if any(k.is_of(item) or k.is_like(item) for k in tasks)]
        if names:
            note = ledger.path_of(notes_dir(self.cwd), other.destination)
            raise Refused(
                "under_way_elsewhere",
                f"When we last heard, these were under way {other.where}, and would be built twice: {listed(names)}. "
                f"`{other.abg} report` says how they stand, and `{other.abg} run --stop` frees them."
                + (f" If that server is gone, delete {note}." if other.destination else ""),
            )

    def find_built(self, other: Ledger) -> None:
        order, built = self.order, selection.built_before(other.tasks, self.order.items)
        if not (tasks := list(chain(*built.values()))):
            return
        into = order.terms.into or (f"abg/{order.backlog}" if order.backlog and not order.terms.pr else "")
        pairs, commits = frozenset(selection.own_branches(tasks, into)), frozenset(known.commit for known in tasks)
        answers = ancestry.find(self.cwd, Inquiry(order.terms.base or "HEAD", into, pairs, commits))
        judge, done = Built(State(), order, Facts(0, {}, abg=other.abg), answers, restarts=False), []
        for item in order.items:
            finding = judge.find(item, built[item.name])
            if finding.how == "done":
                done.append(item.name)
            elif finding.how == "rejected":
                if waiting := [each.name for each in order.items if item.name in each.after and not built[each.name]]:
                    raise Refused("bad_backlog", f"{listed(waiting)} cannot come after {item.name}. {finding.notes[0]}")
            else:
                continue
            self.names.append(item.name)
            self.notes += finding.notes
        self.notes += [f"Left out (built {other.where}): {listed(done)}."] if done else []

    def rest(self) -> control.Order:
        items = (item for item in self.order.items if item.name not in self.names)
        freed = (replace(item, after=tuple(name for name in item.after if name not in self.names)) for item in items)
        return replace(self.order, items=tuple(freed))


def notes_dir(cwd: str) -> str:
    with contextlib.suppress(TreeError):  # A run outside a repository is refused later, with the remedy.
        return os.path.join(Git(cwd).line("rev-parse", "--absolute-git-dir"), NOTES) if installed() else ""
    return ""


def of_servers(cwd: str) -> list[Ledger]:
    return list(ledger.of_servers(notes)) if (notes := notes_dir(cwd)) else []


def left_out(cwd: str, order: control.Order) -> Elsewhere:
    (found := Elsewhere(cwd, order, [*from_home.built] if from_home else [])).consult(of_servers(cwd))
    return found


def owners(ledgers: Iterable[Ledger]) -> dict[str, str]:
    """Where each task is, by its name."""
    return {known.name: each.where for each in ledgers for known in each.tasks.values() if known.name}


def refuse_issues(cwd: str, names: Iterable[str], label: str) -> None:
    """An issue stays with the machine that took it, whose log alone knows of its pull request and its comments."""
    held = from_home.owners if from_home else owners(of_servers(cwd))
    for name in names:
        if where := held.get(name) or held.get(ANY_ISSUE):
            raise Refused(
                "under_way_elsewhere",
                f"{name} {'was' if name in held else 'may have been'} taken {where}, and would be built twice. "
                "Go on there, where `report` catches up. To build other issues here, give them another label.",
            )
    if label and (where := held.get(ledger.watch_of(label)) or held.get(ANY_ISSUE)):
        raise Refused(
            "under_way_elsewhere",
            f"A run {where} may be watching the label {label}, so each new issue would be built twice. "
            "There, `report` catches up, and `run --stop` ends it.",
        )
