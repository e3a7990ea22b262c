"""What each write does."""
