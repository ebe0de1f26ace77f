"""The one error that is meant for people and agents to read."""


class Refused(Exception):
    """`code` is for programs. The text says what happened and what to do next."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
