"""Suites inside other tools: Inspect AI, TRL and pytest. Each module is imported only by its own users."""
