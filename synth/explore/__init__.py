"""Driving a disposable real server to record what a farm needs: `loop.explore` is the entry point."""
