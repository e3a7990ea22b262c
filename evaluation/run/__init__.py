"""One run: its trials, and what is stored of them."""
