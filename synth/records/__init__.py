"""Keeping a model's records in step with what the recordings show, whoever wrote its rules."""
