"""The world that episodes start from: how the recordings relate to it, and records beyond those that they show."""
