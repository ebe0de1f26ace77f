"""`--on DESTINATION`: a command that is typed at home, and runs in our copy of the project on a server.

One `ssh` carries all of it, so a password is asked for once. Home starts `abg over-ssh` there and makes requests:
it brings the copy up to date, has the command run, and then takes the branches that have moved.

    both ends    messages, channel, objects, files
    home         connection, project, exchange, branches, console
    the server   serving, copy, command
"""


def bookmark(log: str, seq: int) -> bytes:
    """Follows each line of a run's story, for home to take out. No text that we print holds a NUL."""
    return f"\0{log}:{seq}\0".encode()
