"""Learning a service whose tools take SQL: its schema, rows and layouts. docs/sql.md describes the method."""
