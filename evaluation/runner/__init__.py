"""Running an agent over a suite, and resuming where an earlier run stopped."""

from toolfarm.evaluation.runner.run import evaluate

__all__ = ["evaluate"]
