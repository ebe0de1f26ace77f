"""A deterministic simulator: the production daemon, in one thread, on a virtual clock, against modelled agents.

    python -m tests.simulation --seeds 300     # new seeds, and what they injected
    python -m tests.simulation --seed 17       # one seed, with its trace

`world` has the clock and the dice, and `stage` one seed's cast. `daemon` runs the real daemon on the `parts` and the
`disk` that are simulated. `codex`, `claude` and `acp` are the agents' programs, `mind` is their model, and
`person` gives the `orders`. `run` plays a seed, `watch` witnesses it, and `checkers` and `task_checkers` judge it.
"""
