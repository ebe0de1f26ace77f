"""Requests to one forge: one at a time, with ETags, within its limits, and with the token for that host alone."""

import logging
import math
import ssl
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import anyio
import httpx2
import msgspec

from bridge.config.forges import is_loopback
from bridge.forge.errors import Rejected, refused, wait
from bridge.forge.origin import Token
from protocol import __version__
from protocol.forge import ForgeError
from protocol.visible import clip, one_line

Item = TypeVar("Item")

REQUEST_SECONDS = 120  # For all of one request. Gitea merges on trial before it answers about a new pull request.
LIMIT_SECONDS = 60  # GitHub's advice for a limit that names no time.
UNSURE_SECONDS = 10  # A write that got no answer may still be under way, and a look would not see it yet.
LONGEST_WAIT_SECONDS = 3600  # No limit lasts longer, whatever a wrong clock makes of it.
LONGEST_OUTAGE_WAIT_SECONDS = 300
MOST_REDIRECTS = 5
KEPT_REPLIES = 2000  # Several times what a hundred pull requests need.
MESSAGE_CHARACTERS = 300

logging.getLogger("httpx2").setLevel(logging.WARNING)  # It would log the signed address of each job's log.


class Reply(NamedTuple):
    status: int
    headers: httpx2.Headers
    content: bytes
    next: bytes  # The query for the next page. We take no more from a link, so that it cannot lead elsewhere.


class Route(NamedTuple):
    """How the forge is reached, by us and by git alike."""

    proxy: str | None
    certificates: str | None


def route_to(address: str, environ: Mapping[str, str]) -> Route:
    def given(name: str) -> str:
        return environ.get(name.lower()) or environ.get(name, "")

    host = urlsplit(address).hostname or ""
    exempt = [name.lstrip("*.") for name in given("NO_PROXY").lower().replace(",", " ").split()]
    # Only plain HTTP would show a proxy the token, and that is for loopback.
    is_direct = is_loopback(host) or any(not name or f".{host}".endswith(f".{name}") for name in exempt)
    proxy = "" if is_direct else given("HTTPS_PROXY")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    return Route(proxy or None, environ.get("SSL_CERT_FILE") or None)


class Http:
    def __init__(self, api: str, token: Token, route: Route) -> None:
        self.api, self.token, self.route = api, token, route
        self.host = httpx2.URL(api).netloc.decode()
        self.write_gap_seconds = 0.0
        self.page_parameter, self.page_size = "per_page", 100
        try:
            verify = ssl.create_default_context(cafile=route.certificates) if route.certificates else True
            self.client = httpx2.AsyncClient(
                headers={"User-Agent": f"agentbridge/{__version__}", "Accept": "application/json"},
                verify=verify,
                proxy=route.proxy,
                timeout=REQUEST_SECONDS / 2,
                trust_env=False,
            )
        except (OSError, ValueError, ImportError):
            raise refused("SSL_CERT_FILE or HTTPS_PROXY names nothing that can be used. Mend it or unset it.") from None
        self.turn = anyio.Lock()
        self.kept: dict[str, tuple[str, Any, bytes]] = {}  # By address: the ETag, the value, and the next page.
        self.failures, self.next_write_at = 0, 0.0
        self.quiet_until, self.quiet_reason = 0.0, ""

    async def get(self, path: str, kind: type[Item]) -> Item:
        return (await self._read(httpx2.URL(self.api + path), kind))[0]

    async def pages(
        self, path: str, kind: type[Iterable[Item]], most: float = math.inf, **query: str | int
    ) -> list[Item]:
        """Gitea links only some lists, and a 304 says nothing of a new page. So a full page has a next one too."""
        query[self.page_parameter] = self.page_size
        url, number = httpx2.URL(self.api + path, params=query), 1
        found: list[Item] = []
        while True:
            value, linked = await self._read(url, kind)
            if not (page := list(value)) or page == found[-len(page) :]:  # The list may know no pages.
                return found
            found += page
            if number >= most or not (linked or len(page) == self.page_size):
                return found
            number += 1
            url = url.copy_with(query=linked) if linked else httpx2.URL(url, params={**query, "page": number})

    async def write(self, method: str, path: str, body: Mapping[str, object], kind: type[Item]) -> Item:
        reply = await self.send(method, httpx2.URL(self.api + path), body=body)
        return self._decoded(self._accepted(reply), kind)

    async def tail(self, url: str, size: int) -> bytes:
        """The end of a log, which the forge may keep on another host."""
        return self._accepted(await self.send("GET", httpx2.URL(url), tail=size)).content

    async def _read(self, url: httpx2.URL, kind: type[Item]) -> tuple[Item, bytes]:
        kept = self.kept.get(key := f"{kind} {url}")
        reply = await self.send("GET", url, headers={"If-None-Match": kept[0]} if kept else {})
        if not kept or reply.status != 304:
            kept = reply.headers.get("etag", ""), self._decoded(self._accepted(reply), kind), reply.next
        self.kept.pop(key, None)
        if kept[0]:
            self.kept[key] = kept
        if len(self.kept) > KEPT_REPLIES:
            del self.kept[next(iter(self.kept))]
        return kept[1], kept[2]

    async def send(
        self,
        method: str,
        url: httpx2.URL | str,
        *,
        headers: Mapping[str, str] | None = None,
        body: Mapping[str, object] | None = None,
        tail: int = 0,
        follow: bool = True,
    ) -> Reply:
        """Any reply but one that tells us to wait. `url` must be the forge's own."""
        url, is_write = httpx2.URL(url), method != "GET"
        async with self.turn:
            if 0 < (left := self.quiet_until - time.time()) <= LONGEST_WAIT_SECONDS:
                raise wait(self.quiet_reason, left)
            if is_write:
                await anyio.sleep_until(self.next_write_at)
            try:
                with anyio.fail_after(REQUEST_SECONDS):
                    own = {"Authorization": f"Bearer {self.token.value}", **(headers or {})}
                    reply = await self._exchange(method, url, own, body, tail, follow)
            except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ssl.SSLError) as error:
                raise self._unreached(error, is_write) from None
            finally:
                if is_write:
                    self.next_write_at = anyio.current_time() + self.write_gap_seconds
            self._heed(reply, is_write)
            return reply

    async def _exchange(
        self, method: str, first: httpx2.URL, own: Mapping[str, str], body: object, tail: int, follow: bool
    ) -> Reply:
        url = first
        for _ in range(MOST_REDIRECTS):
            is_own = (url.scheme, url.netloc) == (first.scheme, first.netloc)
            if not is_own and not (tail and url.scheme in ("https", first.scheme)):
                break
            async with self.client.stream(method, url, headers=own if is_own else {}, json=body) as response:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    del content[: -tail or 0]
            # After any other redirect a write would become a read, and seem to have been done.
            if not (follow and response.has_redirect_location and (method == "GET" or response.status_code >= 307)):
                linked = httpx2.URL(response.links.get("next", {}).get("url", "")).query
                return Reply(response.status_code, response.headers, bytes(content), linked)
            url = url.join(response.headers["location"])
        raise refused(
            f"{self.host} sends us on to {url.scheme}://{url.netloc.decode()}, and no token follows that. "
            "If the forge has moved, set `origin` to its new address and name that with `abg forge add`."
        )

    def _heed(self, reply: Reply, is_write: bool) -> None:
        status, headers = reply.status, reply.headers
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        told = _seconds(headers.get("retry-after", ""))
        if status == 429 or (status == 403 and (is_spent or told or b"rate limit" in reply.content.lower())):
            if is_spent and not told:
                told = _seconds(headers.get("x-ratelimit-reset", ""), since=time.time())
            raise self._quiet(f"{self.host} limits our requests.", told or LIMIT_SECONDS * self._failed())
        if status >= 500 or status == 408:
            raise self._outage(f"it answers {status}", told or (UNSURE_SECONDS if is_write else 0))
        self.failures = 0

    def _unreached(self, error: Exception, is_write: bool) -> ForgeError:
        cause = self.said(str(error)) or "it does not answer"
        if "certificate" in cause.lower():
            return refused(
                f"The certificate of {self.host} is not trusted ({cause}). Name its issuer in SSL_CERT_FILE."
            )
        return self._outage(cause, UNSURE_SECONDS if is_write and not isinstance(error, httpx2.ConnectError) else 0)

    def _outage(self, cause: str, quiet_seconds: float = 0) -> ForgeError:
        text, seconds = f"{self.host} cannot be reached: {cause}.", min(self._failed(), LONGEST_OUTAGE_WAIT_SECONDS)
        return self._quiet(text, max(quiet_seconds, seconds)) if quiet_seconds else wait(text, seconds)

    def _failed(self) -> int:
        """1, and twice as much for each failure in a row."""
        self.failures += 1
        return 1 << min(self.failures - 1, 12)

    def _quiet(self, reason: str, seconds: float) -> ForgeError:
        """Until then nothing is sent, whoever asks: to carry on can bring a ban."""
        seconds = min(seconds, LONGEST_WAIT_SECONDS)
        self.quiet_until, self.quiet_reason = time.time() + seconds, reason
        return wait(reason, seconds)

    def _accepted(self, reply: Reply) -> Reply:
        if reply.status < 300:
            return reply
        if reply.status == 401:
            raise refused(f"{self.host} does not accept {self.token!r}. Make a new one, and run the command again.")
        try:
            error = msgspec.json.decode(reply.content, type=_Error)
            details = (each.get("message") if isinstance(each, dict) else each for each in error.errors or ())
            cause = self.said(": ".join(map(str, filter(None, [error.message, *details]))))
        except msgspec.DecodeError:
            cause = ""
        remedy = f" Give {self.token!r} that right." if reply.status == 403 else ""
        raise Rejected(reply.status, f"{self.host} answers {reply.status}{cause and f' ({cause})'}.{remedy}")

    def _decoded(self, reply: Reply, kind: type[Item]) -> Item:
        try:
            return msgspec.json.decode(reply.content, type=kind)
        except msgspec.ValidationError as error:
            raise refused(
                f"{self.host} answers as neither GitHub nor Gitea does ({error}). Check its address."
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError):  # Such as a proxy's page of apology.
            raise self._outage("its answer is not JSON") from None

    def masked(self, text: str) -> str:
        return text.replace(self.token.value, "[secret token]")

    def said(self, text: str) -> str:
        return clip(one_line(self.masked(text)), MESSAGE_CHARACTERS).rstrip(".")


class _Error(msgspec.Struct):
    message: str = ""
    errors: list[Any] | None = None


def _seconds(header: str, since: float = 0) -> float:
    return max(1, int(header) - since) if header.isascii() and header.isdigit() else 0
