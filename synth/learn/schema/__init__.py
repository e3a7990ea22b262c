"""Stage 2: find the tables, their keys, and the places in results that show them."""
