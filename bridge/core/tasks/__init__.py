"""Tasks, from the person's order to the merged commit.

    draft → queued → [planning] → building → checking → reviewing → [merging] → ended
                                     ↑___________|___________|___________|

`phases` has every transition, and `merge_queue` the order of merges.

At any moment a task waits for one thing: an agent's move (`moves`), which `flow` asks for; a job on its files
(`jobs`), whose result `outcomes` takes in; a place to run (`scheduling`); or the person (`orders`).

Nothing is believed of "the files as they are". Whenever the agents come to rest the task is `stale`, until a
snapshot is taken. Checks and verdicts count for that snapshot alone, and are dropped when another replaces it. So a
task is approved only if, with all its agents at rest, the latest snapshot has passed every check and has the approval
of an agent other than its last author.
"""
