"""Which policy holds for the commands that an agent runs itself. Each adapter translates it."""

from collections.abc import Mapping

from bridge.sandbox import credentials, policies
from bridge.sandbox.policy import Policy
from bridge.sandbox.site import Site
from bridge.worktree import local_secrets
from protocol.events.agents import Access, AgentJoined
from store.pairs import Pair


def policy_of(pair: Pair, profile: AgentJoined, access: Access, environ: Mapping[str, str], temp: str = "") -> Policy:
    """`temp` is for an agent that has a sandbox. Any other keeps the person's, which is short enough for a socket."""
    if not temp or access.permissions == "all":
        temp = environ.get("TMPDIR") or "/tmp"
    if profile.cwd or access.is_confined:
        site = Site(pair, profile.cwd or pair.cwd, temp)
        # An ACP agent is passed its own keys, and looks in the project's `.env` for one that is unset.
        keys = [name for name in access.env if name not in environ]
        return local_secrets.hidden_from_shell(policies.for_shell(site, access, environ), site, keys)
    # In the person's own directory and under their own rules, it lacks only their secrets.
    withheld = tuple(credentials.secret_variables(environ, access.env))
    return Policy(dir=pair.cwd, temp=temp, confined=False, network=True, withheld=withheld)
