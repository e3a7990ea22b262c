"""The episodes that a worker holds, and how they outlive it."""
