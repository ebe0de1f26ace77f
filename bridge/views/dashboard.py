"""All that the dashboard shows of one moment, the present or any past one."""

import time

from msgspec import Struct
from msgspec.structs import asdict, replace

from bridge.core import outages
from bridge.core.fleet.state import is_elsewhere
from bridge.core.state import State
from bridge.runtime import replay
from bridge.views import history, inbox, quota_series, status
from bridge.views.board import Board, board
from bridge.views.history import MessageView
from bridge.views.inbox import EntryView
from bridge.views.quota_series import Series
from bridge.views.search_text import excerpt
from bridge.views.status import AgentStatus, RunStatus
from bridge.views.tasks import Stories
from protocol.events import type_name
from protocol.events.budget import QuotaRead
from protocol.events.mail import MessageQueued
from store.pairs import Pair
from store.reader import Log

# A page of the conversation. Another is read when the cursor reaches the top.
PAGE_MESSAGES = 60
# Laying out more than this of one message would stall the screen.
SHOWN_CHARACTERS = 20_000
# Steps back within this many events replay from one remembered state, even where the log has no snapshots.
NEARBY_EVENTS = 2000
# With no news, the charts move on only this often.
CHART_SECONDS = 15


class Focus(Struct, frozen=True):
    """What the person asks to see. With no `through`, the present."""

    through: int | None = None
    query: str = ""
    count: int = PAGE_MESSAGES


class AgentView(AgentStatus, frozen=True):
    name: str
    detail: str


class Scene(Struct, frozen=True):
    pair: Pair
    focus: Focus
    seq: int
    last_seq: int
    last_type: str
    now: float
    running: bool
    agents: list[AgentView]
    quota: list[Series]
    messages: list[MessageView]
    board: Board
    inbox: list[EntryView]
    runs: list[RunStatus]

    @property
    def members(self) -> list[AgentView]:
        return [agent for agent in self.agents if agent.role == "member"]


class Observer:
    """Follows one pair's log. While that stands still, a look reads next to nothing."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.present = State()
        self.nearby = State()
        self.last: Scene | None = None
        self.readings: quota_series.Readings = {}
        self.reading_seq = 0
        self.stories = Stories()
        self.board = Board()

    def look(self, focus: Focus) -> Scene:
        with Log(self.pair.log) as log:
            live, last = focus.through is None, self.last
            if last and not live and last.focus == focus:
                return last
            state = self.state_now(log) if focus.through is None else self.state_at(log, focus.through)
            running, agents, waiting = as_it_is(self.pair, state) if live else as_logged(self.pair, state)
            if last and (last.seq, last.focus, last.running) == (state.seq, focus, running):
                messages = last.messages
            else:
                messages = conversation(log, state, focus)
                self.read_tasks(log, state, running)
                self.read_quota(log, state)
            now = max(time.time(), state.at) if live else state.at
            event = log.event(state.seq)
            self.last = Scene(
                pair=self.pair,
                focus=focus,
                seq=state.seq,
                last_seq=log.last_seq,
                last_type=type_name(type(event)) if event else "",
                now=now,
                running=running,
                agents=agents,
                quota=quota_series.all_series(state.ledger, self.readings, chart_time(state, now)),
                messages=messages,
                board=self.board,
                inbox=waiting,
                runs=[status.run_status(state, run) for run in state.runs.values()],
            )
            return self.last

    def state_now(self, log: Log) -> State:
        if not 0 < self.present.seq <= log.last_seq:  # The first look, or the log was replaced by a shorter one.
            self.present = replay.nearest_snapshot(log)
        return replay.catch_up(self.present, log)

    def state_at(self, log: Log, through: int) -> State:
        if not 0 <= through - self.nearby.seq <= 2 * NEARBY_EVENTS:
            self.nearby = replay.replay(log, through=max(through - NEARBY_EVENTS, 0))
        return replay.catch_up(replay.decode_snapshot(replay.encode_snapshot(self.nearby)), log, through)

    def read_tasks(self, log: Log, state: State, running: bool) -> None:
        if self.stories.seq > state.seq:
            self.stories = Stories()
        self.board = board(self.stories.views(log, state, running))

    def read_quota(self, log: Log, state: State) -> None:
        seq = next((record.seq for record in log.select(QuotaRead, through=state.seq, newest_first=True)), 0)
        if seq != self.reading_seq:
            since = {window: state.at - seconds for window, seconds in quota_series.LOOK_BACK.items()}
            self.readings, self.reading_seq = quota_series.readings(log, state, since), seq


def chart_time(state: State, now: float) -> float:
    return max(now - now % CHART_SECONDS, state.at)


def message_beside(pair: Pair, seq: int, onward: bool) -> int:
    """Where the next or the previous message is; with none, that end of the log."""
    with Log(pair.log) as log:
        if onward:
            return next((record.seq for record in log.select(MessageQueued, after=seq)), log.last_seq)
        return next((record.seq for record in log.select(MessageQueued, through=seq - 1, newest_first=True)), 1)


def moment_at(pair: Pair, at: float) -> int:
    with Log(pair.log) as log:
        return quota_series.seq_at(log, at, log.last_seq)


def conversation(log: Log, state: State, focus: Focus) -> list[MessageView]:
    messages = history.history(log, state, focus.count, history.MessageFilter(log, focus.query))
    return [replace(each, text=excerpt(each.text, focus.query, SHOWN_CHARACTERS)) for each in messages]


def as_it_is(pair: Pair, state: State) -> tuple[bool, list[AgentView], list[EntryView]]:
    seen = status.status(pair, state)
    return seen.daemon.running, [doing(state, *each) for each in seen.agents.items()], seen.inbox


def as_logged(pair: Pair, state: State) -> tuple[bool, list[AgentView], list[EntryView]]:
    """Of the past, there are no processes to ask."""
    agents = [doing(state, *each) for each in status.agents(state, state.running).items()]
    return state.running, agents, inbox.as_logged(pair, state)


def doing(state: State, name: str, seen: AgentStatus) -> AgentView:
    paused, step = seen.state == "paused", f"{seen.step} {seen.task}" if seen.step else ""
    if is_elsewhere(name):
        detail = step
    elif state.agents[name].pause:
        detail = "on quota" if paused else "quota pause"
    elif status.is_paused_by_person(state, name):
        detail = "by you" if paused else "mail paused"
    elif outage := outages.of(state, name):
        detail = "login lost" if outage.cause == "login" else "provider fails"
    else:
        detail = step
    return AgentView(**asdict(seen), name=name, detail=detail)
