"""Issues in, pull requests out.

A task for a pull request ends as any other does, with a commit on which the checks have passed. Its `Pull` lives on:

    planned → push intended → pushed → opened → looked at, again and again → merged or closed
                   ↑__________________ a round ___________|

A round reopens the task: for feedback, to merge what has changed under it, or to carry its commit onto one that
somebody pushed first. So each head that we push has come through the one landing, and none rewrites another.

| Module     | Says                                                        |
|------------|-------------------------------------------------------------|
| `orders`   | what an order takes from a forge, and what its run follows  |
| `issues`   | which issues become tasks, and which wait                   |
| `stacks`   | what each task's work lies on                               |
| `landing`  | what the end of a task means for its pull request           |
| `effects`  | which push, post or look is due, and what its result means  |
| `looks`    | what is made of a pull request's state, CI and comments     |
| `feedback` | what the builder reads of those                             |
| `rounds`   | when a task is reopened                                     |
| `standing` | what needs the person, and whether a run is over            |
"""
