"""Ordinary tasks: a walk, put into words and given its assertions."""
