"""Explaining single values from examples."""
