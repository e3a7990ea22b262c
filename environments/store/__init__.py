"""An environment's records: in SQLite, and under an episode's changes."""
