"""Stories that need too many things at once for a few dozen seeds to meet them. No fault strikes but their own."""

from msgspec.structs import replace

from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Terms
from protocol.settings import Settings
from tests.simulation.disk import CALLS, NO_SERVER, REMOVES, TESTS
from tests.simulation.orders import BRANCH, CRITERIA, Backlog
from tests.simulation.run import calm, judge, night


def begin(world, **settings):
    world.stormy = world.has_habits = world.has_probe = False
    world.settings = Settings(**settings)
    for account in world.accounts.values():
        account.used = 0
    world.daemon.start()


def until(world, condition):
    deadline = world.now + 600
    while not condition():
        assert world.now < deadline, "the story never came to its point"
        world.run_for(0.02)


def finish(world):
    night(world)
    calm(world)
    judge(world)


def strike_once(world, *hazards, when=lambda: True):
    """Each in its turn."""

    def strikes(name):
        if name != next((hazard for hazard in hazards if not world.counts[hazard]), None) or not when():
            return False
        world.count(name)
        return True

    world.strikes = strikes


def claude_dies_with_two_messages(world, hooks_come_back=True):
    begin(world, filter_mode="full")
    world.person.send("codex")
    until(world, lambda: world.codex.turn)
    thread = world.person.terminal()
    for _ in range(2):
        world.codex.speak(thread, thread.running, "commentary")
    world.run_for(0.1)
    world.claude.start()
    until(world, lambda: len(world.claude.mind.in_hand) >= 2 and not world.watch.state.agents["claude"].mail.unread)
    world.claude.kill()
    world.run_for(0.3)
    world.claude.start()
    world.claude.has_hooks = hooks_come_back
    finish(world)


def claude_dies_with_its_hooks_off(world):
    begin(world)
    world.claude.start()
    world.claude.has_hooks = False
    world.claude.use_tools = lambda: iter([60])  # A long command.
    world.person.send("claude")
    until(world, lambda: world.counts["message.delivered transcript"])
    world.claude.kill()
    del world.claude.use_tools
    world.run_for(0.3)
    world.claude.start()
    world.claude.has_hooks = False
    finish(world)


def codex_begins_a_turn_late(world):
    begin(world, filter_mode="full")  # Or its answer may be quiet, and wait for company.
    strike_once(world, "accepted turn begins late")
    world.claude.start()
    world.person.send("codex")
    finish(world)


def a_task_is_cancelled_as_its_session_takes_mail(world):
    begin(world)
    run_backlog(world, "Write b.py.", builder="codex")
    until(world, lambda: "codex-t1" in world.servers and world.servers["codex-t1"].turn)
    text = world.watch.new_text()
    world.person.ask(control.Send("codex-t1", text, text, "steer"))
    asks = world.watch.state.agents["codex-t1"].work.asks
    until(world, lambda: any(ask.sender == "human" for ask in asks.values()))
    world.person.ask(control.CancelTask("t1"))
    finish(world)


def a_sessions_tools_die(world):
    begin(world)
    strike_once(world, "Codex's tools die")
    run_backlog(world, "Write b.py.", builder="codex")
    until(world, lambda: world.watch.ends)
    finish(world)


def a_push_is_dropped(world):
    begin(world)
    world.claude.start()
    world.person.send("claude")
    calm(world)
    strike_once(world, "dropped push")
    for _ in range(2):
        world.person.send("claude")
        world.run_for(1)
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


def run_backlog(world, *specs, builder="", after=(), serial_checks=False, checks=(TESTS,), jobs=2):
    """The last item comes `after` those that are named, as "item0"."""
    items = [control.Item(f"item{number}", spec, CRITERIA, f"item{number}") for number, spec in enumerate(specs)]
    items = (*items[:-1], replace(items[-1], after=after))
    terms = Terms("worktree", into=BRANCH, access=Access("sandbox", serial_checks=serial_checks))
    world.person.orders.start(Backlog(control.StartRun(items, (), builder, checks, terms=terms, jobs=jobs), 0))
    until(world, lambda: world.watch.state.runs)


def two_tasks_conflict(world):
    """So there is a merge that succeeds at once, one that goes back, and one on top of another."""
    begin(world)
    run_backlog(world, "Write shared.py.", "Write shared.py.")
    until(world, lambda: len(world.watch.ends) == 2 and not world.watch.state.board.spent_worktrees)
    judge(world)
    assert [end.outcome for end in world.watch.ends.values()] == ["approved", "approved"]
    assert world.counts["merge.failed"] == 1


def two_tasks_fail_together(world):
    begin(world)
    run_backlog(world, f"Write b.py {CALLS}.", f"Write c.py {REMOVES}.", "Write d.py.")
    finish(world)
    assert (world.counts["branch moved"], world.counts["merge.failed"]) == (3, 1)


def a_task_in_the_middle_of_the_line_fails(world):
    """The checks of merges wait until all three are in line."""
    begin(world)
    world.repository.merges_wait = True
    run_backlog(world, f"Write b.py {CALLS}.", f"Write c.py {REMOVES}.", "Write d.py.", jobs=3)
    until(world, lambda: sum(bool(task.candidate) for task in world.watch.state.tasks.values()) == 3)
    world.repository.merges_wait = False
    finish(world)
    assert (world.counts["branch moved"], world.counts["merge.failed"]) == (3, 1)


def two_tasks_share_a_database(world):
    begin(world)
    run_backlog(world, "Write b.py.", "Write c.py.", serial_checks=True)
    finish(world)
    assert world.counts["branch moved"] == 2


def a_branch_is_squashed_rebased_and_thinned(world):
    """With a commit of the person's on it, and a conflict. Then the same backlog is run again."""
    begin(world)
    orders, repository = world.person.orders, world.repository

    def settle(resets):
        def is_over():
            state = world.watch.state
            return world.counts["branch.reset_ended"] == resets and not (state.tasks or state.board.spent_worktrees)

        until(world, is_over)

    run_backlog(world, "Write b.py.", "Write c.py.", "Write shared.py.", after=("item1",))
    settle(0)
    repository.commit_by_hand(BRANCH, "own.py")
    repository.person_squashes(BRANCH, 1)
    orders.mornings.commit("shared.py")
    orders.mornings.rebase()
    settle(1)
    orders.mornings.drop("t3")
    settle(2)
    orders.run_again()
    world.run_for(5)
    judge(world)
    assert {"b.py", "c.py", "own.py"} <= (files := repository.snapshots[repository.branches[BRANCH]]).keys()
    assert files["shared.py"].startswith("by day")


def a_test_flakes_on_the_work(world):
    begin(world)
    strike_once(world, "flaky test", when=lambda: world.counts["task.reported"])
    run_backlog(world, "Write b.py.", "Write c.py.")
    finish(world)
    assert (world.counts["flaky test"], world.counts["branch moved"], world.counts["task.reported"]) == (1, 2, 2)


def the_database_is_restarted_under_the_work(world):
    begin(world)
    run_backlog(world, "Write b.py.")
    until(world, lambda: world.counts["task.reported"])
    world.repository.database_back_at = world.now + 60
    night(world)
    assert (world.counts["branch moved"], world.counts["task.reported"]) == (1, 1)


def the_database_is_down_all_night(world):
    begin(world)
    run_backlog(world, "Write b.py.", "Write c.py.", checks=(world.person.orders.broken_check(NO_SERVER),))
    finish(world)
    assert (world.counts["branch moved"], world.counts["task.reported"]) == (2, 2)


def one_task_comes_after_another(world):
    begin(world)
    run_backlog(world, "Write b.py.", "Write c.py.", after=("item0",))
    finish(world)
    assert world.counts["branch moved"] == 2


def the_daemon_dies_as_the_branch_moves(world):
    begin(world)
    strike_once(world, "crash after work on files", when=lambda: world.counts["branch moved"])
    run_backlog(world, "Write b.py.")
    finish(world)
    assert world.counts["daemon.started"] == 2


def a_backlog(habit):
    def story(world):
        begin(world)
        strike_once(world, habit)
        run_backlog(world, "Write b.py.")
        finish(world)
        assert (world.counts[habit], world.watch.ends["t1"].outcome) == (1, "approved")

    return story


def the_daemon_dies_as_the_old_tests_run(world):
    """The task is cancelled before any job could put its tests back."""
    begin(world)
    strike_once(world, "builder changes a test")
    run_backlog(world, "Write b.py.")
    until(world, lambda: world.repository.swaps)
    world.daemon.crash()
    world.person.ask(control.CancelTask("t1"))
    finish(world)
    assert world.counts["old tests put back after a crash"] == 1 and not world.repository.swaps


def a_task_in_place(habit):
    def story(world):
        begin(world)
        strike_once(world, habit)
        world.claude.start()
        world.person.ask(control.AddTask("Build it", "Write b.py.", CRITERIA, "codex", (TESTS,)))
        world.run_for(1)
        finish(world)
        assert (world.counts[habit], world.watch.ends["t1"].outcome) == (1, "approved")

    return story


def the_providers_fail(fault):
    def story(world):
        begin(world)
        run_backlog(world, "Write a1.py.", "Write a2.py.", builder="codex")
        until(world, lambda: any(body.turn for body in world.bodies()))
        world.accounts["codex"].break_down(fault, 1500)
        world.accounts["claude"].break_down(fault, 700)
        night(world)
        assert world.counts["run.ended approved"] == 1  # With nobody there.
        finish(world)

    return story
