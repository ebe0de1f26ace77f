"""What would stop a run on the forge, found before any model is asked. Nothing here changes the repository."""

from collections.abc import Iterable
from urllib.parse import quote

from msgspec import Struct

from bridge.forge import replies
from bridge.forge.branches import basic_login
from bridge.forge.client import Client, unless
from bridge.forge.errors import Rejected, refused
from protocol.visible import one_line


async def check(
    forge: Client,
    labels: Iterable[str] = (),
    branches: Iterable[str] = (),
    base: str | None = None,
    writes: bool = True,
) -> list[str]:
    """Raises `ForgeError`, or returns cautions for the person. `branches` are those that will be pushed."""
    url = forge.repository.url
    try:
        for label in labels:
            if not await forge.has_label(label):
                raise refused(f"{url} has no label {one_line(label)!r}. Its labels are at {url}/labels.")
            await forge.issues(label)
        if writes:
            await _check_writing(forge, base)
            for branch in branches:
                await forge.refuse_default(branch)
                if rule := await forge.protection_of(branch):
                    raise refused(f"{url} protects {branch} by {rule}. Use another branch, or lift that rule.")
        return await forge.cautions()
    except Rejected as rejection:
        raise refused(f"{rejection} It needs {forge.scopes}.") from None


class _Branch(Struct):
    commit: dict[str, object]


async def _check_writing(forge: Client, base: str | None) -> None:
    http, url, about = forge.http, forge.repository.url, await forge.about()
    if about.archived:
        raise refused(f"{url} is archived, and takes no pull requests. Unarchive it in its settings.")
    login = {"Authorization": basic_login(http.token.value), "Accept": "*/*"}
    # The repository tells the account's rights. Only git's own door tells the token's.
    if about.permissions and not about.permissions.push:
        raise refused(f"The account of {http.token!r} cannot write to {url}. Get that right, or use a fork as origin.")
    door = await http.send("GET", f"{url}.git/info/refs?service=git-receive-pack", headers=login, tail=1, follow=False)
    if door.status != 200:
        raise refused(f"{url} takes no push with {http.token!r}. It needs {forge.scopes}.")
    for path in forge.write_paths:  # An empty form makes nothing, and is found faulty only if we may post it.
        await unless(http.write("POST", forge.root + path, {}, replies.Written), 422, 404)
    base = base or about.default_branch
    if not (found := await unless(forge.get(f"/branches/{quote(base)}", _Branch), 404)):
        raise refused(f"{url} has no branch {base} to open pull requests into. Push it: `git push origin {base}`.")
    await forge.ci(str(found.commit.get("sha") or found.commit.get("id")))
