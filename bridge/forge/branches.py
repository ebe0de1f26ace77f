"""Pushing and fetching, always over HTTPS and in a scratch repository that shares only the project's objects.

So no setting of the project's or the person's can lead the token elsewhere: no `pushurl` or `insteadOf`, proxy,
credential helper, hook or submodule. It is in git's environment alone, and git follows no redirect.
"""

import base64
import contextlib
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from subprocess import DEVNULL

import anyio
import anyio.to_thread

from bridge.forge import programs
from bridge.forge.errors import refused, wait
from bridge.forge.http import Http
from bridge.worktree import disk
from bridge.worktree.errors import TreeError
from bridge.worktree.git import NO_CONFIG, make_repository
from bridge.worktree.repository import Repository
from protocol.forge import ForgeError, Trouble
from protocol.visible import clip, one_line
from store.pairs import base_dir

TRANSFER_SECONDS = 1800
RETRY_SECONDS = 15
MESSAGE_CHARACTERS = 1200  # A forge's own rules explain themselves at length.
_SETTINGS = {
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
    "core.hooksPath": os.devnull,
    "core.fsync": "loose-object",
    "lfs.locksverify": "false",
    # Here the project's objects would look unused.
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_DENIED = re.compile(r"could not read Username|Authentication failed|returned error: (30\d|40[134])|certificate")
_OUTAGE = re.compile(
    r"unable to access|RPC failed|hung up|early EOF|unexpected disconnect|Internal Server Error|\.lock'|dial tcp"
    r"|No space left|returned error: (5\d\d|429)|Server error",
    re.I,
)


def basic_login(token: str) -> str:
    """GitHub's git takes no bearer token."""
    return f"Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"


class Branches:
    def __init__(self, url: str, http: Http, project: str, environ: Mapping[str, str]) -> None:
        self.url, self.http, self.project = f"{url}.git", http, project
        self.path = programs.path_outside(project, environ)
        self.private = os.path.join(base_dir(environ), "transfers")  # Unlike /tmp, out of every sandbox's sight.

    async def fetch(self, ref: str) -> str | None:
        async with self._scratch() as scratch:
            return await self._bring(scratch, ref)

    async def push(self, branch: str, commit: str, lease: str | None) -> None:
        ref = f"refs/heads/{branch}"
        async with self._scratch() as scratch:
            if not await self._is_due(scratch, ref, commit, lease):
                return
            if lease and not await self._holds(scratch, commit, lease):
                raise refused(f"Pushing {commit[:10]} would drop commits from {branch}. Merge that branch into it.")
            if os.path.isdir(os.path.join(scratch, "lfs")) and shutil.which("git-lfs", path=self.path):
                await self._git(scratch, "lfs", "push", "origin", commit, header_for="/info/lfs/objects/batch")
            try:
                await self._git(scratch, "push", f"--force-with-lease={ref}:{lease or ''}", "origin", f"{commit}:{ref}")
            except ForgeError:
                # Somebody was quicker, perhaps the git of a daemon that was killed. Or only the answer was lost.
                if await self._is_due(scratch, ref, commit, lease):
                    raise

    async def _is_due(self, scratch: str, ref: str, commit: str, lease: str | None) -> bool:
        tip = await self._bring(scratch, ref)
        if tip and await self._holds(scratch, tip, commit):
            return False
        if tip != lease:
            change = "deleted" if tip is None else "changed" if lease else "made"
            raise ForgeError(Trouble("moved", f"Somebody has {change} {ref.removeprefix('refs/heads/')} on the forge."))
        return True

    async def _bring(self, scratch: str, ref: str) -> str | None:
        listed = await self._git(scratch, "ls-remote", "origin", ref)
        if not any(line.endswith(f"\t{ref}") for line in listed.splitlines()):
            return None
        await self._git(scratch, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "origin", ref)
        return await self._git(scratch, "rev-parse", "FETCH_HEAD")

    async def _holds(self, scratch: str, tip: str, commit: str) -> bool:
        return not await self._git(scratch, "rev-list", "--max-count=1", commit, f"^{tip}", "--")

    @contextlib.asynccontextmanager
    async def _scratch(self) -> AsyncIterator[str]:
        try:
            with disk.temporary(self.private) as scratch:
                await anyio.to_thread.run_sync(self._furnish, scratch)
                yield scratch
        except TreeError as error:
            raise refused(str(error)) from None
        except OSError as error:
            raise wait(f"git cannot be run: {error}.", RETRY_SECONDS) from None

    def _furnish(self, scratch: str) -> None:
        """With the project's refs, so that only what is new is sent."""
        project = Repository(self.project, self.private)
        os.symlink(os.path.join(project.common_dir, "objects"), os.path.join(scratch, "objects"))
        make_repository(scratch, project.algorithm)
        refs = project.git.line("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes")
        for name, text in (("packed-refs", refs), ("shallow", disk.read(os.path.join(project.common_dir, "shallow")))):
            if text:
                disk.write(os.path.join(scratch, name), f"{text}\n")
        if os.path.isdir(os.path.join(project.lfs_storage, "objects")):
            os.symlink(project.lfs_storage, os.path.join(scratch, "lfs"))

    async def _git(self, scratch: str, *arguments: str, header_for: str = "") -> str:
        route = self.http.route
        settings = _SETTINGS | {
            "remote.origin.url": self.url,
            f"http.{self.url}{header_for}.extraHeader": f"Authorization: {basic_login(self.http.token.value)}",
            "http.proxy": route.proxy or "",
        }
        settings |= {"http.sslCAInfo": route.certificates} if route.certificates else {}
        env = NO_CONFIG | {
            "PATH": self.path,
            "HOME": scratch,
            "LC_ALL": "C",
            "GIT_DIR": scratch,
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": self.url.partition(":")[0],
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for index, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        with anyio.move_on_after(TRANSFER_SECONDS):
            done = await anyio.run_process(["git", *arguments], stdin=DEVNULL, cwd=scratch, env=env, check=False)
            if done.returncode == 0:
                return done.stdout.decode(errors="replace").strip()
            raise self._failure(arguments[0], done.stderr.decode(errors="replace"), done.returncode)
        raise wait(f"git {arguments[0]} took too long with {self.http.host}.", RETRY_SECONDS)

    def _failure(self, verb: str, said: str, status: int) -> ForgeError:
        text = f"git {verb} failed with {self.http.host}: {clip(one_line(self.http.masked(said)), MESSAGE_CHARACTERS)}"
        if _DENIED.search(said):
            return refused(f"{text} Check that `origin` is the repository's address, and {self.http.token!r} may push.")
        if status < 0 or _OUTAGE.search(said):
            return wait(text, RETRY_SECONDS)
        if "workflow" in said:
            return refused(f"{text} Give {self.http.token!r} the right to change workflows.")
        return refused(f"{text} Lift the forge's rule for this branch, or use another." if "rejected" in said else text)
