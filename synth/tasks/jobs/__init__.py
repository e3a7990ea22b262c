"""The general jobs from which Pro tasks are drawn with no model. Each writes a plan from the profile."""
