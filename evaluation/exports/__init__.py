"""Training data from runs, and suites in other harnesses' formats."""
