"""Track which rows are excluded, and why."""

import numpy as np

from bayes_rt.utils.errors import InputError
from bayes_rt.utils.typing import Array


class ExclusionMask:
    """A mask of the included rows, and a count of the others under their first reason."""

    def __init__(self, row_count: int) -> None:
        self.is_included = np.ones(row_count, bool)
        self.count_by_reason: dict[str, int] = {}

    def exclude(self, mask: Array, reason: str) -> None:
        """Exclude the rows in `mask`, and raise InputError if none remains.

        `reason` completes the phrase "N trials ...", as in "without an RT".
        """
        if row_count := int((mask & self.is_included).sum()):
            self.count_by_reason[reason] = row_count
            self.is_included &= ~mask
        if not self.is_included.any():
            summary = "; ".join(f"{count:,} {text}" for text, count in self.count_by_reason.items())
            raise InputError(f"No trials are left ({summary or 'the table has no rows'}).")
