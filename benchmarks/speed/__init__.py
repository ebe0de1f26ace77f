"""`make bench`: whole processes, 200-character messages, and each figure beside a baseline from the same run."""
