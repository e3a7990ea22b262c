"""One agent's private copy of some environments, with its call log and its faults."""
