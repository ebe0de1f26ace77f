"""`abg worker join`: hear which projects home has work for, and keep an ordinary daemon alive for each."""

import contextlib
import functools
import math
import os
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator

import anyio
from anyio.to_thread import run_sync

from bridge.admin import lifecycle, maintenance
from bridge.agents import obstacles
from bridge.core.fleet.rights import Allowed
from bridge.core.pair import FOUNDERS
from bridge.core.state import title
from bridge.fleet import broker, mirrors, places, records
from bridge.fleet.channel import RETRY_SECONDS
from bridge.fleet.link import HOME, Unavailable
from bridge.fleet.records import Invitation, Membership, Project, worker_file
from bridge.sandbox import confine
from bridge.system import client, environment, processes
from bridge.system.wakefulness import SleepInhibitor
from protocol import __version__, control
from protocol.errors import Refused
from protocol.visible import one_line
from store.files import lock_holder, make_private_dir, remove, take_lock
from store.pairs import DEFAULT_NAME, Pair, all_pairs, load_pair, pair_at

# Each costs a daemon, so a hub cannot ask for any number.
MOST_PROJECTS = 32
# Between tries to serve a project that its owner must help with first.
PATIENCE_SECONDS = 10


def claim_machine(base: str) -> None:
    """Until this process ends. The daemons speak to the hub only while it is held."""
    os.makedirs(base, 0o700, exist_ok=True)
    make_private_dir(os.path.dirname(lock := worker_file(base, "join.lock")))
    if take_lock(lock) is None:
        raise Refused("worker_running", f"This machine is a worker already (pid {lock_holder(lock)}): stop that first.")


def enrol(base: str, invitation: Invitation | None, allowed: Allowed) -> Membership:
    kept = records.load(worker_file(base), Membership)
    if invitation and invitation.version != __version__:
        raise Refused(
            "other_version",
            f"The token is from abg {invitation.version}, and this is {__version__}: install the same on both. "
            "If you have, `abg hub invite` prints the token anew.",
        )
    if not (given := invitation or kept):
        raise Refused("no_token", "This machine has no token yet. Give one on standard input: `abg worker join -`.")
    check_machine(base, allowed)
    is_same = kept and (kept.login.user, kept.login.password) == (given.login.user, given.login.password)
    membership = Membership(kept.id if kept and is_same else records.new_id(), given.name, given.login, allowed)
    if membership != kept:  # Those of a join that was killed would keep the old rights.
        stop_daemons(base)
    if not is_same:
        remove(worker_file(base, places.FILE))
    records.save(worker_file(base), membership)
    return membership


def check_machine(base: str, allowed: Allowed) -> None:
    """A task that could not start here would wait all night."""
    with tempfile.TemporaryDirectory(prefix="abg-") as dir:
        if faults := list(_faults(pair_at(os.path.realpath(dir), DEFAULT_NAME, base), allowed)):
            raise Refused(faults[0].code, "\n".join(map(str, faults)))


def _faults(pair: Pair, allowed: Allowed) -> Iterator[Refused]:
    access = allowed.access
    if access.permissions != "all" and (fault := confine.probe(environment.for_commands(pair))):
        yield Refused(obstacles.NO_SANDBOX, fault.replace("pass --unsandboxed", "join with `--permissions all`"))
        return
    for profile in FOUNDERS:
        if obstacle := (
            obstacles.in_sight(pair, profile, access, os.environ)
            or obstacles.with_its_login(pair, profile.kind, access, os.environ)
            or obstacles.by_policy(pair, profile.kind, os.environ)
            or obstacles.in_its_sandbox(pair, profile.kind, access, os.environ)
        ):
            yield Refused(obstacle.code, f"{title(profile.name)} cannot start. {obstacle}.")


def stop_daemons(base: str) -> None:
    """Not as `abg kill` does, which would keep their tasks from going on at the next join."""
    ending = {}
    for pair in all_pairs(base):
        if os.path.exists(records.post_file(pair)) and (pid := client.daemon_pid(pair)):
            ending[pid] = processes.birth_of(pid)
            with contextlib.suppress(OSError, Refused), client.Connection(pair, client.PROBE_SECONDS) as connection:
                connection.call(control.Stop("signal", keep_server=False))
    if not processes.await_end(ending, maintenance.STOP_SECONDS):
        processes.end(ending)


class Worker:
    def __init__(self, base: str, membership: Membership, say: Callable[[str], None]) -> None:
        self.base, self.membership, self.say = base, membership, say
        self.homes: dict[str, broker.Beat] = {}
        self.pairs: dict[Project, Pair] = {}
        self.started: set[Pair] = set()
        self.failures: dict[str, tuple[str, float]] = {}
        self.news = anyio.Event()
        self.inhibitor = SleepInhibitor({"PATH": os.environ.get("PATH", os.defpath)})

    async def run(self) -> None:
        """Until a signal. Raises Refused when it can be a worker no longer."""
        refusal = None
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with anyio.create_task_group() as tasks:

                async def await_signal() -> None:
                    await anext(signals)
                    tasks.cancel_scope.cancel()

                tasks.start_soon(await_signal)
                tasks.start_soon(self.tend)
                try:
                    await self.stay_connected()
                except Refused as error:
                    refusal = error
                tasks.cancel_scope.cancel()
            await run_sync(stop_daemons, self.base)
        if refusal:
            raise refusal

    async def stay_connected(self) -> None:
        name, login = self.membership.name, self.membership.login
        last, has_joined = "", False
        while True:
            try:
                async with broker.connected(login) as account:
                    await account.prepare()
                    await self.report(account)
                    self.say(f"{'Back at' if has_joined else 'Joined'} {login.url} as {name}.")
                    last, has_joined = "", True
                    while True:
                        await self.listen(account)
                        await anyio.sleep(broker.BEAT_SECONDS)
                        await self.report(account)
            except Unavailable as error:
                # Twice, since a server that is taking in new settings may refuse anybody once.
                if isinstance(error, broker.LoginRefused) and last == str(error):
                    raise Refused(
                        "revoked",
                        f"The hub has revoked {name}, which now stops. To join again, get a new token from "
                        f"`abg hub invite {name}`. Its repositories are in {mirrors.root(self.membership)}.",
                    ) from None
                if isinstance(error, broker.Untrusted) and not has_joined:
                    raise Refused(
                        "other_hub", f"{login.url} is not the hub of this token: {error}. Get a new token."
                    ) from None
                if not last and not isinstance(error, broker.LoginRefused):
                    self.say(f"Cannot reach the hub at {login.url}: {one_line(str(error))}. Trying until it is back.")
                last, self.homes = str(error), {}
            await anyio.sleep(RETRY_SECONDS)

    async def report(self, account: broker.Account) -> None:
        """Two machines under one name would both take each task that is granted to it."""
        membership = self.membership
        if (other := await account.last_beat(broker.MACHINE, broker.MachineBeat)) and other.id != membership.id:
            raise Refused(
                "name_taken",
                f"{one_line(other.host)} has joined as {membership.name} already. Each machine needs a token of its "
                "own: run `abg hub invite` with another name.",
            )
        held, host = sum(places.held(self.base).values()), one_line(socket.gethostname())
        troubles = {id: text for id, (text, _) in self.failures.items() if id in self.homes}
        beat = broker.MachineBeat(membership.id, host, membership.allowed.jobs, held, troubles)
        await account.beat(broker.MACHINE, beat)

    async def listen(self, account: broker.Account) -> None:
        beats = [await account.last_beat(whose, broker.Beat) for whose in (await account.beating(HOME))[:MOST_PROJECTS]]
        homes = {beat.project.id: beat for beat in beats if beat and beat.project}
        if homes != self.homes:
            self.homes = homes
            self.news.set()

    async def tend(self) -> None:
        """Apart from the connection, since a task that has begun goes on without the hub."""
        while True:
            self.news, homes = anyio.Event(), self.homes
            for id, beat in homes.items():
                await self.attempt(id, beat.project.name if beat.project else id, functools.partial(self.serve, beat))
            for dir in places.held(self.base):
                await self.attempt(dir, dir, functools.partial(self.carry_on, dir))
            self.inhibitor.keep_awake(bool(homes))
            with anyio.move_on_after(broker.BEAT_SECONDS):
                await self.news.wait()

    async def attempt(self, key: str, name: str, step: Callable[[], None]) -> None:
        said, at = self.failures.get(key, ("", -math.inf))
        if anyio.current_time() - at > PATIENCE_SECONDS:
            try:
                await run_sync(step)
                self.failures.pop(key, None)
            except (Refused, OSError) as error:
                self.failures[key] = (text := one_line(f"It cannot work on {name}. {error}")), anyio.current_time()
                if text != said:
                    self.say(text)

    def serve(self, beat: broker.Beat) -> None:
        assert beat.project
        if beat.version != __version__:
            raise Refused("other_version", f"Home has abg {beat.version}, and this is {__version__}: install the same.")
        if not (pair := self.pairs.get(beat.project)) or not pair.exists or pair.project_gone:
            pair = self.pairs[beat.project] = mirrors.prepare(self.base, self.membership, beat.project)
            self.say(f"Working for {one_line(beat.project.name)} in {pair.cwd}.")
        self.keep_alive(pair)

    def carry_on(self, dir: str) -> None:
        if (pair := load_pair(dir)) and not pair.project_gone:
            self.keep_alive(pair)
        else:
            places.reserve(self.base, dir, 0, 0)

    def keep_alive(self, pair: Pair) -> None:
        if pair.killed and pair in self.started:
            raise Refused("stopped", f"It was stopped with `abg kill`: run `abg start` in {pair.cwd}.")
        if pair not in self.started or client.daemon_pid(pair) is None:
            lifecycle.start(pair)
            self.started.add(pair)
