"""The person's side of a run. The run itself is the daemon's.

`options` are what the person typed, and `proposal` makes an order of them and of the specs. `preflight` refuses what
cannot work. `follow` sends the order and reads the log until the run stops, while `progress` tells what happens.
`result` and `review_result` then say what came of it.
"""
