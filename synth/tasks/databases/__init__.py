"""Tasks for environments whose tools take SQL."""
