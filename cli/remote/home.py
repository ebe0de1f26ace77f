"""A command with `--on`, on the machine where it was typed."""

import contextlib
import json
import os
import shlex
import sys

from bridge.agents.arguments import take_flag, take_option
from bridge.fleet.ssh import connection, console, files
from bridge.fleet.ssh.channel import Channel, Lost
from bridge.fleet.ssh.exchange import Exchange
from bridge.fleet.ssh.messages import Done, Furnish, Look, Open, Others, Start, Stock
from bridge.fleet.ssh.project import Project
from bridge.worktree import preflight, signing
from bridge.worktree.errors import TreeError, listed
from bridge.worktree.repository import Repository
from cli.arguments import person, selection
from cli.remote.request import WITH_BRANCHES, Request, retells
from cli.terminal import output
from protocol import __version__
from protocol.errors import Refused
from store.pairs import find_pair, real_directory

NEEDS_YOU, INTERRUPTED = 3, 130
# As ssh's own: what came of the command is not known.
LINK_LOST = 255
# These say something of the server without a project.
ANYWHERE = ("doctor", "agent", "forge", "pairs", "watchdog", "kill", "hub", "--version", "-v")
# All that an agent may ask. The server's daemon would take its other commands for the person's.
QUERIES = ("status", "inbox", "report", "history", "budget", "stats")


def main(destination: str, arguments: list[str]) -> int:
    if arguments[0] not in QUERIES:
        person.refuse_agents()
    call = Call(connection.checked(destination), Request(arguments))
    try:
        with connection.connect(destination) as server:
            return call.make(server)
    except Lost:
        text = f"The link to {destination} is lost. {call.outlook()}"
        if "--json" in call.request.options and not call.has_answered:
            output.emit_json({"ok": False, "error": text, "code": "link_lost"})
        else:
            output.warn(text)
        return LINK_LOST
    except KeyboardInterrupt:
        if call.console and call.request.is_run:
            output.warn(call.outlook())
        return INTERRUPTED


class Call:
    def __init__(self, destination: str, request: Request) -> None:
        self.destination, self.request = destination, request
        self.console: console.Console | None = None
        self.status: int | None = None
        self.project: Project | None = None
        try:
            self.project = Project(real_directory())
        except TreeError:
            if request.name not in ANYWHERE:
                raise
        self.base, self.into = request.values.get("base") or "", request.values.get("into") or ""
        if "--pr" in request.options:  # Then it names a branch on the forge, which the server fetches.
            self.base = ""
        if self.project and request.starts_work:
            preflight.check(self.project.top, self.base or "HEAD", self.into or None)
        self.plan = ""  # The file with the person's edit of one.
        self.bookkeeper = None
        if self.project and request.name in WITH_BRANCHES:
            from cli.remote.bookkeeping import Bookkeeper  # With all of the core.

            self.bookkeeper = Bookkeeper(self.project, destination)
            self.bookkeeper.consult(request, self.base, self.into)

    @property
    def has_answered(self) -> bool:
        return self.status is not None and bool(self.console and self.console.held is None)

    def make(self, server: connection.Connection) -> int:
        channel, request, project = server.channel, self.request, self.project
        if server.version != __version__:
            output.warn(f"{self.destination} has abg {server.version}, and this is {__version__}.")
        channel.send(project.copy() if project else Open("0", "none"))
        exchange = None
        if project and request.name in WITH_BRANCHES:
            exchange = Exchange(channel, project, self.destination, output.note)
        if exchange and "--stop" not in request.options:
            self.send_commits(exchange)
        if project and (request.sources or request.starts_work):
            self.send_files(channel, project)
        if project and request.name == "doctor":
            with contextlib.suppress(Refused):  # So that it finds the forge before the first night. It tells the rest.
                channel.ask(Look("", project.repository.algorithm), Stock)
                channel.ask(Furnish([], project.settings()), Done)
        if request.name == "approve" and "--edit" in request.options:
            self.edit_plan(channel, server.ahead)
        if self.bookkeeper and "--dry-run" not in request.options:
            self.bookkeeper.note_sent()
        start = self.start(server.ahead)
        # Whether it is `ok` is known only once its branch is home.
        held = bytearray() if request.is_run and "--json" in request.options else None
        start.terminal.is_one_stream &= held is None
        start.terminal.streams = [each for each in start.terminal.streams if held is None or each != 1]
        self.console = console.Console(channel, request.input, held)
        keep_bookmark = self.keep_bookmark if retells(request.words) else None
        self.status = self.console.attend(start, keep_bookmark, request.is_full_screen)
        if exchange and self.bookkeeper:
            self.bookkeeper.bring_home(exchange)
        return self.conclude(self.status, exchange.stranded if exchange else {}, held)

    def send_commits(self, exchange: Exchange) -> None:
        if not self.request.starts_work:
            exchange.send("", False)
            return
        if signing.is_wanted(exchange.repository):
            output.note(f"Your signing key stays here, so commits are signed only if git on {self.destination} signs.")
        if self.into:
            exchange.add_target(self.into)
        exchange.send(self.base_to_send(exchange.repository) if self.base else "", True)
        if warning := exchange.stranded.get(self.into):
            output.warn(f"{warning} Until then, tasks are built without your commits.")

    def base_to_send(self, repository: Repository) -> str:
        """One such as `@{upstream}`, which only this repository can resolve, is replaced by its commit."""
        ref = repository.git.line("rev-parse", "--verify", "--quiet", "--symbolic-full-name", self.base, may_fail=True)
        if ref.startswith(("refs/heads/", "refs/remotes/", "refs/tags/")) and ref.endswith(f"/{self.base}"):
            return ref
        commit = repository.resolve(self.base) or ""
        self.request.words = take_option(self.request.words, "--base")[1]
        self.request.add(f"--base={commit}")
        return commit

    def send_files(self, channel: Channel, project: Project) -> None:
        request, included = self.request, []
        # A word that names nothing here is a spec's text, an id or a mistake. No older file may answer to it there.
        words = (word for word in request.sources if word not in ("", "-"))
        sources = [word for word in words if os.path.exists(word) or not project.in_copy(word).startswith("..")]
        for source in filter(os.path.exists, sources):
            request.respell(source, project.spelt_there(source))
        if request.starts_work:
            sources += [*project.configs(), *project.include_lists()]
            included = project.included()
        paths = [path for source in sources for path in files.read_for(source)]
        paths += [os.path.join(project.top, path) for path in included if request.sends_included]
        for path in dict.fromkeys(paths):
            channel.send(project.write(path))
        furnish = Furnish([project.in_copy(source) for source in sources])
        if request.starts_work:
            furnish.settings, furnish.included = project.settings(), included
            if left := list(project.left_behind(paths)):
                output.note(f"Your uncommitted changes are not sent to {self.destination}: {listed(left)}.")
        for note in channel.ask(furnish, Done).notes:
            output.note(note)

    def edit_plan(self, channel: Channel, ahead: int) -> None:
        """In the person's own editor. The command then approves what they have left."""
        from cli.commands.approve import edited

        assert self.project
        request, answer = self.request, bytearray()
        request.words = take_flag(request.words, "--edit")[1]
        start = self.start(ahead)
        start.arguments = ["approve", "--print", "--json", *request.words[1:]]
        start.terminal.streams, start.terminal.is_one_stream = [], False
        if status := console.Console(channel, request.input, answer).attend(start, None, wants_input=False):
            refusal = json.loads(answer or "{}")
            raise Refused(refusal.get("code", "usage"), refusal.get("error", f"Nothing was approved ({status})."))
        self.project.note("plan.md", edited(json.loads(answer)["plan"]))
        self.plan = os.path.join(self.project.notes, "plan.md")
        request.words, request.input = take_option(request.words, "--file")[1], os.open(self.plan, os.O_RDONLY)
        request.add("--file=-")

    def start(self, ahead: int) -> Start:
        project, request, pair = self.project, self.request, find_pair(selection.name)
        zone = request.on_clock(ahead)
        return Start(
            destination=self.destination,
            arguments=request.words,
            typed=request.typed,
            pair=selection.name,
            directory=project.repository.prefix if project else "",
            project=project.in_copy(pair.cwd) if project and pair.exists and request.starts_work else None,
            zone=zone,
            seen=project.seen() if project else {},
            others=self.bookkeeper.others if self.bookkeeper else Others(),
            terminal=console.describe(request.is_full_screen),
        )

    def keep_bookmark(self, log: str, seq: int) -> None:
        assert self.project
        self.project.note(f"seen-{log}", str(seq))

    def conclude(self, status: int, stranded: dict[str, str], held: bytearray | None) -> int:
        """Exit 0 speaks of what the person gets, so a run whose branch is not home still needs them."""
        for text in stranded.values():
            output.warn(text)
        is_stranded = self.into in stranded if self.into else bool(stranded)
        if status == 0 and is_stranded and self.request.is_run and "--detach" not in self.request.options:
            status = NEEDS_YOU
            with contextlib.suppress(ValueError):
                not_home = {"ok": False, "reason": "not_home", "next": self.command("report")}
                output.emit_json(json.loads(held or b"") | not_home)
                return status
        sys.stdout.buffer.write(held or b"")
        return status

    def command(self, words: str) -> str:
        pair = f" --pair={selection.name}" if selection.name else ""
        return f"abg --on {shlex.quote(self.destination)}{pair} {words}"

    def outlook(self) -> str:
        """For a person whom we leave before the end."""
        if not self.console:
            return "Nothing was started: give the command again."
        if self.status is not None:
            return f"The command has ended there, and `{self.command('report')}` brings its branch home."
        if not self.request.is_run:
            kept = f" Your plan is kept in {self.plan}, for --file." if self.plan else ""
            return f"The command may have taken effect: `{self.command('status')}` says how things stand.{kept}"
        if self.console.is_interrupted:
            return f"The run may not have stopped: `{self.command('run --stop')}` makes sure."
        return f"A run that has started goes on there. The same command or `{self.command('report')}` catches up."
