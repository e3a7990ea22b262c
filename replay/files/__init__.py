"""From a path to JSON values: everything about how a file was saved, and nothing about what it means."""
