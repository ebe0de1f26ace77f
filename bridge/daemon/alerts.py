"""Calling the person, once per cause and route. Each step is logged, so a new daemon goes on where the last stopped."""

import logging
import math
from collections import Counter
from itertools import takewhile
from typing import Any

import anyio

from bridge.core.commands import BeginAlert, Command, FailAlert, SettleAlert
from bridge.daemon import notifiers
from bridge.runtime.engine import RECOVERY_SECONDS, Engine
from bridge.views.alerts import CAUSES, alert_of, is_cause, news_of
from protocol.errors import Refused
from protocol.events.alerts import AlertFailed, alert_key
from protocol.events.attention import AttentionCleared, AttentionRaised
from protocol.events.base import Event, Record

# The wait doubles from a second, so a command is tried for 17 minutes. A desktop that fails is seldom just late.
TRIES = {notifiers.DESKTOP: 4, notifiers.COMMAND: 11}
# After this long with no daemon, an alert is no news, and `abg report` tells the story.
STALE_SECONDS = 12 * 3600
# Bounds what a start reads of a log that is full of causes.
RECALLED_CAUSES = 200

Alert = dict[str, Any]
logger = logging.getLogger(__name__)


class Alerts:
    def __init__(self, engine: Engine, notifier: notifiers.Notifier) -> None:
        self.engine, self.notifier = engine, notifier
        self.open = 0  # The daemon stays for as long as any alert is on its way.
        self.lanes = {route: anyio.Lock() for route in TRIES}  # One call at a time, in order.
        self.inlet, self.causes = anyio.create_memory_object_stream[Record](math.inf)
        self.failures: Counter[tuple[int, str]] = Counter()
        self.unannounced: dict[str, Record] = {}  # Entries that wait behind an older one of their kind.
        self.recall()
        engine.on_commit.append(self.take)

    def recall(self) -> None:
        log, horizon = self.engine.log, self.engine.clock() - STALE_SECONDS
        newest = zip(log.select(*CAUSES, newest_first=True), range(RECALLED_CAUSES), strict=False)
        if recent := list(takewhile(lambda record: record.at > horizon, (record for record, _ in newest))):
            self.failures.update((r.event.cause, r.event.route) for r in log.select(AlertFailed, after=recent[-1].seq))
            self.take(recent[::-1])

    def take(self, records: list[Record]) -> None:
        state = self.engine.state
        for record in records:
            if is_cause(state, event := record.event):
                self.inlet.send_nowait(record)
            elif isinstance(event, AttentionRaised) and event.id in state.inbox:
                self.unannounced[event.id] = record
            elif isinstance(event, AttentionCleared):
                self.unannounced.pop(event.id, None)
                if event.how == "settled":  # Nobody came, so nobody has seen those that waited behind it.
                    self.take([self.unannounced.pop(entry) for entry in list(self.unannounced)])

    async def run(self) -> None:
        engine = self.engine
        async with anyio.create_task_group() as tasks:
            async for cause in self.causes:
                due = engine.log.find(alert_key(cause.seq))
                if due and all(engine.log.find(alert_key(cause.seq, route)) for route in due.event.routes):
                    continue
                if (alert := await self.alert_for(cause)) is None:
                    continue
                routes = due.event.routes if due else tuple(self.notifier.calls_for(alert))
                if due is None:
                    await self.record(BeginAlert(cause.seq, routes))
                for route in routes:
                    if not engine.log.find(alert_key(cause.seq, route)):
                        tasks.start_soon(self.see_through, cause, alert, route)

    async def alert_for(self, cause: Record) -> Alert | None:
        pair = self.engine.pair
        news = news_of(pair, self.engine.state, cause)
        if news is None:
            self.open += 1
            news = await self.notifier.news_of_end(cause)
            self.open -= 1
        return None if news is None else alert_of(pair, cause, news)

    async def see_through(self, cause: Record, alert: Alert, route: str) -> None:
        self.open += 1
        outcome = await self.deliver(cause, alert, route)
        await self.record(SettleAlert(cause.seq, route, outcome))
        self.open -= 1

    async def deliver(self, cause: Record, alert: Alert, route: str) -> str:
        for attempt in range(self.failures.pop((cause.seq, route), 0), TRIES[route]):
            async with self.lanes[route]:
                call = self.notifier.calls_for(alert).get(route)
                if call is None or (attempt and self.is_settled(cause.event)):
                    return "moot"
                if not (reason := await self.notifier.place(call)):
                    return "sent"
            logger.warning("The %s alert for event %d failed: %s", route, cause.seq, reason)
            await self.record(FailAlert(cause.seq, route, reason))
            if attempt + 1 < TRIES[route]:
                await anyio.sleep(2**attempt)
        return "abandoned"

    def is_settled(self, cause: Event) -> bool:
        """The person has dealt with it meanwhile."""
        entry, state = getattr(cause, "id", None), self.engine.state
        return entry is not None and entry not in state.inbox and entry not in state.holds

    async def record(self, command: Command) -> None:
        while True:
            try:
                await self.engine.ask(command)
                return
            except Refused:
                await anyio.sleep(RECOVERY_SECONDS)  # The log cannot be written just now.
