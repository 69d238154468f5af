"""What training and ranking see of a data set."""

import dataclasses

from scipy.sparse import csr_array

from smgjax.datasets.features import Features
from smgjax.datasets.retrieval.collection import Collection


@dataclasses.dataclass(frozen=True, eq=False)
class Holdout:
    """Pairs to learn from, and pairs to be scored on.

    Both are users × items with float32 values, sorted indices and no repeats. Every value of
    `train` is 1; a value of `held_out` is a positive relevance grade.

    Attributes:
        repeats: Whether an item that a user has in `train` may be ranked for them again.
        collection: In retrieval, where a user is a query and an item is a document.
    """

    train: csr_array
    held_out: csr_array
    repeats: bool = False
    collection: Collection | None = None
    features: Features | None = None
