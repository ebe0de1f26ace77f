"""How things go wrong with an agent, and what each way means."""

import re
from typing import Literal

import msgspec

AUTH_REQUIRED, METHOD_NOT_FOUND, INVALID_PARAMS = -32000, -32601, -32602
SHOWN_CHARACTERS = 500

Meaning = Literal["limit", "login", "outage", "conversation", "other"]
# ACP has a code only for a missing login. Agents pass on the provider's HTTP status, as their code or in prose.
SIGNS: dict[Meaning, re.Pattern[str]] = {
    "limit": re.compile(r"\b429\b|quota|(rate|usage).?limit|too many requests|resource.?exhausted", re.I),
    "login": re.compile(r"\b401\b|unauthori[sz]ed|authenticat|api.?key", re.I),
    "outage": re.compile(r"\b5(00|02|03|04|29)\b|overloaded|fetch failed|connection error|ECONN|timed out", re.I),
    "conversation": re.compile(r"\b400\b|invalid_request_error", re.I),
}


class RpcError(Exception):
    """The agent said no, or said something that we cannot read."""

    def __init__(self, text: str, code: object = None) -> None:
        super().__init__(text[:SHOWN_CHARACTERS])
        self.code = code

    @classmethod
    def of(cls, error: object) -> "RpcError":
        fields = error if isinstance(error, dict) else {"message": error}
        details = f" {msgspec.json.encode(fields['data']).decode()}" if fields.get("data") else ""
        return cls(f"{fields.get('message')}{details}", fields.get("code"))

    @property
    def meaning(self) -> Meaning:
        if self.code == AUTH_REQUIRED:
            return "login"
        # Gemini gives 500 to whatever has no status of its own, so the words count for more than the code.
        found = (
            meaning for text in (str(self), str(self.code)) for meaning, sign in SIGNS.items() if sign.search(text)
        )
        return next(found, "other")
