"""The keys of `--json` that the latest release's manual shows. No other key is pinned.

A shape is a dict of keys, in which `*` stands for any name. A list has the shape of its members. A key that ends
in `~` holds a sentence or a fact of the machine, so only its JSON type is pinned.
"""

VALUE, TYPE = "value", "type"


def keys(names="", **nested):
    return {name.rstrip("~"): TYPE if name.endswith("~") else VALUE for name in names.split()} | nested


def each(shape=VALUE):
    return {"*": shape}


ENTRY = keys("id kind since text~ agent task blocks command~ otherCommands~")
MESSAGE = keys("id seq at from to text state")
FINDING = keys("text file line severity reviewer")
CHECK_RUN = keys("label at inputHash tree outcome exitCode seconds output changed voided")
TASK = keys(
    "id name title by origin run kind state step outcome running needsYou parked halted after waitsFor quotaWait~ "
    "builder reviewer reviewers approvedBy actor worktree base into branch commit start snapshot tree caches summary "
    "round addedAt startedAt stepSince acceptedAt endedAt approvalHolds changedSinceApproval secondsLeft~",
    sessions=keys("name member role model effort joinedAt leftAt"),
    authors=keys("agents role files"),
    handovers=keys("at role from to"),
    files=keys("path status added removed"),
    guarded=keys("path status why"),
    leftOut=keys("path by"),
    setAside=keys("at reviewer snapshot files"),
    criteria=keys("id text body passed note"),
    findings=FINDING,
    notes=keys("at text"),
    plan=keys("text by criticism critic approvedAt edited"),
    reviews=keys("round at tree since"),
    verdicts=keys("round at reviewer verdict summary", results=keys("id passed note"), findings=FINDING),
    checks=keys("label command"),
    checkRuns=CHECK_RUN,
    setupRuns=CHECK_RUN,
    baselineRuns=CHECK_RUN,
    mergeRuns=CHECK_RUN,
    failedMerges=keys("at tip conflicts"),
    earlierEnds=keys("outcome endedAt branch commit"),
    attention=ENTRY,
)
TASK_IN_BRIEF = keys("id state files~ tokens cautions~")
TASK_UNDER_WAY = keys("id title step builder running")

WINDOW = keys("util resetEpoch burnRate burnConfident runwaySeconds depletedAtEpoch fiveHourWindowsLeft windowMinutes")
USAGE = keys(
    "gateUtil warnUtil remaining fetchedAt source ok stale rateLimitedUntil parsedVia", fiveHour=WINDOW, weekly=WINDOW
)
BUDGET = keys(
    "phase updatedAt paused pauseSide pauseReason~ resumeAfterEpoch gateState gateClosed overrideUntil driftPct "
    "lighter codexTier claudeAdvice~",
    claude=USAGE,
    codex=USAGE,
    dynamicPauseLine=each(),
    burnRate=each(each(keys("pctPerHour confident"))),
    runway=each(keys("seconds basis depletedAtEpoch")),
    accounts=each(keys("paused pauseReason~ resumeAfterEpoch needsPerson sessions room~", usage=USAGE)),
)
# An estimate, which a later release may improve.
FORECAST = keys("tasks~ basis~ taskSeconds~ windows~ deadline~")

TOKENS = keys("input cached output total")
COST = keys("cachedShare", tokens=TOKENS, byAgent=each(TOKENS), turnsWithUnknownUsage=each())
CRITERIA = keys("id text body")
ERROR = keys("ok error~ code~")

# By the first words of the command line. An error has the same keys everywhere.
ANSWERS = {
    "send": keys("id state answer"),
    "history": MESSAGE,
    "status": keys(
        "pairId~ cwd~ log~",
        daemon=keys("running pid~"),
        claude=keys("attached state route"),
        codex=keys("pid socket~ threadId state"),
        queued=each(),
        attention=ENTRY,
        agents=each(keys("kind account role member task step state since attached queued unattended")),
        task=TASK_UNDER_WAY,
        tasks=TASK_UNDER_WAY,
        runs=keys("id branch ended open until stalled"),
    ),
    "inbox": keys(entries=ENTRY | keys("pairId~ pair cwd~ waitedSeconds")),
    "budget": keys("pairId~", budget=BUDGET, forecast=FORECAST),
    "task add": keys(
        "format warnings~ backlog",
        task=keys("id title", criteria=CRITERIA),
        tasks=keys("name source title after format warnings~", criteria=CRITERIA),
        skipped=keys("name source reason"),
    ),
    "task list": keys(tasks=TASK),
    "task show": keys(task=TASK),
    "run": keys(
        "reason next branch id pid progress stop tasks~ followUps~ finished~ skipped~ payers~ forecast~ warnings~",
        task=TASK,
        attention=ENTRY,
    ),
    "review": keys("reason changedMeanwhile next", findings=FINDING, task=TASK, attention=ENTRY),
    "report": keys(
        "since running messages crashes",
        branches=keys("name merged open taken command~"),
        attention=ENTRY,
        finished=TASK_IN_BRIEF,
        open=TASK_IN_BRIEF,
        cost=COST,
        pauses=keys("agent cause reason~ since until"),
        queued=each(),
    ),
    "stats": COST
    | keys(
        "reworkShare",
        **dict.fromkeys(("bySession", "byModel", "byTask", "byStep"), each(TOKENS)),
        tasks=keys("approved accepted rejected cancelled medianTokens medianSeconds"),
        waitingSeconds=each(),
        runsStopped=each(),
    ),
}


def shape_of(command):
    shown = next((shape for start, shape in ANSWERS.items() if f"{command} ".startswith(f"{start} ")), {})
    return ERROR | shown


def shown(value, shape):
    """The value, less all that the manual does not show."""
    if shape == TYPE:
        return None if value is None else f"<{type_of(value)}>"
    if isinstance(value, list):
        return [shown(member, shape) for member in value]
    if isinstance(value, dict) and shape != VALUE:
        return {key: shown(value[key], part) for key in value if (part := shape.get(key, shape.get("*")))}
    return value


def type_of(value):
    return "number" if type(value) in (int, float) else type(value).__name__
