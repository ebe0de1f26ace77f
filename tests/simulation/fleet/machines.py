"""One seed's machines. They share the passing of time and the dice, and each has its own clock, log and repository."""

from msgspec.structs import replace

from bridge.core.fleet.rights import Allowed
from bridge.fleet.link import HOME
from protocol.events.agents import Access
from protocol.settings import Settings
from tests.simulation.fleet.broker import Broker, Link
from tests.simulation.fleet.checkers import Ledger, MachineWatch
from tests.simulation.stage import Stage
from tests.simulation.world import World

HAZARDS = {
    "frame lost": 0.05,
    "frame late": 0.05,
    "frame repeated": 0.08,
    "crash before a frame": 0.003,
    "crash after a frame": 0.005,
    "transfer cut": 0.15,
    "bundle refused": 0.02,
}
# A machine's own faults have their own seeds. Here they are thinned, so that the work gets as far as the broker's.
OWN_SHARE = 0.4


def shared(name):
    return property(lambda machine: getattr(machine.world, name), lambda machine, value: None)


class Machine(Stage):
    now, agenda, order, serial = map(shared, ("now", "agenda", "order", "serial"))
    random, counts, trace, hazards = map(shared, ("random", "counts", "trace", "hazards"))
    stormy, has_habits = map(shared, ("stormy", "has_habits"))

    def __init__(self, world, title, allowed=None):
        self.world, self.title, self.allowed = world, title, allowed
        super().__init__(1, False)
        self.entropy, self.received = next(self.serial), set()
        self.settings = Settings(worker_seconds=world.worker_seconds, review_rounds=self.settings.review_rounds)
        self.formatter_wavers = False
        self.watch = MachineWatch(self)

    def link_for(self, life):
        return Link(life, self)

    def say(self, who, what):
        self.world.say(self.title, f"{who:<7} {what}")

    @property
    def state(self):
        return self.watch.state


class Fleet(World):
    def __init__(self, seed, tracing=False):
        super().__init__(seed, tracing)
        choose = self.random.choice
        self.hazards = {name: chance * OWN_SHARE for name, chance in self.hazards.items()}
        self.hazards |= {name: chance * choose((0, 1, 1, 2)) for name, chance in HAZARDS.items()}
        self.worker_seconds = choose((20, 120, 600))
        self.broker, self.ledger = Broker(self), Ledger(self)
        self.home, self.workers, self.retired = Machine(self, HOME), {}, []
        self.local_jobs = choose((0, 0, 1))
        ask = self.home.person.ask
        self.home.person.ask = self.home.person.orders.ask = lambda request, *done: ask(self.as_typed(request), *done)
        self.home.person.orders.mornings.ask = self.home.person.ask

    def as_typed(self, request):
        """With a hub, the command line gives each run its `--local-jobs`."""
        return replace(request, local_jobs=self.local_jobs) if hasattr(request, "local_jobs") else request

    @property
    def machines(self):
        return [self.home, *self.workers.values()]

    def join(self, name, jobs=1, access=None, skew=0):
        """In the place of any worker of this name, whose disk is then lost."""
        if old := self.workers.get(name):
            self.retire(old)
        worker = self.workers[name] = Machine(self, name, Allowed(jobs, access or Access("sandbox")))
        worker.skew = skew
        worker.daemon.start()
        return worker

    def retire(self, machine):
        machine.daemon.start = lambda: None
        machine.daemon.crash()
        for body in machine.bodies():
            machine.end(body)
        self.retired.append(machine)

    def close(self):
        for machine in (*self.machines, *self.retired):
            if life := machine.daemon.life:
                machine.daemon.crash()
                life.bury()
            machine.daemon.db.close()
