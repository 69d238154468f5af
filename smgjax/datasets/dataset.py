"""A data set: ids, and pairs split three ways."""

import dataclasses
import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.datasets.digests import digest_of
from smgjax.datasets.events import Events
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.log import TEST, TRAIN, VALIDATION, Log
from smgjax.datasets.parts import Parts
from smgjax.datasets.summary import DataSummary


class Split(NamedTuple):
    train: csr_array
    validation: csr_array
    test: csr_array


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset(Parts):
    """Users × items matrices of the form `Holdout` describes, with the ids of their axes.

    Attributes:
        user_ids: The text of each row's id, exactly as it was written.
        read_as: Sentences that say how the source was read.
        rows: Rows in the source, dropped ones included.
        dropped: Rows left out, by reason.
        split: A phrase that says how the parts were chosen.
        cuts: The times at which `validation` and `test` begin, where they follow what is before.
        examples: The source's first rows, as they were understood.
        log: In a log, every row that the filters kept, in the first part that may know of it.
        filtered_ids: The users whom a filter left with no row. `filtered_items` likewise.
        unfiltered: With a filter, every pair of the source whose item was kept. Its rows are those
            of `user_ids` and then those of `filtered_ids`.
        grades: Every judgement, if the queries were split here and not by the source.
        other_folds: With cross-validation, the splits besides this one.
    """

    name: str
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    train: csr_array
    validation: csr_array
    test: csr_array
    synthetic: bool = False
    notices: tuple[str, ...] = ()
    read_as: tuple[str, ...] = ()
    rows: int | None = None
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    split: str = "as given"
    cuts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    examples: tuple[dict[str, str], ...] = ()
    log: Log | None = None
    filtered_ids: tuple[str, ...] = ()
    filtered_items: tuple[str, ...] = ()
    unfiltered: csr_array | None = None
    grades: csr_array | None = None
    other_folds: tuple[Split, ...] = ()

    def holdout(self, train: csr_array, held_out: csr_array) -> Holdout:
        return Holdout(train, held_out, **self.parts())

    def folds(self) -> list["Dataset"]:
        """This split and the others, each as a data set of its own."""
        own = Split(self.train, self.validation, self.test)
        return [
            dataclasses.replace(self, **each._asdict(), other_folds=())
            for each in (own, *self.other_folds)
        ]

    def development(self) -> Holdout:
        """What a search may see: learn from the training pairs, be scored on validation."""
        return Holdout(self.train, self.validation, self._events(TRAIN), **self.parts())

    def final(self) -> Holdout:
        """Learn from the training and validation pairs, and be scored on the test pairs.

        The user's own model cannot learn anew, so beside one the validation pairs are only hidden.
        """
        train = _union(self.train, self.validation)
        if self.has_given_model:
            return dataclasses.replace(self.development(), held_out=self.test, seen=train)
        return Holdout(train, self.test, self._events(VALIDATION), **self.parts())

    def everything(self) -> Holdout:
        """Learn from every pair, and be scored on the same."""
        pairs = self.all_pairs()
        return Holdout(pairs, pairs, self._events(TEST), **self.parts())

    def _events(self, last_part: int) -> Events | None:
        if self.log is None or self.log.parts is None:
            return None
        log = self.log.take(self.log.parts <= last_part)
        if log.times is None:
            return Events(self.train.shape, log.users, log.items)
        times = log.clock.seconds(log.times)
        return Events(self.train.shape, log.users, log.items, times, log.clock.has_dates)

    def all_pairs(self) -> csr_array:
        """Every pair, with the value 1."""
        return _union(self.train, self.validation, self.test)

    def fingerprint(self) -> str:
        """SHA-256 of the ids, the content and each part's pairs, whatever their files' formats."""
        header = [self.user_ids.tolist(), self.item_ids.tolist(), self.repeats]
        header += filter(None, self.fingerprints())
        header += [len(self.other_folds)] * bool(self.other_folds)
        return digest_of(json.dumps(header), (self.train, self.validation, self.test))

    def summary(self) -> DataSummary:
        """Counts, and how they came about."""
        stages = {
            "validation": self.holdout(self.train, self.validation),
            "test": self.holdout(_union(self.train, self.validation), self.test),
        }
        pairs = int(self.all_pairs().nnz)
        return DataSummary(
            name=self.name,
            users=len(self.user_ids),
            items=len(self.item_ids),
            pairs=pairs,
            train=int(self.train.nnz),
            validation=int(self.validation.nnz),
            test=int(self.test.nnz),
            synthetic=self.synthetic,
            repeats=self.repeats,
            rows=pairs if self.rows is None else self.rows,
            dropped=dict(self.dropped),
            read_as=self.read_as,
            split=self.split,
            cold_users={part: _cold(stage, axis=1) for part, stage in stages.items()},
            cold_items={part: _cold(stage, axis=0) for part, stage in stages.items()},
            fingerprint=self.fingerprint(),
            notices=self.notices,
            retrieval=self.by_query,
            cuts=dict(self.cuts),
            examples=self.examples,
        )


def _union(first: csr_array, *others: csr_array) -> csr_array:
    total = sum(others, start=first)
    total.sort_indices()
    total.data[:] = 1
    return total


def _cold(stage: Holdout, axis: int) -> int:
    return int(((stage.held_out.sum(axis) > 0) & (stage.train.sum(axis) == 0)).sum())
