"""Stage 5: write rules, replay tables and the evidence for each."""
