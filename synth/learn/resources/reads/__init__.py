"""What each call answers: selections, views, envelopes and refusals."""
