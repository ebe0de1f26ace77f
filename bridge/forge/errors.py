"""Making the errors that the rest of the bridge sorts by their owner."""

from protocol.forge import ForgeError, Trouble


def refused(text: str) -> ForgeError:
    return ForgeError(Trouble("refused", text))


def wait(text: str, seconds: float) -> ForgeError:
    return ForgeError(Trouble("wait", text, seconds))


class Rejected(ForgeError):
    """The forge understood, and said no."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(Trouble("gone" if status in (404, 410) else "refused", text))
        self.status = status
