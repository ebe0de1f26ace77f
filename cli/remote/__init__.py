"""`--on DESTINATION`. The command line runs on the server as it was typed, so no command has code for it.

`home` sends it, after `request` has found what in it means something only here. `visit` runs it there, and
`runs/retelling` tells what the person has missed. `bridge/fleet/ssh` is the way between them.
"""
