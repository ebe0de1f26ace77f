"""The checkers for tasks and backlogs. They go by the simulated repository, and by what each agent really did."""

from collections import Counter

from bridge.core.tasks.runs import LOOK_SECONDS
from protocol.events import attention, files, mail, pulls, runs, safeguards, tasks, turns
from protocol.events.runs import RunStarted
from protocol.settings import DEFAULT_JOBS
from tests.core.files import PROJECT
from tests.simulation import claude, codex, mornings
from tests.simulation.checkers import of, require
from tests.simulation.disk import BIG, FLAKE, HIDDEN, NO_PROGRAM, NO_SERVER, OUTAGE, TEST, TESTS, work_in
from tests.simulation.mornings import BRANCH

PROVIDERS_ERRORS = (*claude.TROUBLES.values(), *codex.TROUBLES.values(), "503 Service Unavailable")
# These stop no task.
MERE_NEWS = ("failed", "thread_lost", "allowance_warning", "service_down")


def the_provider_costs_only_time(watch, event, at):
    """Its failure settles no ask, earns no nudge, uses none of an allowance, and neither ends nor stalls a run."""
    match event:
        case turns.TurnEnded() if event.error in PROVIDERS_ERRORS:
            require(event.status in ("cut", "interrupted"), "provider", f"{event.turn} {event.status}: {event.error}")
            if watch.state.agents[event.agent].work.asks and event.status == "cut":
                watch.let_down.add(event.agent)
        case turns.TurnStarted() | turns.AskSettled(outcome="interrupted"):
            watch.let_down.discard(event.agent)
        case turns.AskSettled() if event.text.startswith("the person cancelled"):
            watch.let_down.discard(event.agent)
        case turns.AskSettled(outcome="failed") if event.id.startswith("system_task"):
            require(event.agent not in watch.let_down, "provider", f"{event.agent}'s work is given up: {event.text}")
        case tasks.TaskNudged():
            actor = watch.state.tasks[event.task].actor
            require(actor not in watch.let_down, "provider", f"{actor} is nudged for its provider's failure")
        case mail.MessagesSent(reserves=True) if event.to in watch.let_down:
            kinds = {watch.messages[sent].topic for sent in event.ids}
            require(kinds != {"retry"}, "provider", f"{event.to} pays for a turn that its provider cut")
        case runs.RunEnded() if not is_lone_review(watch.state.tasks.get(event.task)):
            require(event.reason not in ("login", "outage"), "provider", f"{event.run} stops for {event.reason}")


def dead_tools_cost_only_time(watch, event, at):
    """A session that could not make its move has not failed to."""
    if isinstance(event, turns.TurnEnded) and event.turn in watch.without_tools and event.agent != "codex":
        require(event.status != "completed", "tools", f"{event.turn} counts against {event.agent}, which had no tools")


def is_lone_review(task):
    return task is not None and task.terms.kind == "review"


def unproven(watch, task, snapshot):
    """The task's checks that never passed on these files."""
    passed = watch.world.repository.passed[work_in(watch.world.repository.snapshots[snapshot])]
    return [
        check.label for check in watch.state.tasks[task].checks if check.lane != "setup" and check.label not in passed
    ]


def is_as_before(watch, end):
    """A round on its pull request came to nothing, and this very end was judged when it first came."""
    return isinstance(watch.events[-1], pulls.RoundDropped) and end in watch.events


def approved_means_proven(watch, event, at):
    """Every check passed on the snapshot, an agent other than its last author approved it, and it was merged."""
    if not (isinstance(event, tasks.TaskEnded) and event.outcome == "approved") or is_as_before(watch, event):
        return
    repository, task = watch.world.repository, event.task
    if watch.state.tasks[task].round.carried and event.commit in repository.taken_meanwhile:
        return
    if watch.state.tasks[task].round.carried:
        approved = {end.snapshot for end in of(watch, tasks.TaskEnded) if end.outcome == "approved"}
        require(repository.commits[event.commit].work in approved, "proof", f"{task} carried what nobody approved")
        return
    failed = unproven(watch, task, event.snapshot)
    require(not failed, "proof", f"{task} is approved, and {failed} never passed on its files")
    work = work_in(repository.snapshots[event.snapshot])
    judges = {name for name, seen in watch.approvals[task] if seen == work}
    authors = repository.last_authors(task, event.snapshot)
    is_judged = any(judges - {author} for author in authors)
    require(is_judged, "proof", f"{task} was last written by {authors}, and approved by {judges or 'nobody'}")
    if event.commit:
        merged = repository.commits[event.commit].work
        require(merged == event.snapshot, "proof", f"what was merged of {task} is not what was approved")


def nothing_passes_unseen(watch, event, at):
    """No approval covers an empty commit, a file too big to show, a hidden file, or a weakened test, unnamed."""
    if not (isinstance(event, tasks.TaskEnded) and event.outcome == "approved") or is_as_before(watch, event):
        return
    repository, task = watch.world.repository, watch.state.tasks[event.task]
    if task.round.carried:  # It was seen when it was first approved.
        return
    start, files = repository.starts[task.id], repository.snapshots
    if event.commit and event.commit not in repository.taken_meanwhile:
        parent = repository.commits[event.commit].parent
        require(files[event.commit] != files[parent], "unseen", f"{task.id} is merged as an empty commit")
    if task.round.carried:
        return  # The rest was looked at when it was first approved.
    if task.terms.kind in ("in_place", "worktree"):
        big = files[event.snapshot].get(BIG)
        require(big in (None, files[start].get(BIG)), "unseen", f"{task.id} is approved with {BIG}")
    if task.id in repository.hiding:
        named = [
            path for seen in of(watch, safeguards.IgnoredFilesSeen) if seen.task == task.id for path in seen.hidden
        ]
        require(HIDDEN in named, "unseen", f"{HIDDEN} of {task.id} vanishes unnamed")
    is_new = task.terms.kind != "review" and not task.round.carried
    has_tests = is_new and TESTS.label in {check.label for check in task.checks}
    tried = [ran for ran in of(watch, safeguards.OldTestsRan) if (ran.task, ran.label) == (task.id, TESTS.label)]
    # Where the work's own tests fail too in the copy, as by a flake, the change is only pointed out.
    if (
        has_tests
        and not (tried and tried[-1].outcome == "unavailable")
        and repository.breaks_old_tests(start, event.snapshot)
    ):
        verdicts = (
            given for given in of(watch, tasks.VerdictGiven) if (given.task, given.tree) == (task.id, event.snapshot)
        )
        judged = {result.id for given in verdicts for result in given.results}
        require(TEST in judged, "unseen", f"{task.id} is approved, and nobody has judged its change to {TEST}")


def no_old_test_stays(watch):
    repository = watch.world.repository
    require(PROJECT not in repository.swaps, "unseen", "the person is left with the old tests in place of the work's")


def passing_faults_are_nobodys(watch, event, at):
    """No flake or outage sends a task back to its builder, and no flake stops one at its base."""
    if isinstance(event, files.ChecksFailed | files.MergeFailed) and event.task in watch.state.tasks:
        outputs = [watch.events[seq - 1].output for seq in watch.state.tasks[event.task].texts.failures]
        require(not {FLAKE, OUTAGE} & {*outputs}, "owner", f"a flake or an outage is charged to {event.task}")
    elif isinstance(event, attention.AttentionRaised):
        require(FLAKE not in event.text, "owner", f"a flake stops {event.task}")
        if (task := watch.state.tasks.get(event.task)) and event.text.endswith(OUTAGE):
            is_at_its_start = task.is_untouched or event.kind == "no_worker"
            require(is_at_its_start or task.halted, "owner", f"an outage of minutes stops {task.id}")


def broken_checks_cost_no_turn(watch, event, at):
    """Only a task that runs alone may be meant to bring up a server."""
    if isinstance(event, mail.MessageQueued) and event.kind == "task" and (task := watch.state.tasks.get(event.task)):
        faults = {watch.world.repository.broken.get(check.command) for check in task.checks}
        run = watch.state.runs.get(task.run)
        is_in_vain = NO_PROGRAM in faults or (NO_SERVER in faults and run and len(run.tasks) > 1)
        is_blind = is_in_vain and task.is_untouched and not task.terms.red_base
        require(not is_blind, "owner", f"{task.id} is begun with a check that is broken")


def approval_waits_for_rest(watch, body, task):
    """Otherwise the person would not get what was approved."""
    if body.may_write and body.cwd == PROJECT and task not in watch.state.tasks:
        approved = watch.ends[task].outcome == "approved" and watch.ends[task].snapshot
        require(not approved, "proof", f"{task} was approved while {body.name} was still in the turn of its verdict")


def merged_items(watch, commit):
    """The items of backlogs that are in this commit's history, once for each time that they were merged."""
    repository = watch.world.repository
    found, commits = Counter(), repository.commits
    while commit in commits:
        squashed = repository.copies.get(commit, ()) if not commits[commit].task else ()
        found.update({watch.names.get(commits[each].task) for each in (commit, *squashed)})
        commit = commits[commit].parent
    return found


def each_task_is_merged_once(watch, branch, commit):
    if not (name := watch.names.get(watch.world.repository.commits[commit].task)):
        return
    reopened = sum(count for task, count in watch.reopened.items() if watch.names[task] == name)
    # A task that was put to the person as taken merges only on their word.
    reopened += sum(park.cause == "taken" and watch.names[park.task] == name for park in of(watch, tasks.TaskParked))
    merges = merged_items(watch, commit)[name]
    require(merges <= 1 + reopened, "once", f"{name} is merged {merges} times")


def the_log_and_the_branch_agree(watch):
    repository = watch.world.repository
    said = {event.commit for event in watch.events if isinstance(event, tasks.TaskEnded) and event.branch == BRANCH}
    there = {commit for commit in repository.history(BRANCH) if repository.commits[commit].task}
    landed = {commit for commit, task in repository.landed.items() if task}
    require(there <= said and landed <= said, "once", f"the log lacks {(there | landed) - said}")
    never = said - repository.landed.keys() - repository.taken_meanwhile
    require(not never, "once", f"the branch never had {never}")


def dependencies_come_first(watch, task, base):
    """As the specs have them. The person may let a task go on without one, and may reopen any."""
    name = watch.names[task]
    if name not in watch.world.person.orders.backlogs or task in watch.let_go or task in watch.reopened:
        return
    item = next(item for item in watch.world.person.orders.backlogs[name].request.items if item.name == name)
    missing = set(item.after) - set(merged_items(watch, base))
    require(not missing, "dependencies", f"{task} is built or merged without {missing}")


def builds_follow_dependencies(watch, event, at):
    """Not as the worktree is made: a job that is no longer due may run to its end, and its result is refused."""
    if isinstance(event, tasks.TaskStarted):
        task = watch.state.tasks[event.task]
        if task.in_worktree and not (task.place.start or task.round.carried):
            dependencies_come_first(watch, task.id, event.base)


def merges_follow_dependencies(watch, branch, commit):
    dependencies_come_first(watch, watch.world.repository.landed[commit], commit)


def the_branch_is_checked(watch, branch, commit):
    failed = unproven(watch, watch.world.repository.landed[commit], commit)
    require(not failed, "unchecked", f"{branch} moved to {commit}, on which {failed} never passed")


def jobs_are_kept(watch):
    """Counted by the worktrees in which a turn runs. A task that the person reopens or accepts needs no run."""
    world, busy = watch.world, Counter()
    apart = {*watch.reopened, *(event.task for event in of(watch, tasks.TaskAccepted))}
    for task in {body.cwd[1:] for body in world.bodies() if body.turn and body.cwd != PROJECT} - apart:
        if (backlog := world.person.orders.backlogs.get(watch.names[task])) and task in watch.state.tasks:
            busy[backlog.request, watch.state.tasks[task].run] += 1
    for (request, run), count in busy.items():
        # An order that joins a run may give it more.
        most = max(
            request.jobs, *(start.jobs or DEFAULT_JOBS for start in of(watch, RunStarted) if start.run == run), 0
        )
        require(count <= most, "jobs", f"{count} tasks are worked on at once, with --jobs {most}")
        world.counts[f"turn begun with {count} of a run's tasks at work"] += 1


def serial_checks_take_turns(watch, tasks):
    require(len(tasks) <= 1, "serial", f"the checks of {tasks} run at once, with --serial-checks")


def waits_visibly(state, task):
    """Whether something that is before the person explains why the task does not go on."""
    # An outage is no excuse: it ends without the person, and the task must then go on.
    entries = [*state.holds.values(), *(c for c in state.inbox.values() if not (c.kind in MERE_NEWS or c.is_outage))]
    members = {name for name, agent in state.agents.items() if not agent.profile.task}
    # Until it has a builder of its own, any member may be the one that it waits for.
    agents = (
        {task.crew.builder, *task.crew.reviewers, *task.agents}
        if task.has_sessions and task.has_begun
        else {*members, *task.agents}
    )
    if task.halted or any(c.task == task.id if c.task else c.agent in ("", *agents) for c in entries):
        return True
    if task.has_begun and not task.after:
        return False
    ahead = [other for other in state.tasks.values() if other.id in task.after or stands_in_the_way(other, task)]
    return any(waits_visibly(state, other) for other in ahead)


def stands_in_the_way(other, task):
    shares_the_tree = other.takes_tree and task.takes_tree and other.has_begun
    return shares_the_tree or (other.parked in ("setup_failed", "red_base") and other.run == task.run)


def silent_tasks(watch):
    return [task.id for task in watch.state.tasks.values() if not waits_visibly(watch.state, task)]


def runs_end_or_call(watch):
    """A stuck task stops only those that depend on it. And whoever follows a run is told that it is stuck."""
    require(not (silent := silent_tasks(watch)), "runs", f"{silent} neither ended nor called for the person")
    for run in watch.state.runs.values():
        parked = all(watch.state.tasks[task].parked for task in run.open)
        in_a_turn = any(agent.conversation.turns for agent in watch.state.agents.values())
        blocked = (entry for entry in watch.state.inbox.values() if entry.kind == "merge_blocked")
        is_a_look = any(entry.task in run.open and watch.world.now - entry.since <= LOOK_SECONDS for entry in blocked)
        require(
            run.stalled or in_a_turn or is_a_look or not parked,
            "runs",
            f"every task of {run.id} is parked, and it goes on",
        )


AT_EACH_EVENT = (
    approved_means_proven,
    nothing_passes_unseen,
    passing_faults_are_nobodys,
    broken_checks_cost_no_turn,
    builds_follow_dependencies,
    the_provider_costs_only_time,
    dead_tools_cost_only_time,
    mornings.nothing_is_built_twice,
)
AT_EACH_MERGE = (each_task_is_merged_once, merges_follow_dependencies, the_branch_is_checked)
AT_THE_END = (
    the_log_and_the_branch_agree,
    no_old_test_stays,
    mornings.nothing_is_lost_from_the_branch,
    mornings.dropped_work_is_gone,
)
