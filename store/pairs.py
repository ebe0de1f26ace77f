"""Which pair a command means, and where its files live."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping

import msgspec

from protocol.errors import Refused
from store.files import check_ours, make_private_dir, read_json, write_atomically

DEFAULT_NAME = "main"
# macOS allows 104 bytes in a socket's path, with the closing NUL.
SOCKET_PATH_BYTES = 100

# While this process runs a command that was typed on another machine: `--on DESTINATION `.
visitors_option = ""


class Pair(msgspec.Struct, frozen=True):
    """A project directory and a name. `base` is the state directory that all pairs share."""

    id: str
    name: str
    cwd: str
    base: str

    @property
    def dir(self) -> str:
        return os.path.join(self.base, "bridges", self.id)

    def path(self, *names: str) -> str:
        return os.path.join(self.dir, *names)

    @property
    def log(self) -> str:
        return self.path("events.db")

    @property
    def exists(self) -> bool:
        return os.path.exists(self.path("pair.json"))

    @property
    def killed(self) -> bool:
        """The person stopped this pair, so only the person starts it again."""
        return os.path.exists(self.path("killed"))

    @property
    def project_gone(self) -> bool:
        """Only if the system says so. A directory that cannot be looked at just now may well be there."""
        try:
            os.stat(os.path.join(self.cwd or "/", "."))
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    @property
    def socket_dir(self) -> str:
        """The pair's directory, or a short private one where that is too deep for a socket."""
        if len(os.fsencode(self.path("daemon.sock"))) <= SOCKET_PATH_BYTES:
            return self.dir
        # Not TMPDIR: every process must find the same place, whatever its environment.
        return f"/tmp/abg-{os.getuid()}-{digest(self.dir)[:24]}"

    def socket(self, name: str) -> str:
        return os.path.join(self.socket_dir, f"{name}.sock")

    def command(self, words: str) -> str:
        """An `abg` command line for the person to type in this pair's directory."""
        pair = "" if self.name.lower() == DEFAULT_NAME else f"--pair={self.name} "
        return f"abg {visitors_option}{pair}{words}"


def work_dir(pair: Pair) -> str:
    """Where the project's own tools run and write. Makefiles and scripts break on a space in that path."""
    if not _has_space(pair.dir):
        return pair.dir
    if os.path.islink(link := pair.path("work")):
        return os.readlink(link)
    # Unlike /tmp, /var/tmp outlasts a restart.
    home, shared = os.path.expanduser("~/.local/share/agentbridge"), f"/var/tmp/abg-{os.getuid()}"
    parent = next(path for path in map(os.path.realpath, (home, shared)) if not _has_space(path))
    return os.path.join(parent, f"{pair.id}-{digest(pair.dir)[:6]}")


def make_work_dir(pair: Pair) -> str:
    """A link records the place, so that every process finds it, whatever its environment."""
    if (path := work_dir(pair)) != pair.dir:
        for directory in (pair.base, pair.dir, os.path.dirname(path)):
            os.makedirs(directory, 0o700, exist_ok=True)
        check_ours(os.path.dirname(path))
        make_private_dir(path)
        with contextlib.suppress(FileExistsError):
            os.symlink(path, pair.path("work"))
    return path


def _has_space(path: str) -> bool:
    return any(character.isspace() for character in path)


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def base_dir(environ: Mapping[str, str] = os.environ) -> str:
    if chosen := environ.get("AGENTBRIDGE_BASE_DIR") or environ.get("AGENTBRIDGE_STATE_DIR"):
        return os.path.realpath(os.path.expanduser(chosen))
    if sys.platform == "darwin":
        return os.path.realpath(os.path.expanduser("~/Library/Application Support/AgentBridge"))
    state = environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.realpath(os.path.join(state, "agentbridge"))


def check_name(name: str) -> str:
    name = name.strip()
    if name.lower() != DEFAULT_NAME and (
        not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", name)
        or name.endswith(".")
        or re.fullmatch(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?", name, re.IGNORECASE)
    ):
        raise Refused(
            "bad_pair_name",
            f"{name!r} cannot name a pair: use 1 to 64 letters, digits, dots, dashes or underscores, "
            "with no dot at the end and no Windows device name.",
        )
    return name


def pair_at(cwd: str, name: str, base: str) -> Pair:
    """The pair of that name or id in exactly this directory, whether or not it exists yet."""
    fresh = Pair(new_id(name, cwd), name, cwd, base)
    known = load_pair(fresh.dir)
    if known and (known.cwd, known.name.lower()) == (cwd, name.lower()):
        return fresh
    for known in all_pairs(base):
        if known.cwd == cwd and name.lower() in (known.name.lower(), known.id.lower()):
            return known
    while load_pair(fresh.dir):  # A pair that was moved away keeps its id.
        fresh = Pair(new_id(name, fresh.id), name, cwd, base)
    return fresh


def new_id(name: str, place: str) -> str:
    hashed = digest(f"{place}\0{name.lower()}")[:8]
    return f"{name.strip('-')[:32] or 'pair'}-{hashed}"


def find_pair(name: str | None = None, cwd: str | None = None) -> Pair:
    """The pair of this directory or, inside one git work tree, of the nearest one above that has it."""
    if name is None and cwd is None and (inherited := inherited_pair()):
        return inherited
    name, base = check_name(DEFAULT_NAME if name is None else name), base_dir()
    pairs = (pair_at(directory, name, base) for directory in up_to_work_tree(real_directory(cwd)))
    here = next(pairs)
    return here if here.exists else next((pair for pair in pairs if pair.exists), here)


def real_directory(path: str | None = None) -> str:
    try:
        return os.path.realpath(path or os.getcwd())
    except FileNotFoundError:
        raise Refused("no_directory", "The current directory is gone: cd to the project.") from None


def inherited_pair() -> Pair | None:
    """The pair of the agent that runs this command, as long as it runs inside that pair's project."""
    if not (directory := os.environ.get("AGENTBRIDGE_PAIR_DIR")) or not (pair := load_pair(directory)):
        return None
    return pair if pair.base == base_dir() and pair.cwd in up_to_work_tree(real_directory()) else None


def up_to_work_tree(start: str) -> Iterator[str]:
    yield start
    above: list[str] = []
    directory = start
    while not os.path.lexists(os.path.join(directory, ".git")):
        if directory == (directory := os.path.dirname(directory)):
            return
        above.append(directory)
    yield from above


def top_of(dir: str) -> str:
    """The nearest directory from `dir` upwards that holds a `.git`, or else `dir`. This runs no git."""
    return list(up_to_work_tree(dir))[-1]


def pair_ids(base: str) -> list[str]:
    try:
        with os.scandir(os.path.join(base, "bridges")) as entries:
            return sorted(entry.name for entry in entries if re.search(r"-[0-9a-f]{8}$", entry.name) and entry.is_dir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def load_pair(directory: str) -> Pair | None:
    """The pair whose files are in `directory`, or None if its record cannot be read."""
    record = read_record(directory)
    if not {"name", "cwd"} <= record.keys():
        return None
    bridges, pair_id = os.path.split(directory)
    return Pair(pair_id, record["name"], record["cwd"], os.path.dirname(bridges))


def read_record(directory: str) -> dict[str, str]:
    return read_json(os.path.join(directory, "pair.json"), dict[str, str]) or {}


def write_record(pair: Pair) -> None:
    """Every value is a string, as release 1 expects."""
    paths = dict.fromkeys([*former_paths(pair), read_record(pair.dir).get("cwd", pair.cwd)])
    former = "\0".join(path for path in paths if path != pair.cwd)
    try:
        record = msgspec.json.encode(
            {"name": pair.name, "cwd": pair.cwd, "mark": directory_mark(pair.cwd), "former": former}
        )
    except UnicodeError:
        raise Refused("bad_directory", f"{pair.cwd!r} is not valid UTF-8: rename the directory.") from None
    write_atomically(pair.path("pair.json"), record)


def directory_mark(path: str) -> str:
    """What a directory keeps when it is renamed; empty if it cannot be looked at."""
    try:
        status = os.lstat(path)
    except OSError:
        return ""
    return f"{status.st_dev}:{status.st_ino}"


def former_paths(pair: Pair) -> list[str]:
    """Where the project was before each `abg pairs move`."""
    return [path for path in read_record(pair.dir).get("former", "").split("\0") if path]


def recorded_mark(pair: Pair) -> str:
    return read_record(pair.dir).get("mark", "")


def all_pairs(base: str) -> list[Pair]:
    pairs = (load_pair(os.path.join(base, "bridges", pair_id)) for pair_id in pair_ids(base))
    return [pair for pair in pairs if pair]


def all_pair_directories(base: str) -> list[Pair]:
    """Also those whose record cannot be read, which get no name and no project."""
    pair_of = {pair.id: pair for pair in all_pairs(base)}
    return [pair_of.get(pair_id) or Pair(pair_id, "", "", base) for pair_id in pair_ids(base)]


def pairs_here() -> list[Pair]:
    """All pairs of this directory or, inside one git work tree, of the nearest one above that has any."""
    everywhere = all_pair_directories(base_dir())
    for directory in up_to_work_tree(real_directory()):
        main = pair_at(directory, DEFAULT_NAME, base_dir())
        if found := [pair for pair in everywhere if pair.cwd == directory or pair.id == main.id]:
            return found
    return []


def register(pair: Pair) -> None:
    """Make the pair's directories and record, if they are missing."""
    try:
        os.makedirs(pair.base, mode=0o700, exist_ok=True)
        for directory in (os.path.dirname(pair.dir), pair.dir, pair.socket_dir):
            make_private_dir(directory)
        if (known := load_pair(pair.dir)) is None:
            write_record(pair)
        if visitors_option and visitors_option != last_visitors_option(pair):
            write_atomically(pair.path("visitor"), os.fsencode(visitors_option))
    except OSError as error:
        raise unwritable(pair, error) from None
    if known and directory_mark(known.cwd) not in ("", recorded_mark(known)):
        with contextlib.suppress(OSError):  # The mark only helps to find the pair after a move.
            write_record(known)


def last_visitors_option(pair: Pair) -> str:
    """For the daemon, which outlives their command. Empty unless the pair is run from another machine."""
    try:
        with open(pair.path("visitor"), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def unwritable(pair: Pair, error: OSError) -> Refused:
    elsewhere = "" if pair.exists else ", or set AGENTBRIDGE_STATE_DIR to another directory"
    return Refused(
        "state_dir", f"Cannot write to {pair.dir} ({error.strerror}): make room or fix its permissions{elsewhere}."
    )


def project_missing(pair: Pair) -> Refused:
    return Refused(
        "no_directory",
        f"{pair.cwd} is gone. If it was renamed, run `abg pairs move {pair.id}` in its new place; "
        "if not, `abg pairs prune` clears such pairs away.",
    )
