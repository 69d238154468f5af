"""Keeping arrays that are dear to compute, within a number of bytes."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
from scipy.sparse import issparse

T = TypeVar("T")


@dataclasses.dataclass
class Cache:
    """What was used longest ago goes first. The newest entry stays, however large."""

    most_bytes: float
    _entries: dict[Hashable, tuple[Any, int]] = dataclasses.field(default_factory=dict)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if (entry := self._entries.pop(key, None)) is None:
            value = compute()
            entry = value, bytes_of(value)
            held = entry[1] + sum(size for _, size in self._entries.values())
            while self._entries and held > self.most_bytes:
                held -= self._entries.pop(next(iter(self._entries)))[1]
        self._entries[key] = entry
        return entry[0]


def bytes_of(arrays: Any) -> int:
    """Of any nest of dense and sparse arrays."""
    leaves = jax.tree.leaves(arrays)
    return sum(8 * x.nnz if issparse(x) else getattr(x, "nbytes", 0) for x in leaves)
