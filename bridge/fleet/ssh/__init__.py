"""`--on DESTINATION`: a command that is typed at home, and runs in our copy of the project on a server.

One `ssh` carries all of it, so a password is asked for once. Home starts `abg over-ssh` there and makes requests:
it brings the copy up to date, has the command run, and then takes the branches that have moved.

    both ends    messages, channel, objects, files, ledger
    home         connection, project, exchange, branches, console
    the server   serving, copy, command
"""

# Home's notes on its servers, in git's directory for the work tree.
NOTES = "abg-on"
# Before each line of a run's story. Home holds the line back until its bookmark has come too.
LINE_BEGINS = b"\0"


def bookmark(log: str, seq: int) -> bytes:
    """Follows each line of a run's story, for home to take out. No text that we print holds a NUL."""
    return f"\0{log}:{seq}\0".encode()
