"""Frames and code between the two ends of a channel, through the real nats-server."""

import contextlib
import os
import subprocess
from pathlib import Path

import anyio
import pytest
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.core.fleet.rights import Allowed
from bridge.fleet import broker, hub, mirrors, portability, records
from bridge.fleet.bundles import RECEIVED_REFS, Bundles
from bridge.fleet.channel import FRAME_BYTES, PeerChannel
from bridge.fleet.link import HOME, Unavailable
from protocol.errors import Refused
from protocol.events.agents import Access
from store.pairs import pair_at, register
from tests.fleet.test_hub import free_address
from tests.harness.programs import require
from tests.harness.waiting import DEADLINE_S

MEMBERSHIP = records.Membership("0" * 16, "w1", records.Login("tls://hub:1", "", ""), Allowed(1, Access()))


def git(dir, *words, input=None):
    command = ["git", "-C", dir, "-c", "user.name=T", "-c", "user.email=t@example.org", *words]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout.decode().strip()


def commit(dir, files):
    for name, data in files.items():
        Path(dir, name).parent.mkdir(parents=True, exist_ok=True)
        Path(dir, name).write_bytes(data)
    git(dir, "add", ".")
    git(dir, "commit", "-qm", "Work")
    return git(dir, "rev-parse", "HEAD")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / ".gitconfig").write_text("[user]\nname = Ann\nemail = ann@example.org\n")
    git(tmp_path, "init", "-q", "project")
    commit(tmp_path / "project", {"app/a.txt": b"a"})
    return tmp_path / "project"


@pytest.fixture
def login(tmp_path, monkeypatch, system_tools):
    program = require("nats-server", "/usr/sbin/nats-server")
    monkeypatch.setenv("PATH", f"{system_tools}:{os.path.dirname(program)}")
    hub.start(base := str(tmp_path / "home"), free_address(), "")
    yield hub.invite(base, "w1", None).login
    hub.stop(base)


def pairs_of(tmp_path, dir):
    register(home := pair_at(str(dir), "main", str(tmp_path / "home")))
    return home, mirrors.prepare(str(tmp_path / "worker"), MEMBERSHIP, portability.describe(home))


class End:
    def __init__(self, pair, peer, project):
        self.dir, self.frames, self.presences, self.private = pair.cwd, [], [], set()
        self.channel = PeerChannel(peer, project, Bundles(pair, mirror=peer == HOME), self)

    async def receive(self, peer, frame):
        self.frames.append(frame)

    def presence(self, peer, presence):
        self.presences.append(presence)

    def shares(self, peer, commit):
        return commit not in self.private

    async def fetch(self, commit):
        """The bytes that it took."""
        stats = (session := self.channel.session).account.client.stats
        before = stats["in_bytes"]
        await session.fetch(commit)
        return stats["in_bytes"] - before


async def until(condition):
    with anyio.fail_after(DEADLINE_S):
        while not condition():
            await anyio.sleep(0.02)


@contextlib.asynccontextmanager
async def ends(tmp_path, dir, login):
    at_home, on_worker = pairs_of(tmp_path, dir)
    project = portability.describe(at_home)
    home, worker = End(at_home, "w1", project), End(on_worker, HOME, project.id)
    async with anyio.create_task_group() as tasks:
        for end in (home, worker):
            tasks.start_soon(end.channel.run, login)
        await until(lambda: home.presences == worker.presences == ["present"])
        yield home, worker
        tasks.cancel_scope.cancel()


async def streams_of(end):
    return [stream.config.name for stream in await end.channel.session.account.streams.streams_info()]


def test_frames_and_code_cross_both_ways_and_through_a_wiped_server(tmp_path, project, login):
    async def story():
        first = commit(project, {"app/big": os.urandom(600_000)})
        async with ends(tmp_path, project / "app", login) as (home, worker):
            frames = [b"", os.urandom(2_500_000), b"last"]
            for frame in (*frames[:2], bytes(FRAME_BYTES + 1), frames[2]):
                await home.channel.session.send(frame)
            await until(lambda: b"last" in worker.frames)
            assert worker.frames == frames

            assert await worker.fetch(first) > 600_000
            assert Path(worker.dir, "a.txt").read_text() == "a" and worker.dir.endswith("/app")
            assert await worker.fetch(second := commit(project, {"app/b.txt": b"b"})) < 10_000
            assert git(worker.dir, "for-each-ref", "--format=%(objectname)", RECEIVED_REFS) == second
            home.private.add(private := commit(project, {"private.txt": b"p"}))
            with pytest.raises(Unavailable, match="not on offer"):
                await worker.fetch(private)
            work = commit(worker.dir, {"work.txt": b"w"})
            assert await home.fetch(work) < 10_000  # Though the worker lacks home's tip.
            assert (git(project, "show", f"{work}:app/work.txt"), git(project, "rev-parse", "HEAD")) == ("w", private)
            assert await streams_of(home) == [broker.BEATS]

            await run_sync(hub.stop, base := str(tmp_path / "home"))
            await until(lambda: home.presences[-1] == "unknown")
            await run_sync(hub.start, base, "", "")
            await until(lambda: home.presences == worker.presences == ["present", "unknown", "present"])
            await home.fetch(commit(worker.dir, {"more.txt": b"m"}))
            git(project, "fsck", "--strict", "--no-dangling")

    anyio.run(story)


def test_a_shallow_clone_crosses_and_may_be_deepened(tmp_path, project, login):
    async def story():
        root = git(project, "rev-parse", "HEAD")
        tip = commit(project, {"b.txt": b"b"})
        git(tmp_path, "clone", "-q", "--depth=1", f"file://{project}", clone := tmp_path / "clone")
        async with ends(tmp_path, clone, login) as (home, worker):
            await worker.fetch(tip)
            await home.fetch(commit(worker.dir, {"work.txt": b"w"}))
            git(clone, "fetch", "-q", "--unshallow")
            await worker.fetch(root)  # Beneath what it has, so the first bundle would be empty.
            assert git(worker.dir, "ls-files") == "app/a.txt"
            await home.fetch(commit(worker.dir, {"more.txt": b"m"}))
            assert git(clone, "rev-parse", "--is-shallow-repository") == "false"

    anyio.run(story)


def test_no_size_or_chunk_of_the_peers_is_believed(tmp_path, project, login):
    async def story():
        async with ends(tmp_path, project, login) as (home, worker):
            await worker.fetch(git(project, "rev-parse", "HEAD"))
            work, outward = commit(worker.dir, {"work.txt": b"w"}), worker.channel.session.outward
            upload = outward.upload
            for size, error in ((2**50, "at most"), (10**6, "not the one"), (0, "git failed")):

                async def lie(want, size=size):
                    return replace(await upload(want), size=size)

                outward.upload = lie
                with pytest.raises((Refused, Unavailable), match=error):
                    await home.fetch(work)
            outward.upload = upload
            await home.fetch(work)
            assert await streams_of(home) == [broker.BEATS] and not os.listdir(home.channel.bundles.drafts)

    anyio.run(story)


def test_a_bundle_that_is_unsound_leaves_nothing_behind(tmp_path, project):
    home, worker = (Bundles(pair, mirror=bool(index)) for index, pair in enumerate(pairs_of(tmp_path, project)))
    there, path = worker.repository.top, str(tmp_path / "bundle")
    home.create(path, base := git(project, "rev-parse", "HEAD"), [])
    worker.take(path, base, [])
    assert worker.keep(base)
    blob = bytes.fromhex(git(there, "hash-object", "-w", "--stdin", input=b"planted"))
    tree = git(there, "hash-object", "-w", "--literally", "-t", "tree", "--stdin", input=b"100644 .git\0" + blob)
    planted = git(there, "commit-tree", "-p", base, "-m", "Plant", tree)
    middle, top = commit(there, {"b": b"b"}), commit(there, {"c": b"c"})
    before = sorted((project / ".git").rglob("*"))
    for sent, haves, named in ((planted, [base], planted), (top, [middle], top), (middle, [base], top)):
        worker.create(path, sent, haves)
        with pytest.raises(Refused):
            home.take(path, named, [top])
        assert not home.keep(named)
    assert sorted((project / ".git").rglob("*")) == before


def test_a_worker_lets_go_of_old_tasks_branches(tmp_path, project, monkeypatch):
    home, worker = (Bundles(pair, mirror=bool(index)) for index, pair in enumerate(pairs_of(tmp_path, project)))
    there, path = worker.repository.top, str(tmp_path / "bundle")
    git(there, "branch", "abg/t2-new", commit(there, {"new": b""}))
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00")
    for branch in ("abg/t1-old", "owners"):
        git(there, "branch", branch, commit(there, {"old": branch.encode()}))
    home.create(path, base := git(project, "rev-parse", "HEAD"), [])
    worker.take(path, base, [])
    assert worker.keep(base) and {"abg/t1-old", "abg/t2-new", "owners"} - {*worker.repository.branches()} == {
        "abg/t1-old"
    }


def test_home_cannot_lead_a_worker_out_of_its_repository(tmp_path, project):
    at_home, on_worker = pairs_of(tmp_path, project / "app")
    described = portability.describe(at_home)
    for change in ({"prefix": "../out/"}, {"prefix": "/etc/"}, {"prefix": ".GIT/"}, {"included": ("../../x",)}):
        with pytest.raises(Refused, match="no plain path"):
            mirrors.prepare(on_worker.base, MEMBERSHIP, replace(described, **change))
    named = mirrors.prepare(on_worker.base, MEMBERSHIP, replace(described, name="../..", prefix=""))
    assert os.path.dirname(named.cwd) == mirrors.root(MEMBERSHIP)

    home, worker, path = Bundles(at_home, mirror=False), Bundles(on_worker, mirror=True), str(tmp_path / "bundle")
    git(project, "rm", "-qr", "app")
    (project / "app").symlink_to(tmp_path)
    home.create(path, linked := commit(project, {}), [])
    worker.take(path, linked, [])
    with pytest.raises(Refused, match="no directory app/"):
        worker.keep(linked)
    assert not os.path.islink(on_worker.cwd)


def test_included_files_never_cross_and_the_worker_says_where_its_own_go(tmp_path, project):
    commit(project, {".gitignore": b".env", ".worktreeinclude": b".env", ".env": b"KEY=home"})
    with pytest.raises(Refused, match=r"never leave home: \.env") as refusal:
        pairs_of(tmp_path, project)
    Path(str(refusal.value).rpartition(" in ")[2].removesuffix("."), ".env").write_text("KEY=worker")
    assert Path(pairs_of(tmp_path, project)[1].cwd, ".env").read_text() == "KEY=worker"


def test_what_a_bundle_cannot_carry_is_named_with_the_remedy(project):
    assert portability.obstacle(str(project)) == ""
    git(project, "config", "remote.origin.promisor", "true")
    assert "without --filter" in portability.obstacle(str(project))
    commit(project, {".gitattributes": b"*.txt filter=lfs"})
    assert "no LFS file, and this project has app/a.txt" in portability.obstacle(str(project))
    git(project, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    git(project, "commit", "-qm", "Add a submodule")
    assert "no submodule, and this project has lib" in portability.obstacle(str(project))
