"""`abg status`, on invented logs."""

from protocol.events.outages import ProviderFailed
from protocol.events.resumes import PauseBegan
from tests.views.logs import pair_of, writing


def test_an_agents_holds_are_told_in_the_same_order_every_time(sandbox):
    with writing(pair_of(sandbox)) as scribe:
        scribe.note(PauseBegan("codex", "At its line."), ProviderFailed("codex", "codex", "outage", "503 At capacity."))
    for seed in "1234":
        shown = sandbox.abg("status", env={"PYTHONHASHSEED": seed}).stdout
        assert shown.index("Codex's quota") < shown.index("503 At capacity")
