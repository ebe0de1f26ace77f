"""One seed's cast: the daemon, the agents' processes, their accounts, the repository and the person."""

from collections import defaultdict

from bridge.core.pair import AGENTS, FOUNDERS
from protocol.settings import Settings
from tests.simulation.account import Account
from tests.simulation.acp import AcpAgent
from tests.simulation.claude import HeadlessClaude, TerminalClaude
from tests.simulation.codex import Codex
from tests.simulation.daemon import Daemon
from tests.simulation.disk import Repository
from tests.simulation.parts import GUESTS
from tests.simulation.person import Person
from tests.simulation.watch import Watch
from tests.simulation.world import World


class Stage(World):
    """Even seeds are days of talk, with a task now and then. Odd seeds are nights, which begin with a backlog."""

    forge = None  # Only a night of pull requests has one.
    entropy = 0  # What its log's salt comes from.

    def __init__(self, seed, tracing):
        super().__init__(seed, tracing)
        choose = self.random.choice
        self.settings = Settings(
            filter_mode=choose(("filtered", "filtered", "filtered", "full")),
            loop_guard_rounds=choose((1, 2, 12, 12)),
            pair_turns=choose((0, 0, 0, 0, 6)),
            pair_tokens=choose((0, 0, 0, 0, 2500)),
            task_turns=choose((0, 0, 3)),
            review_rounds=choose((1, 3, 3)),
        )
        self.is_night = bool(seed % 2)
        self.chattiness = 0.1 if self.is_night else 0.4
        self.has_probe, self.litters, self.formatter_wavers = self.chance(0.3), self.chance(0.4), self.chance(0.04)
        self.merge_check_seconds = 400 if self.chance(0.5) else 8  # Slow ones make a line.
        self.invite(GUESTS[: choose((0, 0, 1, 2))])
        self.repository, self.watch, self.daemon = Repository(self), Watch(self), Daemon(self)
        self.servers, self.headless = {}, {}  # By agent.
        self.transcripts, self.minds = defaultdict(list), {}  # By session of Claude's.
        self.acp_sessions, self.alerts = {}, {}  # By id, and by the event that they are about.
        self.codex, self.claude = self.server_of(FOUNDERS[1]), TerminalClaude(self)
        self.person = Person(self)

    def invite(self, guests):
        self.guests, self.members = guests, [*AGENTS, *(guest.name for guest in guests)]
        self.count(f"team of {len(self.members)}")
        self.accounts = {member.account: Account(self) for member in (*FOUNDERS, *guests)}

    def link_for(self, life):
        """It stands alone."""

    def server_of(self, profile):
        if profile.name not in self.servers:
            self.servers[profile.name] = Codex(self, profile)
        return self.servers[profile.name]

    def headless_claude(self, life, plan):
        self.headless[plan.profile.name] = HeadlessClaude(life, plan)
        return self.headless[plan.profile.name]

    def acp_agent(self, life, profile, cwd, access):
        self.headless[profile.name] = AcpAgent(life, profile, cwd, access)
        return self.headless[profile.name]

    def can_start(self, name, cwd):
        return name == "codex" or (cwd in self.repository.trees and not self.strikes("session does not start"))

    def bodies(self):
        """The agents' processes that are running."""
        return [body for body in (self.claude, *self.servers.values(), *self.headless.values()) if body.pid]

    def is_alive(self, pid):
        return any(body.pid == pid for body in self.bodies())

    def end(self, body):
        body.crash() if isinstance(body, Codex) else body.kill()

    def end_left_overs(self):
        """As a new daemon does with the sessions of the last."""
        for body in self.bodies():
            if body not in (self.claude, self.codex):
                self.end(body)
