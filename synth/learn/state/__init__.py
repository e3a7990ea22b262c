"""Stage 3: estimate the initial rows, and the state before each recorded call."""
