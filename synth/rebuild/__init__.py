"""Building a farm again, with its own recordings and options and any new recordings. See docs/rebuilding.md."""

from toolfarm.synth.rebuild.run import Rebuilt, rebuild

__all__ = ["Rebuilt", "rebuild"]
