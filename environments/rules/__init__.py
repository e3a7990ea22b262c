"""The rule language: a small subset of Python's syntax that is parsed into data and never run as Python."""
