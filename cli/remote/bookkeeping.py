"""Home's side of building no spec twice: it tells the server what others have built, and notes what that has."""

import os

import msgspec

from bridge.core.admission.facts import History, Known
from bridge.fleet.ssh import ledger
from bridge.fleet.ssh.exchange import Exchange
from bridge.fleet.ssh.ledger import Ledger
from bridge.fleet.ssh.messages import Others, Tally
from bridge.fleet.ssh.project import Project
from bridge.specs.backlog import read_backlog
from cli.remote.request import Request
from cli.runs import elsewhere
from cli.runs.elsewhere import ANY_ISSUE, Elsewhere
from cli.runs.proposal import is_issue_url, with_backlog
from cli.terminal import spec_view
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import Terms
from protocol.text import digest_of


class Bookkeeper:
    """`sent` has what the command may set under way."""

    def __init__(self, project: Project, destination: str) -> None:
        self.project, self.destination = project, destination
        self.servers = {each.destination: each for each in ledger.of_servers(project.notes)}
        self.own = self.servers.pop(destination, Ledger(destination))
        self.others = Others()
        self.sent: History = {}

    def consult(self, request: Request, base: str, into: str) -> None:
        if not request.starts_work:
            return
        ledgers = [Ledger("", ledger.tasks_in(self.project.top)), *self.servers.values()]
        self.others.owners, split = elsewhere.owners(ledgers), "--split" in request.options
        if "--issues" in request.options or any(map(is_issue_url, request.sources)):
            self.sent[ANY_ISSUE] = Known("", ANY_ISSUE, "", (), "")
        if not (sources := list(filter(os.path.exists, request.sources))):
            return
        tasks = [known for each in (self.own, *ledgers) for known in each.tasks.values()]
        names = [name for known in tasks for name in (known.id, known.name)]
        try:
            backlog = read_backlog(sources, split=split, known=names)
        except Refused:  # The server's reader says what is wrong.
            return
        kind = control.StartRun if request.name == "run" else control.AddTasks
        terms = Terms(base=base, into=into, pr="any" if "--pr" in request.options else "")
        order = with_backlog(kind(terms=terms, split=split), backlog, sources)
        (found := Elsewhere(self.project.directory, order)).consult(ledgers)
        spec_view.warn(found.notes)
        self.others.built = found.names
        for item in found.rest().items:
            self.sent[item.name] = Known("", item.name, item.title, item.criteria, digest_of(item.spec))

    def note_sent(self) -> None:
        """Before the command starts, since the link may be lost at any time after."""
        if self.sent:
            ledger.save(self.project.notes, Ledger(self.destination, self.own.tasks | self.sent))

    def bring_home(self, exchange: Exchange) -> None:
        """In this order, every commit that the note names is here. That of a stranded branch would pass for lost."""
        tasks = msgspec.json.decode(exchange.channel.ask(Tally(), Tally).tasks, type=History)
        exchange.fetch()
        for name, known in tasks.items():
            if known.branch in exchange.stranded:
                tasks[name] = msgspec.structs.replace(known, end=None)
        ledger.save(self.project.notes, Ledger(self.destination, tasks))
