"""Simulated weeks of a backlog, and of each agent alone: `make bench-budget`. See docs/budget-figures.md."""

import argparse
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from random import Random
from statistics import fmean

from benchmarks import quota_world as world
from benchmarks.quota_backlog import Backlog
from benchmarks.quota_policies import POLICIES
from benchmarks.quota_world import HOUR, RESUME_RESPONSES, START, STOP_RESPONSES, WEEK, WORKLOADS, Response, Tally
from benchmarks.speed.table import HEADER
from bridge.core.pair import AGENTS, CLAUDE

WEEKS_IN_A_RUN = 10  # each run starts with an empty log, so learning the burn rates is part of the result
WORK_PCT, OVERHEAD_PCT = 95, 1.5  # the targets

Results = dict[tuple[str, ...], list[Tally]]  # by the names that begin a row


class Run:
    """One agent through some weeks. A seed gives every policy the same hours and the same turns."""

    def __init__(self, workload: str, agent: str, policy: str, seed: str, weeks: int, polled: bool) -> None:
        hours, pace = WORKLOADS[workload]
        calendar, self.random = Random(f"{seed} hours"), Random(f"{seed} overhead")
        shift = START - calendar.uniform(0, WEEK)  # A quota's week begins on any day.
        self.now, self.end, self.weeks = float(START), START + weeks * WEEK, weeks
        self.spans = [
            (shift + week * WEEK + begin, shift + week * WEEK + end)
            for week in range(weeks + 1)
            for begin, end in hours(calendar)
        ]
        self.turns = world.turns(Random(f"{seed} turns"), pace)
        self.provider = world.Provider(Random(f"{seed} lag"), START)
        self.policy = POLICIES[policy](agent, self.provider, polled)
        self.in_hand: list[Response] = []
        self.cost = world.RESPONSE_COST * pace
        self.asked = False
        self.tally = Tally()

    def play(self) -> Tally:
        while self.now < self.end:
            while self.spans and self.spans[0][1] <= self.now:
                del self.spans[0]
            begin, end = self.spans[0] if self.spans else (self.end, self.end)
            wanted = begin <= self.now
            if wanted and not (self.asked or self.in_hand):
                self.policy.ask(self.now)
                self.asked = True
            kinds = self.policy.begin(self.now)
            if not kinds:
                until = min(self.policy.rest(self.now), end if wanted else begin, self.end)
                if not (kinds := self.policy.begin(self.now)):
                    self.tally.stalled_seconds += (until - self.now) * wanted
                    self.now = until
                    continue
            self.take_turn(kinds)
        self.tally.weeks = [min(self.provider.weeks.get(week, 0), 100) for week in range(self.weeks)]
        return self.tally

    def take_turn(self, kinds: list[str]) -> None:
        if "message" in kinds:
            turn = next(self.turns)
            self.in_hand, self.asked, self.cost = self.in_hand + turn, False, fmean(r.cost for r in turn)
            self.tally.turns += 1
        stopping = not {"message", "resume"} & set(kinds)
        extra = self.overhead(STOP_RESPONSES if stopping else RESUME_RESPONSES * ("resume" in kinds))
        while steps := extra or ([] if stopping else self.in_hand):
            if refused_until := self.provider.refuses_until(self.now):
                self.tally.cut += 1
                self.tally.cut_handoffs += kinds == ["handoff"]
                self.policy.read(self.provider.report(self.now, lagging=False), self.now)
                self.policy.finish(refused_until, self.now)
                self.now += 1
                return
            self.tally.overhead += steps[0].cost * (steps is extra)
            if self.respond(steps.pop(0)):
                stopping, extra = True, self.overhead(STOP_RESPONSES)
        self.policy.finish(None, self.now)

    def overhead(self, count: int) -> list[Response]:
        return world.responses(self.random, count, self.cost)

    def respond(self, response: Response) -> bool:
        """The figures are those of the request's start, and arrive at its end."""
        figures = self.provider.report(self.now)
        self.provider.charge(response.cost, self.now)
        self.tally.spent += response.cost
        self.now += response.seconds
        return self.policy.read(figures, self.now)


def play_alone(job: tuple[str, str, str, str, int, bool]) -> Tally:
    return Run(*job).play()


def play_backlog(job: tuple[int, str, int, int]) -> dict[str, Tally]:
    return Backlog(*job).play()


def overhead(tallies: list[Tally]) -> float:
    """In percent of the quota that was used."""
    return 100 * sum(t.overhead for t in tallies) / sum(t.spent for t in tallies)


def does_work(tallies: list[Tally]) -> float:
    """The percent of a week that was used, less the overhead."""
    return fmean(used for tally in tallies for used in tally.weeks) - overhead(tallies)


def row(names: tuple[str, ...], tallies: list[Tally], *more: str) -> str:
    weeks = [used for tally in tallies for used in tally.weeks]
    handoffs = sum(tally.cut_handoffs for tally in tallies)
    cells = (
        f"{sum(t.turns for t in tallies):,}",
        f"{sum(t.cut for t in tallies):,}" + (f" (handoffs: {handoffs})" if handoffs else ""),
        f"{fmean(weeks):.1f}%",
        f"{min(weeks):.1f}%",
        f"{overhead(tallies):.1f}%",
    )
    return f"| {' | '.join((*names, *cells, *more))} |"


def run_lengths(weeks: int) -> list[int]:
    return [min(WEEKS_IN_A_RUN, weeks - done) for done in range(0, weeks, WEEKS_IN_A_RUN)]


def backlog(options: argparse.Namespace, pool: Executor, results: Results) -> None:
    print("| Jobs | Account | Turns | Cut | Week used | Lowest week | Overhead |")
    print("|--:|---|--:|--:|--:|--:|--:|")
    for job_count in options.jobs:
        lengths = enumerate(run_lengths(options.backlog_weeks))
        runs = [(job_count, f"{options.seed} {job_count} {run}", weeks, options.open_tasks) for run, weeks in lengths]
        tallies = list(pool.map(play_backlog, runs))
        for agent in AGENTS:
            names = (str(job_count), agent.title())
            results[names] = [tally[agent] for tally in tallies]
            print(row(names, results[names]), flush=True)
    print(f"\n{options.backlog_weeks} weeks of one backlog for each number of jobs.\n")


def alone(options: argparse.Namespace, pool: Executor, results: Results) -> None:
    each = options.weeks // len(AGENTS)
    print("| Work | Agent | Policy | Turns | Cut | Week used | Lowest week | Overhead | Hours stalled a week |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    for names in itertools.product(options.work, AGENTS, POLICIES):
        seed, polled = f"{options.seed} {names[0]} {names[1]}", names[1] in options.polled
        runs = [(*names, f"{seed} {run}", weeks, polled) for run, weeks in enumerate(run_lengths(each))]
        tallies = results[names] = list(pool.map(play_alone, runs))
        stalled = f"{sum(tally.stalled_seconds for tally in tallies) / HOUR / each:.1f}"
        print(row((names[0], names[1].title(), names[2]), tallies, stalled), flush=True)
    print(f"\n{each * len(AGENTS)} weeks of each kind of work.\n")


def targets(results: Results) -> Iterator[str]:
    """Those whose rows, and whose baseline's, were run."""
    ours, fixed = (results.get(("heavy", CLAUDE, policy)) for policy in ("AgentBridge", "fixed 90/30"))
    if ours and fixed:
        (share, cut), (base, base_cut) = ((does_work(each), sum(t.cut for t in each)) for each in (ours, fixed))
        cells = f"{share:.1f}%, {cut} cut | fixed 90/30: {base:.1f}%, {base_cut} cut | ≥ {WORK_PCT}%"
        met = share >= WORK_PCT and cut <= base_cut
        yield f"| Claude in a heavy week: quota that does work | {cells} | {'yes' if met else 'no'} |"
    for agent in map(str.title, AGENTS):
        if (four := results.get(("4", agent))) and (one := results.get(("1", agent))):
            cells = f"{overhead(four):.1f}% | at 1 job: {overhead(one):.1f}% | < {OVERHEAD_PCT}%"
            yield f"| {agent}'s overhead at 4 jobs | {cells} | {'yes' if overhead(four) < OVERHEAD_PCT else 'no'} |"


PARTS = {"backlog": backlog, "alone": alone}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", default="77")
    parser.add_argument("--processes", type=int, help="one for each core by default")
    group = parser.add_argument_group("both accounts on one backlog")
    group.add_argument("--backlog-weeks", type=int, default=10)
    group.add_argument("--jobs", nargs="+", type=int, default=[1, 2, 4])
    group.add_argument("--open-tasks", type=int, default=150, help="the most that are open at a time")
    group = parser.add_argument_group("each agent alone")
    group.add_argument("--weeks", type=int, default=100, help="for each workload, half of them for each agent")
    group.add_argument("--polled", nargs="*", choices=AGENTS, default=AGENTS, help="who gives readings while idle")
    group.add_argument("--work", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()
    if options.weeks < len(AGENTS) or min(options.backlog_weeks, options.open_tasks, *options.jobs) < 1:
        parser.error(f"--weeks needs at least {len(AGENTS)}, one for each agent, and every other count at least 1")
    began = time.monotonic()
    results: Results = {}
    with ProcessPoolExecutor(options.processes) as pool:
        for part in options.parts:
            PARTS[part](options, pool, results)
    if rows := list(targets(results)):
        print(HEADER, *rows, "", sep="\n")
    print(f"Seed {options.seed}, {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
