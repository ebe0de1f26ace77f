"""Tasks on other machines. `home` gives them out, and a `worker` has its own ordinary rules build them.

    queued → offered → granted → fetched → received → landed
       ↑________|_________|  ↑________________|
          taken back              returned

Home's log alone says who holds a task. Each offer begins an attempt, a worker starts only on the grant, and whatever
it says of another attempt is ignored. A task is taken back when its worker refuses it, has lost it, or is gone.

Meanwhile the task's place at home is `Remote`, and it is not among the working tasks, so no rule of home's acts on
it. Its phase and its proof follow the `copies` of the worker's events. So home sees for itself that what is delivered
was proven. It then lays the commit into a worktree, and the task lands as any other, checks and all.

Only `state`, `places`, `instructions` and `gate` are loaded on a machine that stands alone.
"""
