"""Regression tasks: one for each recorded session, in the user's own words and from the state in which it began."""
