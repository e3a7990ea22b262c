"""Stage 1: split tools into operations, and read each result as a JSON value with an outcome."""
