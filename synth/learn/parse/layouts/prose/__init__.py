"""Read prose as the value that the service would have returned, had it answered in JSON."""

from toolfarm.synth.learn.parse.layouts.prose.templates import read_prose

__all__ = ["read_prose"]
