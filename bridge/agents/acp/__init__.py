"""One adapter for every agent that speaks the Agent Client Protocol (ACP), version 1.

`adapter` keeps a process running while there is work. `conversation` opens its session and settles what the last
process left in doubt, and `turn` follows one prompt. What differs between the agents is all in `dialects`.
"""
