"""The rows behind a matrix of pairs: when each happened, and so how often each pair did."""

import dataclasses

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


@dataclasses.dataclass(frozen=True, eq=False)
class Events:
    """One entry of each array for each row of a log, sorted by user and then by item.

    Attributes:
        shape: Users × items.
        times: None if the source has none.
        dated: Whether `times` are seconds since 1970. Otherwise their unit is unknown.
    """

    shape: tuple[int, int]
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    times: NDArray[np.float64] | None = None
    dated: bool = False

    def counts(self) -> csr_array:
        """How many rows each pair has, as float32."""
        ones = np.ones(len(self.users), np.float32)
        return csr_array((ones, (self.users, self.items)), shape=self.shape)

    def among(self, users: NDArray[np.integer], items: NDArray[np.integer]) -> "Events":
        """The events of these users with these items, renumbered by their places. Both ascend."""
        rows = np.isin(self.users, users) & np.isin(self.items, items)
        return Events(
            (len(users), len(items)),
            np.searchsorted(users, self.users[rows]).astype(np.int32),
            np.searchsorted(items, self.items[rows]).astype(np.int32),
            None if self.times is None else self.times[rows],
            self.dated,
        )
