"""Programming by example: find an expression that gives each example's wanted value."""
