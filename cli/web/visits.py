"""The pages that are open: letting one in, keeping its screen current, and doing what it asks."""

import asyncio
import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from bridge.views.task_view import TaskView
from cli.terminal import output
from cli.web import acts, screens
from cli.web.access import Access, hashed
from cli.web.news import Listener
from cli.web.projects import Project, Projects, Survey
from protocol.errors import Refused
from protocol.visible import safe
from store.pairs import all_pairs

GREETING_SECONDS = 10
# Why the socket was closed. The page then stops trying.
SPENT_LINK, UNKNOWN_DEVICE = 4400, 4401

logger = logging.getLogger(__name__)


class Pairing(Struct, tag="pair"):
    """A browser that is a device already stays the same one."""

    code: str
    device: str = ""
    token: str = ""


class Hello(Struct, tag="hello"):
    """Another program may have taken the port since. So the page asks for a proof before it sends its `Token`."""

    device: str
    nonce: str


class Token(Struct, tag="token"):
    token: str


class Show(Struct, tag="show"):
    """The screen at this address from now on. Each drawing of it carries the `number`."""

    address: str
    number: int


class Ping(Struct, tag="ping"):
    pass


async def send(link: ServerConnection, kind: str, **fields: object) -> None:
    await link.send(msgspec.json.encode({"type": kind, **fields}), text=True)


class Visit:
    def __init__(self, link: ServerConnection, device: str) -> None:
        self.link, self.device, self.show = link, device, Show("", 0)
        self.stale = asyncio.Event()
        self.project = ""  # The last that it showed, where Home's links then lead.
        self.ages = False
        # What the page has already.
        self.number, self.html, self.parts = 0, "", set[str]()


class Visits:
    def __init__(self, access: Access, tasks: asyncio.TaskGroup, first_pair: str, version: str) -> None:
        self.access, self.tasks, self.version = access, tasks, version
        self.projects, self.open = Projects(access.base, first_pair), set[Visit]()
        self.painter, self.surveyor = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.listener = Listener(access.base, tasks, self.look_again)
        self.listener.listen()

    def look_again(self) -> None:
        for visit in self.open:
            visit.stale.set()

    async def receive(self, link: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed, TimeoutError, msgspec.DecodeError):
            async with asyncio.timeout(GREETING_SECONDS):
                device = await self.admit(link)
            if device:
                await self.attend(Visit(link, device))

    async def admit(self, link: ServerConnection) -> str:
        """Return the device's id, or nothing if it may not come in."""
        assert link.request
        access, headers = self.access, link.request.headers
        greeting = msgspec.json.decode(await link.recv(), type=Pairing | Hello)
        device, token = greeting.device, getattr(greeting, "token", "")
        if isinstance(greeting, Pairing):
            if access.spend(greeting.code) and not access.admits(device, token):
                enrolled, token = access.enrol(" ".join(headers.get_all("User-Agent")))
                output.note(f"Paired device {(device := enrolled.id)}: {enrolled.name}.")
        elif known := access.hash_of(device):
            await send(link, "proof", proof=hashed(f"{greeting.nonce} {headers['Origin']} {known}"))
            token = msgspec.json.decode(await link.recv(), type=Token).token
        if not access.admits(device, token):
            await link.close(SPENT_LINK if isinstance(greeting, Pairing) else UNKNOWN_DEVICE)
            return ""
        await send(link, "welcome", device=device, token=token, version=self.version)
        return device

    async def attend(self, visit: Visit) -> None:
        self.open.add(visit)
        self.listener.want(True)
        drawing = self.tasks.create_task(self.keep_drawn(visit))
        try:
            async for data in visit.link:
                if not await self.may_stay(visit):
                    return
                match message := msgspec.json.decode(data, type=Show | Ping | acts.Act):
                    case Show():
                        visit.show = message
                        visit.stale.set()
                    case Ping():
                        await send(visit.link, "pong")
                        if visit.ages:
                            visit.stale.set()
                    case acts.Act():
                        self.tasks.create_task(self.act(visit, message))
        finally:
            drawing.cancel()
            self.open.remove(visit)
            self.listener.want(bool(self.open))

    async def may_stay(self, visit: Visit) -> bool:
        if not (known := self.access.hash_of(visit.device)):
            await visit.link.close(UNKNOWN_DEVICE)
        return bool(known)

    async def keep_drawn(self, visit: Visit) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(ConnectionClosed):
            while await visit.stale.wait() and await self.may_stay(visit):
                visit.stale.clear()
                try:
                    drawing, surveys = await loop.run_in_executor(self.painter, self.draw, visit, visit.show)
                except Exception:  # The page then says that it is out of date, and the other pages go on.
                    logger.exception("Drawing %r failed", visit.show.address)
                    await visit.link.close(CloseCode.INTERNAL_ERROR)
                    return
                if drawing:
                    await send(visit.link, "screen", **drawing)
                for project, tasks in surveys:
                    self.surveyor.submit(self.survey, project, tasks, loop)

    def draw(self, visit: Visit, show: Show) -> tuple[dict[str, object], list[tuple[Project, list[TaskView]]]]:
        """Only what the page lacks, and the projects about which git is to be asked afterwards."""
        if not show.number:
            return {}, []
        projects = self.projects.refresh()
        if show.number != visit.number:
            visit.number, visit.html, visit.parts = show.number, "", set()
            for project in projects:
                project.forget_git()
        screen = screens.draw(show.address, projects, visit.project)
        visit.ages = screen.ages
        if screen.body == visit.html:
            return {}, screen.surveys
        parts = {key: make() for key, make in screen.parts.items() if key not in visit.parts}
        visit.project, visit.html, visit.parts = screen.project, screen.body, set(screen.parts)
        drawing = {"number": show.number, "title": safe(screen.title), "html": str(screen.body)}
        return drawing | {"parts": {key: str(part) for key, part in parts.items()}}, screen.surveys

    def survey(self, project: Project, tasks: list[TaskView], loop: asyncio.AbstractEventLoop) -> None:
        """Git may take seconds, and what waits for the person must not wait for that."""
        try:
            project.survey(tasks)
        except Exception as error:  # The executor would keep it to itself.
            logger.exception("Asking git about %s failed", project.pair.cwd)
            project.surveyed = Survey(trouble=str(error))
        loop.call_soon_threadsafe(self.look_again)

    async def act(self, visit: Visit, act: acts.Act) -> None:
        ok, text = False, "That project is gone."
        try:
            if pair := next((pair for pair in all_pairs(self.access.base) if pair.id == act.pair), None):
                ok, text = True, await asyncio.to_thread(acts.carry_out, pair, act, visit.device)
        except (Refused, OSError) as error:
            text = str(error)
        except Exception as error:  # One bad request must not end the server.
            logger.exception("A page's %s failed", act.do)
            text = f"abg web failed ({error!r}): its terminal says more."
        with contextlib.suppress(ConnectionClosed):
            await send(visit.link, "done", number=act.number, ok=ok, text=safe(text))
        self.look_again()
