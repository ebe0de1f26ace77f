"""What a hub, a worker and a project each keep about the fleet. All of it is in the state directory, which the
sandbox hides.

    hub/hub.json                the hub, with each worker's login
    worker/worker.json          this machine's login, and what its owner allows
    worker/places.json          how many of its places each project holds
    bridges/PAIR/project-id     at home: the name under which workers know this project
    bridges/PAIR/home.json      on a worker: the project that this pair works for
"""

import base64
import os
import zlib
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from bridge.core.fleet.rights import Allowed
from protocol import __version__
from protocol.errors import Refused
from store.files import make_private_dir, write_atomically
from store.pairs import Pair

Record = TypeVar("Record")

NAME = r"[a-z0-9][a-z0-9_-]{0,31}"
TOKEN_PREFIX = "abg1_"
# Room for a chain of certificates.
TOKEN_BYTES = 256 * 1024

Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Line = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]{0,1000}\Z")]


class Login(Struct, frozen=True):
    """One account of a broker, which a worker shares with home alone.

    A hub of ours is `pinned`: its certificate is its whole identity. With no `certificate`, the system's are trusted.
    """

    url: Annotated[str, Meta(pattern=r"\Atls://[\w.:\[\]-]{1,300}\Z")]
    user: str
    password: str
    certificate: str = ""
    pinned: bool = False


class Hub(Struct, frozen=True):
    """A server of ours has `listen`. `url` is where workers find it, and `own` is our login, which no worker has."""

    url: str
    listen: str = ""
    certificate: str = ""
    own: Login | None = None
    workers: dict[str, Login] = {}
    revoked: tuple[str, ...] = ()
    stopped: bool = False


class Invitation(Struct, frozen=True):
    name: Annotated[str, Meta(pattern=rf"\A{NAME}\Z")]
    login: Login
    version: Line = __version__


class Membership(Struct, frozen=True):
    """`id` is new with each login, so nothing that was begun for one hub goes on for another."""

    id: str
    name: str
    login: Login
    allowed: Allowed


class Project(Struct, frozen=True):
    """What a worker must know to make a repository. `prefix` is the project's place in it.

    `included` names the files of .worktreeinclude. They never cross, so a worker needs its own.
    """

    id: Id
    name: Line
    prefix: Line
    algorithm: Annotated[str, Meta(pattern=r"\A(sha1|sha256)\Z")]
    author: tuple[Line, Line]
    included: Annotated[tuple[Line, ...], Meta(max_length=100)] = ()


class ServedProject(Struct, frozen=True):
    """A worker's pair serves this project, under this membership."""

    project: str
    membership: str


def hub_file(base: str, name: str = "hub.json") -> str:
    return os.path.join(base, "hub", name)


def worker_file(base: str, name: str = "worker.json") -> str:
    return os.path.join(base, "worker", name)


def project_file(pair: Pair) -> str:
    return pair.path("project-id")


def post_file(pair: Pair) -> str:
    return pair.path("home.json")


def load(path: str, kind: type[Record]) -> Record | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=kind)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise Refused("bad_record", f"{path} cannot be read ({error}): mend it, or delete it to start anew.") from None


def save(path: str, record: object) -> None:
    os.makedirs(os.path.dirname(os.path.dirname(path)), 0o700, exist_ok=True)
    make_private_dir(os.path.dirname(path))
    write_atomically(path, msgspec.json.encode(record))


def load_hub(base: str) -> Hub | None:
    return load(hub_file(base), Hub)


def new_id() -> str:
    return os.urandom(8).hex()


def project_id(pair: Pair) -> str:
    """It goes with the pair's log, so a new log never meets an old one's tasks on a worker."""
    if not (id := load(path := project_file(pair), str)):
        save(path, id := new_id())
    return id


def token_of(invitation: Invitation) -> str:
    return TOKEN_PREFIX + base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(invitation))).decode().rstrip("=")


def read_token(text: str) -> Invitation:
    """A mail program may have broken it into lines."""
    try:
        packed = base64.urlsafe_b64decode("".join(text.split()).removeprefix(TOKEN_PREFIX) + "==")
        inflater = zlib.decompressobj()
        invitation = msgspec.json.decode(inflater.decompress(packed, TOKEN_BYTES), type=Invitation)
        if inflater.eof:  # Only then has its checksum been tested.
            return invitation
    except (ValueError, zlib.error):
        pass
    raise Refused("bad_token", "That is no whole token. Give all that `abg hub invite NAME` prints at home.")
