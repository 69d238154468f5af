"""What training and ranking see of a data set."""

import dataclasses

import numpy as np
from scipy.sparse import csr_array

from smgjax.datasets.events import Events
from smgjax.datasets.parts import Parts


@dataclasses.dataclass(frozen=True, eq=False)
class Holdout(Parts):
    """Pairs to learn from, and pairs to be scored on.

    Both are users × items with float32 values, sorted indices and no repeats. Every value of
    `train` is 1; a value of `held_out` is a positive relevance grade.

    Attributes:
        events: In a log, the rows behind `train`. Where the split is in time, none is from after
            its cut, even if its pair was first seen before.
        seen: The pairs that users have had, if there are more than `train`.
    """

    train: csr_array
    held_out: csr_array
    events: Events | None = None
    seen: csr_array | None = dataclasses.field(default=None, kw_only=True)

    @property
    def excluded(self) -> csr_array:
        """The pairs that no ranking may hold."""
        seen = self.train if self.seen is None else self.seen
        seen = csr_array(seen.shape, dtype=np.float32) if self.repeats else seen
        return seen if self.selves is None else seen.maximum(self.selves)
