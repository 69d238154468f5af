"""Splits judgements by query, so that no query is both learned from and scored."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets import draws
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Split
from smgjax.datasets.log import TEST, TRAIN, VALIDATION
from smgjax.datasets.splits import NO_VALIDATION_SHARE
from smgjax.errors import SmgjaxError

FEW_QUERIES, USUAL_FOLDS = 300, 5
_VALIDATION_SHARE = 0.4


class Splits(NamedTuple):
    """One split, or one for each fold, and a phrase that says how they were chosen.

    `grades` is every judgement, unless the source named the test queries.
    """

    folds: list[Split]
    how: str
    grades: csr_array | None = None


def by_query(parts: dict[int, csr_array], config: DataConfig) -> Splits:
    """`parts` holds the grades of each file. With a test file and another, the test is kept."""
    share = config.validation_share or _VALIDATION_SHARE
    how = f"{100 * share:g}% of the other queries for validation; seed {config.split_seed}"
    if len(parts) > 1 and TEST in parts and config.split == "auto":
        if config.test_share is not None or (config.folds or 1) > 1:
            raise SmgjaxError("This data has test queries. --split=random chooses others.")
        if len(parts) == 3:
            if config.validation_share is not None:
                raise SmgjaxError(NO_VALIDATION_SHARE)
            return Splits([_split(parts[TRAIN], parts[VALIDATION], parts[TEST])], "as given")
        rest = parts[TRAIN if TRAIN in parts else VALIDATION]
        learned = _held_apart(rest, _shuffled(rest, config), share)
        return Splits([_split(*learned, parts[TEST])], f"the test queries as given; {how}")
    grades = functools.reduce(csr_array.maximum, parts.values())
    queries = _shuffled(grades, config)
    few = len(queries) < FEW_QUERIES and config.test_share is None
    folds = config.folds or (USUAL_FOLDS if few else 1)
    if folds > 1 and config.test_share is not None:
        raise SmgjaxError("--folds tests every query once, so it takes no --test_share.")
    if len(queries) < (least := max(folds, 5)):
        raise SmgjaxError(
            f"A split needs {least} queries with a relevant document, and there are {len(queries)}."
        )
    size = np.clip(round(config.share_for_test() * len(queries)), 1, len(queries) - 2)
    tests = np.array_split(queries, folds) if folds > 1 else [queries[:size]]
    splits = [
        _split(*_held_apart(grades, queries[~np.isin(queries, test)], share), _rows(grades, test))
        for test in tests
    ]
    tested = (
        f"in {folds} folds" if folds > 1 else f"{100 * config.share_for_test():g}% for the test"
    )
    return Splits(splits, f"by query, {tested}; {how}", grades)


def _shuffled(grades: csr_array, config: DataConfig) -> NDArray[np.intp]:
    queries = np.flatnonzero(np.diff(grades.indptr))
    return queries[np.argsort(draws.bits(config.split_seed, np.arange(len(queries))))]


def _held_apart(
    grades: csr_array, queries: NDArray[np.intp], share: float
) -> tuple[csr_array, csr_array]:
    if len(queries) < 2:
        raise SmgjaxError("Beside the test queries, training and validation need one each.")
    size = np.clip(round(share * len(queries)), 1, len(queries) - 1)
    return _rows(grades, queries[size:]), _rows(grades, queries[:size])


def _rows(grades: csr_array, queries: NDArray[np.intp]) -> csr_array:
    kept = grades.copy()
    kept.data *= np.repeat(np.isin(np.arange(grades.shape[0]), queries), np.diff(grades.indptr))
    kept.eliminate_zeros()
    return kept


def _split(train: csr_array, validation: csr_array, test: csr_array) -> Split:
    return Split(train.sign(), validation, test)
