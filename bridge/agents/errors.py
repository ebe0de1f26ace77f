"""The ways in which a session's process comes to nothing."""

from protocol.errors import Refused

# The one code that the inbox shows as `login`. It shows any other as `blocked`.
LOGGED_OUT = "logged_out"


class Ended(Exception):
    """The process is over, or must be. Another may do better."""


class ProviderDown(Ended):
    """Another will do better once the provider is back."""


class Obstacle(Refused):
    """No process will do better until the person has acted.

    The text gives the cause and the remedy, with no full stop: whoever shows it adds what to run afterwards.
    """

    def __init__(self, text: str, code: str = "agent_missing") -> None:
        super().__init__(code, text.rstrip("."))
