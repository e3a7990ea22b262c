"""Tasks, suite files and grading."""
