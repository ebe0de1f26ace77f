"""From a project to a client of its forge."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import anyio
import anyio.to_thread

from bridge.config.forges import GITHUB
from bridge.forge import gitea, github, origin
from bridge.forge.branches import Branches
from bridge.forge.client import Client, read_repository, unless
from bridge.forge.errors import refused
from bridge.forge.http import Http, route_to
from bridge.worktree import known_secrets
from protocol.forge import Repository


async def connect(project: str, environ: Mapping[str, str], expected: Repository | None = None) -> Client:
    """Given the repository that the log `expected`, it does not read `origin`, which an agent may have changed."""
    repository = expected or await anyio.to_thread.run_sync(origin.locate, project, environ)
    address = repository.forge
    token = await anyio.to_thread.run_sync(origin.token_for, address, project, environ)
    known_secrets.add(token.value, token.source if token.source.isidentifier() else "GH_TOKEN")
    host = urlsplit(address).hostname or ""
    is_cloud = address == GITHUB or host.endswith(".ghe.com")
    http = Http(f"https://api.{host}" if is_cloud else f"{address}/api/v3", token, route_to(address, environ))
    try:
        page_size = None if is_cloud else await _gitea_page_size(http, address)
        about = await read_repository(http, repository)
    except BaseException:
        with anyio.CancelScope(shield=True):
            await http.client.aclose()
        raise
    repository = Repository(address, about.full_name)  # It may have been renamed, and git is to follow no redirect.
    branches = Branches(repository.url, http, project, environ)
    client = (gitea.Gitea if page_size else github.GitHub)(repository, http, branches)
    client.default = about.default_branch
    if page_size:
        http.page_parameter, http.page_size = "limit", min(page_size, gitea.PAGE_SIZE)
    else:
        http.write_gap_seconds = github.WRITE_GAP_SECONDS
    return client


async def _gitea_page_size(http: Http, address: str) -> int | None:
    """None for GitHub Enterprise, which names itself in every reply of its API."""
    if "x-github-request-id" in (await http.send("GET", f"{http.api}/meta", follow=False)).headers:
        return None
    http.api = f"{address}/api/v1"
    if limits := await unless(http.get("/settings/api", gitea.Limits), 404):
        return limits.max_response_items
    raise refused(f"{address} is neither GitHub Enterprise nor Gitea. Check the address in `abg forge list`.")
