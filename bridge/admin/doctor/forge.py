"""A check of the token for the project's forge. Whoever has not asked for a forge has none contacted."""

import contextlib
import os

import anyio

from bridge.admin.doctor.diagnosis import Diagnosis, PairFacts, fail, ok, skip, warn
from bridge.config import forges
from bridge.forge import origin
from protocol.errors import Refused
from protocol.forge import ForgeError, Repository


def token(facts: PairFacts) -> Diagnosis:
    try:
        added = forges.load()
    except Refused as refusal:
        return warn(str(refusal), "Mend that file. Until then, no forge can be used.")
    try:
        repository = origin.locate(facts.pair.cwd, os.environ)
    except ForgeError as error:
        return skip(f"None, which only --issues and --pr need. {error}")
    if repository.forge not in added and not (facts.asks_forge or facts.known_state.forge.repository):
        return skip(f"{repository.url} has not been used, so it was not contacted.", facts.run("doctor --forge"))
    try:
        source, cautions = anyio.run(_try, facts.pair.cwd, repository)
    except ForgeError as error:
        if error.trouble.kind == "wait":
            return warn(str(error), "Try again later. A run waits for its forge.")
        return fail(str(error), f"Mend that, or --pr is refused. {facts.run('doctor --forge')}")
    detail = f"The token from {source} can push to {repository.url}, open pull requests and read CI."
    return warn(detail, " ".join(cautions)) if cautions else ok(detail)


async def _try(project: str, repository: Repository) -> tuple[str, list[str]]:
    from bridge.forge import connection, preflight  # These load the HTTP library.

    async with contextlib.aclosing(await connection.connect(project, os.environ, repository)) as forge:
        return forge.http.token.source, await preflight.check(forge)
