"""Keeping secrets out of traces and farms, without breaking what refers to them."""

from toolfarm.replay.redaction.redactor import Redactor

__all__ = ["Redactor"]
