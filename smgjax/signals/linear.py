"""What most signals are made of: degrees, and a history multiplied by a chain of matrices."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.kernels import sparse
from smgjax.signals.contract import BLOCK_FLOATS, Arrays, Scores

POWERS = tuple(round(0.1 * tenths, 1) for tenths in range(-5, 16))
"""The ladder of a degree's power."""

_RIDGE = 1e-3

matmul = jax.jit(functools.partial(jnp.matmul, precision="highest"))


def chain(*factors: Any) -> Arrays:
    """The arrays of a signal whose score is the history times these, sparse or dense."""
    return {f"factor_{place}": each for place, each in enumerate(factors)}


def factors_of(arrays: Arrays) -> Iterator[Any]:
    names = (f"factor_{place}" for place in itertools.count())
    return map(arrays.get, itertools.takewhile(arrays.__contains__, names))


def through_chain(arrays: Arrays, histories: csr_array) -> Scores:
    (factor,) = factors_of(arrays)
    return sparse.product(histories, factor)


def fold_in(train: csr_array, users: Any, items: Any) -> NDArray[np.float32]:
    """The linear map from the direction of a history's summed items to its user's vector.

    It is fitted to the users who have both.
    """
    sums = unit(train @ items) * users.any(axis=1, keepdims=True)
    gram = sums.T.astype(float) @ sums
    ridge = _RIDGE * max(gram.trace(), 1) / len(gram) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, sums.T @ users).astype(np.float32)


def folded_in(arrays: Arrays, histories: csr_array) -> Scores:
    return unit(sparse.product(histories, arrays["items"])) @ arrays["fold_in"]


def unit(rows: Any) -> Any:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def degree_power(train: csr_array, axis: int, power: float) -> NDArray[np.float32]:
    """Of each item (axis 0) or user (axis 1), and 0 where there is no pair."""
    degrees = train.sum(axis=axis)
    return np.where(degrees > 0, degrees.clip(1) ** power, 0).astype(np.float32)


def scaled(matrix: csr_array, rows: Any = None, columns: Any = None) -> csr_array:
    """diag(rows) · matrix · diag(columns)."""
    values = matrix.data if rows is None else matrix.data * np.repeat(rows, np.diff(matrix.indptr))
    values = values if columns is None else values * columns[matrix.indices]
    return sparse.compact(csr_array((values, matrix.indices, matrix.indptr), matrix.shape))


def transposed(matrix: csr_array) -> csr_array:
    return sparse.compact(matrix.T.tocsr())


def blocks(rows: int, width: int) -> list[slice]:
    """Runs of rows, each with a bounded number of entries."""
    return sparse.runs(rows, BLOCK_FLOATS // max(1, width))


def random_rows(train: csr_array, width: int) -> NDArray[np.float32]:
    """A fixed start for each item that has a pair, which the other items do not change."""
    known = train.sum(axis=0) > 0
    start = np.zeros((len(known), width), np.float32)
    start[known] = np.random.default_rng(0).standard_normal((known.sum(), width), np.float32)
    return start
