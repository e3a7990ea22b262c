"""The signal that a draft is given up."""


class Stuck(Exception):
    """A walk or a plan cannot go on this way. `reason` is what the user's report counts; `detail` is for an author."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason, self.detail = reason, detail
