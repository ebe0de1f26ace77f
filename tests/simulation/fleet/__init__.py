"""Several simulated machines, each with the production daemon, on one clock and with a modelled broker between them.

    python -m tests.simulation --fleet --seeds 40

`machines` is the cast, `broker` the way between them, `run` plays a seed, and `checkers` judge it.
"""
