"""Simulated weeks of work under three budget policies: `make bench-budget`. docs/budget.md gives the method."""

import argparse
import itertools
import time
from concurrent.futures import ProcessPoolExecutor
from random import Random
from statistics import fmean

from benchmarks import quota_world as world
from benchmarks.quota_policies import POLICIES
from benchmarks.quota_world import HOUR, RESUME_RESPONSES, START, STOP_RESPONSES, WEEK, WORKLOADS, Response, Tally
from bridge.core.state import AGENTS, CODEX

WEEKS_IN_A_RUN = 10  # each run starts with an empty log, so learning the burn rates is part of the result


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


def play(job: tuple[str, str, str, str, int, bool]) -> Tally:
    return Run(*job).play()


def row(names: tuple[str, ...], tallies: list[Tally]) -> str:
    weeks = [used for tally in tallies for used in tally.weeks]
    handoffs = sum(tally.cut_handoffs for tally in tallies)
    cells = (
        f"{sum(t.turns for t in tallies):,}",
        f"{sum(t.cut for t in tallies):,}" + (f" (handoffs: {handoffs})" if handoffs else ""),
        f"{fmean(weeks):.1f}%",
        f"{min(weeks):.1f}%",
        f"{100 * sum(t.overhead for t in tallies) / sum(t.spent for t in tallies):.1f}%",
        f"{sum(t.stalled_seconds for t in tallies) / HOUR / len(weeks):.1f}",
    )
    return f"| {' | '.join((*names, *cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=200, help="for each workload, half of them for each agent")
    parser.add_argument("--seed", default="1")
    # Codex's account can be asked at any time. An idle Claude Code reports nothing.
    parser.add_argument("--polled", nargs="*", choices=AGENTS, default=[CODEX], help="who gives readings while idle")
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    options = parser.parse_args()
    if options.weeks < len(AGENTS):
        parser.error(f"--weeks needs at least {len(AGENTS)}, one for each agent")
    each, began = options.weeks // len(AGENTS), time.monotonic()
    lengths = [min(WEEKS_IN_A_RUN, each - done) for done in range(0, each, WEEKS_IN_A_RUN)]
    print("| Work | Agent | Policy | Turns | Cut | Week used | Lowest week | Overhead | Hours stalled a week |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as pool:
        for names in itertools.product(options.work, AGENTS, POLICIES):
            seed, polled = f"{options.seed} {names[0]} {names[1]}", names[1] in options.polled
            jobs = [(*names, f"{seed} {run}", weeks, polled) for run, weeks in enumerate(lengths)]
            print(row((names[0], names[1].title(), names[2]), list(pool.map(play, jobs))), flush=True)
    print(f"\n{each * len(AGENTS)} weeks of each kind of work, seed {options.seed}, {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
