"""The flags that say how tasks are to be worked on. Each is declared once, for every command that takes it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from cli.arguments import task_input
from cli.launch import launchers
from cli.runs import rights
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Access, Permissions
from protocol.events.tasks import Check, Limits, Terms
from protocol.settings import Tier

PROOF, AGENTS, PLACE, RIGHTS, LIMITS = "Checks", "Agents", "Worktrees and backlogs", "Permissions", "Limits"
FORGE = "Issues and pull requests"
# The same bound as the settings have.
LARGEST_LIMIT = 10**12
MODES = (
    "**ask**: each agent asks what its own settings make it ask (the default for a task in your directory). "
    "**sandbox**: they edit and run commands unasked, but write only in their work tree, with no network and no git "
    "writes (the default in a worktree, and for a review's fixes). "
    "**all**: no questions and no sandbox, for agents and checks."
)
# The fields of `Choices` that widen the sandbox of a check.
WIDER = ("network", "writable", "service", "env")

Order = TypeVar("Order", bound=control.Order)


class Mode(StrEnum):
    ask = "ask"
    sandbox = "sandbox"
    all = "all"


def option(name: str, metavar: str | None, help: str, panel: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **more)


@dataclasses.dataclass(frozen=True)
class Choices:
    check: Annotated[
        list[str] | None, option("--check", "LABEL:COMMAND", "A command that must pass. Repeatable.", PROOF)
    ] = None
    setup: Annotated[
        str, option("--setup", "COMMAND", "Prepares each worktree, and may download: `uv sync`.", PROOF)
    ] = ""
    protect: Annotated[
        list[str] | None, option("--protect", "GLOB", "A change to such a file is a failed check. Repeatable.", PROOF)
    ] = None
    serial_checks: Annotated[
        bool, option("--serial-checks", None, "Run one check at a time, as when they share a database.", PROOF)
    ] = False
    red_base: Annotated[
        bool, option("--red-base", None, "The checks fail now, and the work is meant to make them pass.", PROOF)
    ] = False
    to: Annotated[str, option("--to", "AGENT", "The builder: claude, codex, or an agent that you added.", AGENTS)] = ""
    reviewer: Annotated[list[str] | None, option("--reviewer", "AGENT", "Who must approve. Repeatable.", AGENTS)] = None
    fallback: Annotated[str, option("--fallback", "AGENT", "Takes over from one that is out of quota.", AGENTS)] = ""
    builder_model: Annotated[str, option("--builder-model", "MODEL", "The builder's model.", AGENTS)] = ""
    builder_effort: Annotated[str, option("--builder-effort", "LEVEL", "Its reasoning effort.", AGENTS)] = ""
    reviewer_model: Annotated[str, option("--reviewer-model", "MODEL", "The first reviewer's model.", AGENTS)] = ""
    reviewer_effort: Annotated[str, option("--reviewer-effort", "LEVEL", "Its reasoning effort.", AGENTS)] = ""
    plan: Annotated[bool, option("--plan", None, "Build nothing until you have approved a plan.", AGENTS)] = False
    worktree: Annotated[
        bool, option("--worktree", None, "Build in a git worktree, and leave your files alone.", PLACE)
    ] = False
    into: Annotated[
        str, option("--into", "BRANCH", "Merge into this branch. For a backlog the default is abg/NAME.", PLACE)
    ] = ""
    base: Annotated[str, option("--base", "REF", "Start from this commit. The default is HEAD.", PLACE)] = ""
    signoff: Annotated[bool, option("--signoff", None, "Add your Signed-off-by to each commit.", PLACE)] = False
    after: Annotated[
        list[str] | None, option("--after", "ID", "Start once this task is merged. Repeatable.", PLACE)
    ] = None
    split: Annotated[
        bool, option("--split", None, "Make a task of each story, phase or item that the file lists.", PLACE)
    ] = False
    jobs: Annotated[
        int | None, option("--jobs", "N", "Work on this many tasks at once. The default is 2.", PLACE, min=1, max=64)
    ] = None
    permissions: Annotated[Mode | None, option("--permissions", "MODE", MODES, RIGHTS)] = None
    network: Annotated[bool, option("--network", None, "Open the network to the sandbox.", RIGHTS)] = False
    writable: Annotated[
        list[str] | None, option("--writable", "PATH", "Let the sandbox write here too. Repeatable.", RIGHTS)
    ] = None
    service: Annotated[
        list[str] | None,
        option("--service", "PORT|SOCKET", "Let checks reach this server on your machine. Repeatable.", RIGHTS),
    ] = None
    env: Annotated[
        list[str] | None, option("--env", "NAME", "Pass this variable, though it looks secret. Repeatable.", RIGHTS)
    ] = None
    allow_host: Annotated[
        list[str] | None, option("--allow-host", "HOST", "Let every set-up reach this host too. Repeatable.", RIGHTS)
    ] = None
    unsandboxed: Annotated[bool, option("--unsandboxed", None, "Run checks with all your rights.", RIGHTS)] = False
    unattended: Annotated[bool, option("--unattended", None, "The same as `--permissions all`.", RIGHTS)] = False
    safe: Annotated[bool, typer.Option("--safe", hidden=True)] = False
    tokens: Annotated[
        int | None, option("--tokens", "N", "Allow each task this many tokens.", LIMITS, min=0, max=LARGEST_LIMIT)
    ] = None
    turns: Annotated[
        int | None, option("--turns", "N", "Allow each task this many turns.", LIMITS, min=0, max=LARGEST_LIMIT)
    ] = None
    rounds: Annotated[
        int | None, option("--rounds", "N", "Ask you after this many reviews.", LIMITS, min=1, max=1000)
    ] = None

    @property
    def limits(self) -> Limits:
        return Limits(self.tokens, self.turns, self.rounds)

    @property
    def checks(self) -> tuple[Check, ...]:
        checks = task_input.parse_checks(self.check)
        if not self.setup:
            return checks
        if any(check.label == "setup" for check in checks):
            raise Refused("bad_check", "--setup has the label `setup`: give your check another, as LABEL:COMMAND.")
        return task_input.checked(Check("setup", self.setup, "setup")), *checks

    @property
    def wants_worktree(self) -> bool:
        """These flags mean nothing for the team's own members in the person's directory."""
        models = (self.builder_model, self.builder_effort, self.reviewer_model, self.reviewer_effort)
        places = (self.worktree, self.split, self.after, self.into, self.jobs, self.base)
        return any((*places, self.setup, self.signoff, *models))

    @property
    def mode(self) -> Permissions | None:
        """The permissions that were asked for, if any."""
        if self.permissions in (Mode.ask, Mode.sandbox):
            if self.unattended:
                raise Refused("usage", "--unattended means `--permissions all`: give only one of them.")
            return "ask" if self.permissions == Mode.ask else "sandbox"
        return "all" if launchers.is_unattended(self.unattended or bool(self.permissions), self.safe) else None

    def widened(self, access: Access) -> Access:
        return Access(
            permissions=access.permissions,
            network=access.network or self.network,
            writable=unique(*access.writable, *map(rights.path, self.writable or ())),
            env=unique(*access.env, *map(rights.variable, self.env or ())),
            services=unique(*access.services, *map(rights.service, self.service or ())),
            hosts=unique(*access.hosts, *map(rights.host, self.allow_host or ())),
            serial_checks=access.serial_checks or self.serial_checks,
        )

    def order(self, kind: type[Order], **more: Any) -> Order:
        terms = Terms(
            kind="worktree" if self.wants_worktree else "in_place",
            into=self.into,
            base=self.base,
            reviewers=unique(*self.reviewer or ()),
            fallback=self.fallback,
            plan=self.plan,
            red_base=self.red_base,
            protect=unique(*self.protect or ()),
            access=self.widened(Access()),
            builder_model=Tier(self.builder_model, self.builder_effort),
            reviewer_model=Tier(self.reviewer_model, self.reviewer_effort),
            signoff=self.signoff,
        )
        return kind(
            builder=self.to,
            checks=self.checks,
            unsandboxed=self.unsandboxed,
            limits=self.limits,
            terms=terms,
            permissions=self.mode,
            safe=not launchers.is_unattended(True, self.safe),
            after=unique(*self.after or ()),
            split=self.split,
            **more,
        )


class ForgeChoices(NamedTuple):
    """The flags of `abg run` that reach a forge. With none of them, and no issue's URL, none is contacted."""

    label: str = ""
    pr: bool = False
    draft: bool = False
    watch: bool = False


def unique(*words: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words))


def takes_choices(*only: str, but: tuple[str, ...] = ()) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives a command these fields of `Choices` as flags, in the place of its parameter `choices`."""
    fields = [field for field in dataclasses.fields(Choices) if field.name in (only or (field.name,))]
    flags = [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
        for field in fields
        if field.name not in but
    ]

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def command(**given: Any) -> Any:
            choices = Choices(**{flag.name: given.pop(flag.name) for flag in flags})
            return function(choices=choices, **given)

        parameters: list[inspect.Parameter] = []
        for own in inspect.signature(function).parameters.values():
            parameters += flags if own.name == "choices" else [own.replace(kind=inspect.Parameter.KEYWORD_ONLY)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
