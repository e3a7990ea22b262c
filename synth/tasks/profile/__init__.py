"""What the records and operations of a farm mean: inferred from its recordings, and open to correction."""
