"""What the two ends say to each other. A path is relative to the top of the project's work tree."""

from typing import Annotated

from msgspec import Meta, Struct

# Releases with the same number work together. The greeting's form never changes, so any two can tell.
PROTOCOL = 1
GREETING = "agentbridge-over-ssh"
# The streams of `Data`. An empty piece ends one.
INPUT, OUTPUT, ERRORS, BULK = 0, 1, 2, 3

Hash = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]


class Data(Struct):
    stream: int
    piece: bytes


class Message(Struct, tag=True):
    pass


class Done(Message):
    notes: list[str] = []


class Failed(Message):
    code: str
    text: str


class Open(Message):
    """Chooses the copy, and has no answer."""

    id: str
    name: str


class Look(Message):
    """Answered by `Stock`. With a hash `algorithm`, the repository at `path` is made if it is missing."""

    path: str = ""
    algorithm: str = ""


class Stock(Message):
    refs: dict[str, Hash] = {}
    shallow: list[Hash] = []
    has_lfs: bool = False


class Put(Message):
    """Objects follow. `shallow` are the commits at which home's history is cut off."""

    path: str
    shallow: list[Hash]


class Get(Message):
    wants: list[Hash]
    haves: list[Hash]


class LargeFiles(Message):
    """An offer of LFS objects, or the answer that names those which are missing."""

    ids: list[Hash]


class Move(Message):
    """`moves` gives each ref's old and new value. The work tree then follows `head`, on `branch` if there is one."""

    path: str
    moves: dict[str, tuple[Hash | None, Hash | None]]
    head: Hash | None = None
    branch: str = ""


class Write(Message):
    """A file or, with no `content`, a directory. It has no answer."""

    path: str
    content: bytes | None
    is_executable: bool = False


class Furnish(Message):
    """Ends the writes. What was not written of the `sources` is gone at home. `included` is `.worktreeinclude`'s."""

    sources: list[str]
    settings: dict[str, str] = {}
    included: list[str] = []


class Tally(Message):
    """Asks what is built or under way in the copy. In the answer, `tasks` are a ledger's, as JSON."""

    tasks: bytes = b""


class Resize(Message):
    rows: int
    columns: int


class Terminal(Struct):
    """`streams` are those that are a terminal at home. With INPUT among them, the command takes it over."""

    streams: list[int]
    is_one_stream: bool
    size: Resize
    variables: dict[str, str]


class Others(Struct):
    """Of other machines: the specs to leave out since they are `built` there, and where each of their tasks is."""

    built: list[str] = []
    owners: dict[str, str] = {}


class Start(Message):
    """Answered by the command's output, and `Exit`.

    `typed` are the `arguments` as the person gave them. `project` is where the pair is at home, if it has one there.
    `zone` makes the server's time read as the person's clock does. `seen` says how far they have followed each log.
    """

    destination: str
    arguments: list[str]
    typed: list[str]
    pair: str | None
    directory: str
    project: str | None
    zone: str
    seen: dict[str, int]
    others: Others
    terminal: Terminal


class WantsInput(Message):
    pass


class Interrupt(Message):
    pass


class Exit(Message):
    status: int


OfTheCopy = Open | Look | Stock | Put | Get | LargeFiles | Move | Write | Furnish | Tally
OfTheCommand = Start | Resize | WantsInput | Interrupt | Exit
Any = Done | Failed | OfTheCopy | OfTheCommand
