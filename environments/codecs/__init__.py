"""Codecs: a layout says how a JSON value becomes a tool's result, exactly as the service would write it."""

from toolfarm.environments.codecs.result import Layout, encoder

__all__ = ["Layout", "encoder"]
