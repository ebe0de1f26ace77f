"""A broker that keeps none of its promises but one: it says truly who sent a frame."""

from collections import deque

import anyio

from bridge.fleet.link import HOME, Unavailable
from protocol.errors import Refused

# It misses a worker's beat after about this long.
BEAT_SECONDS = 6


class Broker:
    def __init__(self, world):
        self.world = world
        self.links = {}  # By machine: that of the daemon which runs now.
        self.back_at = {}  # By machine, and under "" for the broker itself.
        self.store = deque(maxlen=60)

    def reaches(self, name):
        return self.world.now >= max(self.back_at.get("", 0), self.back_at.get(name, 0))

    def serves(self, name):
        link = self.links.get(name)
        return link if link and link.life.alive and self.reaches(name) else None

    def cut(self, name, seconds):
        self.back_at[name] = max(self.back_at.get(name, 0), self.world.now + seconds)
        self.changed()
        self.world.after(seconds, self.changed)

    def wipe(self):
        self.store.clear()
        self.cut("", self.world.between(1, 60))

    def changed(self, again=""):
        """What was sent to or from the machine `again` may have been lost."""
        for seconds in (0.05, BEAT_SECONDS):
            self.world.after(seconds, self.tell_presences, seconds == BEAT_SECONDS, again if seconds < 1 else "")

    def tell_presences(self, has_missed_beats, again):
        for name, link in self.links.items():
            for peer in list(self.world.workers) if name == HOME else [HOME]:
                presence = "unknown" if not self.reaches(name) else "present" if self.serves(peer) else "missing"
                is_news = link.told.get(peer) != presence or (peer == again and presence == "present")
                if is_news and (has_missed_beats or presence != "missing"):
                    link.tell(peer, presence)

    def carry(self, sender, peer, frame):
        world = self.world
        self.store.append((sender, peer, frame))
        if not world.strikes("frame lost"):
            late = world.between(1, 200) if world.strikes("frame late") else 0
            world.after(world.between(0.002, 0.1) + late, self.hand_over, sender, peer, frame)
        if world.strikes("frame repeated"):
            world.after(world.between(0.01, 100), self.hand_over, sender, peer, frame)

    def replay(self):
        """All that it still holds, in any order."""
        for stored in list(self.store):
            self.world.after(self.world.between(0.01, 20), self.hand_over, *stored)

    def hand_over(self, sender, peer, frame):
        if link := self.serves(peer):
            link.life.spawn(link.listener.receive(sender, frame))


class Link:
    """Stands in for `bridge.fleet.link.Link`."""

    def __init__(self, life, machine):
        self.life, self.machine, self.world = life, machine, machine.world
        self.broker, self.name, self.allowed = machine.world.broker, machine.title, machine.allowed
        self.told, self.missing_since, self.listener = {}, {}, None

    async def run(self, listener):
        if self.life.alive:
            self.listener, self.broker.links[self.name] = listener, self
            self.broker.changed(again=self.name)
        try:
            await anyio.sleep_forever()
        finally:
            self.broker.changed()

    def tell(self, peer, presence):
        self.told[peer], self.missing_since[peer] = presence, self.world.now if presence == "missing" else None
        if self.life.alive:
            self.life.loop.call_soon(self.listener.presence, peer, presence)

    async def send(self, peer, frame):
        await anyio.lowlevel.checkpoint()
        if not (self.life.may_crash("crash before a frame") and self.broker.reaches(self.name)):
            raise Unavailable
        self.broker.carry(self.name, peer, frame)
        self.life.may_crash("crash after a frame")

    async def fetch(self, peer, commit):
        ours = self.machine.repository
        await anyio.sleep(self.world.between(0.01, 5))
        if commit in self.machine.received:
            return
        theirs = self.broker.serves(peer)
        if not (theirs and self.broker.serves(self.name) is self) or self.world.strikes("transfer cut"):
            raise Unavailable
        if not theirs.listener.shares(self.name, commit):
            raise Unavailable
        if self.world.strikes("bundle refused"):
            raise Refused("bad_bundle", "The bundle is damaged.")
        source = theirs.machine.repository
        for each in source.lineage(commit):
            ours.snapshots[each], ours.parents[each] = source.snapshots[each], source.parents.get(each)
            if each in source.commits:
                ours.commits[each] = source.commits[each]
        self.machine.received.add(commit)

    def reserve(self, places):
        return min(places, self.allowed.jobs)
