"""Picking options out of a command line whose other words are not ours to parse."""

from protocol.errors import Refused


def options_of(arguments: list[str]) -> list[str]:
    """The names of the options, up to a `--`."""
    words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    return [word.partition("=")[0] for word in words if word.startswith("-")]


def take_option(arguments: list[str], name: str) -> tuple[str | None, list[str]]:
    """The option's last value, and the arguments without it."""
    value, rest, words = None, [], iter(arguments)
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word.startswith(f"{name}="):
            value = word.partition("=")[2]
        elif word != name:
            rest.append(word)
        elif (value := next(words, None)) is None:
            raise Refused("usage", f"{name} needs a value.")
    return value, rest


def take_flag(arguments: list[str], name: str) -> tuple[bool, list[str]]:
    """Whether the flag is there, up to a `--`, and the arguments without it."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return name in arguments[:end], [word for word in arguments[:end] if word != name] + arguments[end:]
