"""What was recorded: traces, the formats they come in, redaction and replay tables."""
