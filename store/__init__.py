"""The SQLite log, and where a pair's files live."""
