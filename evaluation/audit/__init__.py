"""How well a farm, or any MCP server, stands in for a real service."""

from toolfarm.evaluation.audit.layers import Audit, audit
from toolfarm.evaluation.audit.targets import Launcher

__all__ = ["Audit", "Launcher", "audit"]
