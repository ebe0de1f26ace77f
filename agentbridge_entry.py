"""The one way in. It puts `sys.path` right, then sends hot commands past the typer import."""

import os
import sys

INTERRUPTED = 130


def absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:  # The working directory has been deleted.
        return path


def prefer_our_modules() -> None:
    """Our package names are common words: a project's own `cli.py` or `store/` must come last."""
    home = os.path.dirname(os.path.abspath(__file__))
    foreign = {absolute(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    library = os.path.dirname(os.__file__)
    sys.path.sort(key=lambda entry: entry != library and absolute(entry) in foreign)
    sys.path.insert(sys.path.index(library) + 1 if library in sys.path else 0, home)


def main() -> None:
    prefer_our_modules()
    try:
        from cli.dispatch import dispatch

        sys.exit(dispatch(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
