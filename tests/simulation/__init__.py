"""A deterministic simulator: the production daemon, in one thread, on a virtual clock, against modelled agents.

    python -m tests.simulation --seeds 300     # many seeds, and what they injected
    python -m tests.simulation --seed 17       # one seed, with its trace

`world` has the clock and the dice, `daemon` puts the real daemon on them, `codex`, `claude` and
`person` are the models, `run` plays one seed, and `checkers` judges it.
"""
