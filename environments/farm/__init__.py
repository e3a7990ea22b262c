"""A farm on disk: opening it, writing it and describing it."""
