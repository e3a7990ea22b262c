"""What a task does: the calls that solve it, and where each argument comes from."""
