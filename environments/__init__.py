"""What runs: farms, rules, state, episodes, tasks and grading. Synchronous, and free of any transport."""
