"""From JSON records to traces: a module for each format, and `table` to list them."""
