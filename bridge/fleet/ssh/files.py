"""The files that cross beside the commits: specs as they are now, and the project's config."""

import os
from collections.abc import Iterator

from bridge.specs import folders
from bridge.specs.model import SpecError
from bridge.specs.spec import SYNTAXES, parse_spec, read_file, suffix

# Beside the copy's work tree. A spec from outside the repository lies here, under its whole path at home.
ELSEWHERE = "../.elsewhere"


def read_for(source: str) -> list[str]:
    """What reading this file or directory of specs depends on, and nothing else that lies there."""
    if not os.path.isdir(source):
        return list(with_company(source)) if os.path.lexists(source) else []
    found = {each for split in (False, True) for each in folders.search(source, split=split)}
    specs = (path for path, role in found if role == "spec" and is_spec(path))
    finished = (path for path, role in found if role == "finished" and (os.path.isdir(path) or is_spec(path)))
    return sorted({source, *finished, *(each for path in specs for each in with_company(path))})


def with_company(path: str) -> Iterator[str]:
    yield path
    yield from folders.neighbours(path)
    if os.path.basename(path) in folders.LEADS:
        beside = (os.path.join(os.path.dirname(path), name) for name in ("tasks.md", "checklists"))
        yield from filter(os.path.exists, beside)


def is_spec(path: str) -> bool:
    """Other JSON or YAML is passed over by the reader, and may hold anything."""
    try:
        return suffix(path) in SYNTAXES and (
            SYNTAXES.get(suffix(path)) == "markdown" or parse_spec(read_file(path), path).format != "unknown"
        )
    except SpecError:  # The server's reader says what is wrong with it.
        return True
