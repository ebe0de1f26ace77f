"""The person's side of a run. The run itself is the daemon's.

`options` are what the person typed, and `plan` makes a request of them and of the specs. `preflight` refuses what
cannot work. `follow` sends the request and reads the log until the run stops, while `progress` tells what happens.
`result` and `review_result` then say what came of it.
"""
