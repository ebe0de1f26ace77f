"""Where quota readings come from and what pairs share about an account: the I/O around the budget."""
