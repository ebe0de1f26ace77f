"""What a command that runs the agents' code may read, write, reach and inherit.

`policies` makes every rule, and puts them in one `Policy`. Bubblewrap, Seatbelt, Claude Code and Codex each get a
translation of that value, and add no rule of their own. It is a guard rail against accidents and cut corners, not a
boundary against a determined attacker.
"""
