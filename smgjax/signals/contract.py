"""The contract of a signal, and what signals share."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.holdout import Holdout

Arrays = Mapping[str, NDArray[Any]]
Scores = NDArray[np.floating]

BLOCK_FLOATS = 2**22


@dataclasses.dataclass(frozen=True)
class Signal:
    """A similarity that is computed from the training pairs, and read for any history.

    Attributes:
        fit: `fit(holdout, tick, **settings)` gives the arrays. A long one calls `tick` with the
            share that is done, and is stopped there if it cannot end in time.
        score: From the arrays and some users' histories to a row of scores for each. A single row
            stands for every user.
        settings: Where their tuning starts. Each is a positive number.
        histories: A row for each user, which is all that `score` reads of them.
        unsuited: Why it cannot rank for that data, if it cannot.
        bytes: The memory that a fit takes, given the users, the items and the pairs.
        work: Likewise its time, in dense multiply-adds. The cheapest signal is fitted first.
    """

    fit: Callable[..., Arrays]
    score: Callable[[Arrays, csr_array], Scores]
    settings: Mapping[str, float] = dataclasses.field(default_factory=dict)
    histories: Callable[[Holdout], csr_array] = lambda holdout: holdout.train
    unsuited: Callable[[Holdout], str | None] = lambda holdout: None
    bytes: Callable[[int, int, int], float] = lambda users, items, pairs: 0
    work: Callable[[int, int, int], float] = lambda users, items, pairs: 0


def needs_history(holdout: Holdout) -> str | None:
    return "a held-out query has no pairs" if holdout.by_query else None


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows, each with a bounded number of entries."""
    size = max(1, BLOCK_FLOATS // width)
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


def packed(name: str, matrix: csr_array) -> dict[str, NDArray[Any]]:
    parts = ("data", "indices", "indptr", "shape")
    return {f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in parts}


def unpacked(name: str, arrays: Arrays) -> csr_array:
    parts = tuple(arrays[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
    return csr_array(parts, shape=tuple(arrays[f"{name}_shape"]))
