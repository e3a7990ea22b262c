"""A limit on the search, counted in work so that the same recordings always give the same layouts."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class Budget:
    """Once it is spent, whatever has not been taken apart stays one string."""

    left: int = 6_000_000

    def spend(self, work: int) -> bool:
        self.left -= work
        return self.left >= 0
