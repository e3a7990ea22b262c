"""What a task checks, and the gate that proves the checks sound."""
