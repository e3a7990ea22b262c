"""The tool graph: which calls depend on which, and the environments that it falls into."""
