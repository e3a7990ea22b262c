"""What a task says."""
