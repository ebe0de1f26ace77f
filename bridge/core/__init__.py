"""The pure core: no clock, no randomness, no I/O.

`evolve` folds an event into the `State` and never decides. `decide` turns a command into events,
and the rules in `react` yield what the state calls for next. Both are generators: the driver folds
each event before it asks for the next one, so a decision always sees its own earlier steps and
never writes to the state itself.

Nothing here is remembered outside the log. After a crash the daemon replays it, tells the core what
the agents report, and the same rules carry on.

This package's `__init__` imports nothing, since the hot queries need only `state` and `evolve`.
"""
