"""What a check printed, as the person and the models get it."""

import re

# Colours and cursor moves, and the links and titles that a terminal would set.
_ESCAPES = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([A-Z]")
# A shell's statuses for a program that it cannot start, and what launchers say in its place.
_SHELL_STATUSES = (126, 127)
_NO_PROGRAM = re.compile(
    "|".join(
        (
            r"^\S*python[\d.]*: No module named ",
            r"^error: Failed to spawn: ",  # uv
            r"^Command not found: ",  # Poetry
            r"^npm (?:error|ERR!) Missing script: ",
            r"^make: \*\*\* No rule to make target '[^']*'\.  Stop",
            r"^error: no such command: ",  # Cargo
            r"^\S+: error: unrecognized arguments: ",  # As for a plugin of pytest that is not installed.
        )
    ),
    re.M,
)
# Ends the output of a check that speaks of connections, if a server that the person named is down.
NO_ANSWER = "Nothing answers at the service"
# As package managers say that a registry is down.
_NO_REGISTRY = re.compile(
    r"\bE(?:CONNREFUSED|CONNRESET|TIMEDOUT|AI_AGAIN|NOTFOUND|50[234])\b|\b50[234] (?:Bad Gateway|Service Un|Gateway)"
    r"|error sending request|dns error|failure in name resolution|could not resolve host|i/o timeout|Read timed out"
    r"|Failed to establish a new connection",
    re.I,
)
# Enough for a runner's summary and its last error.
END_LINES, END_CHARACTERS = 30, 1500


def plain(output: str) -> str:
    """Of a line that a progress bar drew again and again, only the last state is left."""
    lines = _ESCAPES.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def end_of(output: str, lines: int = END_LINES, characters: int = END_CHARACTERS) -> str:
    whole = plain(output).strip("\n")
    end = "\n".join(whole[-characters:].split("\n")[-lines:])
    return end if end == whole else f"…{end}"


def could_not_run(exit_code: int | None, output: str) -> bool:
    return exit_code in _SHELL_STATUSES or lacks_service(output) or bool(_NO_PROGRAM.search(end_of(output)))


def lacks_service(output: str) -> bool:
    return output.rpartition("\n")[2].startswith(f"[{NO_ANSWER}")


def lacks_registry(output: str) -> bool:
    return bool(_NO_REGISTRY.search(end_of(output)))
