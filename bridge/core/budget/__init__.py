"""The budget policy: pure functions of a ledger, which is folded from the log, and a time."""
