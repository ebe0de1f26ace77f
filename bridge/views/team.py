"""Every agent that a log has named. The state forgets one that has left, but its messages and tokens remain."""

from bridge.core.pair import FOUNDERS
from protocol.events.agents import AgentJoined, AgentLeft
from store.reader import END, Log


class Team:
    """With no `log`, it knows the pair's own two, and learns of the rest from `see`."""

    def __init__(self, log: Log | None = None, through: int = END) -> None:
        self.profiles = {founder.name: founder for founder in FOUNDERS}
        self.left: set[str] = set()
        for record in log.select(AgentJoined, AgentLeft, through=through) if log else ():
            self.see(record.event)

    def see(self, event: object) -> None:
        if isinstance(event, AgentJoined):
            self.profiles[event.name] = event
            self.left.discard(event.name)
        elif isinstance(event, AgentLeft):
            self.left.add(event.name)

    @property
    def members(self) -> list[str]:
        return [name for name, profile in self.profiles.items() if not profile.task]

    @property
    def present(self) -> list[str]:
        """The members that have not left."""
        return [name for name in self.members if name not in self.left]

    def member_of(self, name: str) -> str:
        """The member that this is a session of. Any other name stands for itself."""
        return (profile.member or name) if (profile := self.profiles.get(name)) else name

    def task_of(self, name: str) -> str:
        """The task whose own session this is, if it is one."""
        return profile.task if (profile := self.profiles.get(name)) else ""
