"""A farm as source: its tables, rows, layouts and rules as text to edit, check and apply. See docs/editing.md."""
