"""Stage 4: fit each operation's guards, writes and responses."""
