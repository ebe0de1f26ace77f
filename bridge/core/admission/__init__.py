"""From the person's order to tasks: what is built already, which branch a task joins, and on what terms.

An order is decided in two steps, since what git must be asked depends on the branch. `selection` finds what the
order is about, and the questions for git. With the answers among its `facts`, `preview` says what would come of the
order, which is all that a dry run shows, and `intake` records that. `exit_status` says what came of it.
"""
