"""Stories that need too many things at once for a few dozen seeds to meet them. No fault strikes but their own."""

from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Terms
from protocol.settings import Settings
from tests.simulation.disk import TESTS
from tests.simulation.orders import BRANCH, CRITERIA, Backlog
from tests.simulation.run import calm, judge


def begin(world, **settings):
    world.stormy, world.settings, world.has_probe = False, Settings(**settings), False
    for account in world.accounts.values():
        account.used = 0
    world.daemon.start()


def until(world, condition):
    deadline = world.now + 600
    while not condition():
        assert world.now < deadline, "the story never came to its point"
        world.run_for(0.02)


def finish(world):
    calm(world)
    judge(world)


def claude_dies_with_two_messages(world, hooks_come_back=True):
    begin(world, filter_mode="full")
    world.person.send("codex")
    until(world, lambda: world.codex.turn)
    thread = world.person.terminal()
    for _ in range(2):
        world.codex.speak(thread, thread.running, "commentary")
    world.run_for(0.1)
    world.claude.start()
    until(world, lambda: len(world.claude.mind.in_hand) >= 2 and not world.watch.state.agents["claude"].unread)
    world.claude.kill()
    world.run_for(0.3)
    world.claude.start()
    world.claude.has_hooks = hooks_come_back
    finish(world)


def a_limit_cuts_the_persons_request_beside_a_task(world):
    begin(world)
    world.claude.start()
    world.person.ask(control.AddTask("Build it", "Write b.py.", CRITERIA, "codex", (TESTS,)))
    until(world, lambda: world.codex.turn)
    text = world.watch.new_text()
    world.person.ask(control.Send("codex", text, text, "steer"))
    until(world, lambda: text in world.watch.got["codex"])
    world.accounts["codex"].squeeze(100)
    finish(world)
    assert world.counts["task.passed"] == 1


def run_backlog(world, *specs, builder=""):
    items = tuple(control.Item(f"item{number}", spec, CRITERIA, f"item{number}") for number, spec in enumerate(specs))
    terms = Terms("worktree", into=BRANCH, access=Access("sandbox"))
    world.person.orders.start(Backlog(control.StartRun(items, (), builder, (TESTS,), terms=terms, jobs=2), 0))


def two_tasks_conflict(world):
    """So there is a merge that succeeds at once, one that goes back, and one on top of another."""
    begin(world)
    run_backlog(world, "Write shared.py.", "Write shared.py.")
    until(world, lambda: len(world.watch.ends) == 2 and not world.watch.state.spent_worktrees)
    judge(world)
    assert [end.outcome for end in world.watch.ends.values()] == ["approved", "approved"]
    assert world.counts["merge.failed"] == 1
