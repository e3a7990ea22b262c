"""Spreading pure work over cores, or over a Ray cluster."""
