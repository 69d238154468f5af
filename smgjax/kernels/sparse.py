"""Sparse products and top lists on the host: by the kernels where they are chosen, or by SciPy."""

import contextlib
import contextvars
import ctypes
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.kernels import build

T = TypeVar("T")
R = TypeVar("R")
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

_NATIVE = contextvars.ContextVar("native", default=False)
_THREAD = "smgjax-block"


class _Csr(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("starts", "columns", "values")),
        *((name, ctypes.c_int64) for name in ("rows", "width")),
    )


@contextlib.contextmanager
def kernels(native: bool) -> Iterator[None]:
    """Within it, this module uses the kernels or does without. Only rounding depends on that."""
    token = _NATIVE.set(native)
    try:
        yield
    finally:
        _NATIVE.reset(token)


def is_native() -> bool:
    return _NATIVE.get()


def on_cores(work: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """`map` on every core. What has not begun is dropped once the results are no longer read."""
    tasks = list(tasks)
    if len(tasks) < 2 or threading.current_thread().name.startswith(_THREAD):
        return map(work, tasks)
    context = contextvars.copy_context()
    return _pool().map(lambda task: context.copy().run(work, task), tasks)


def runs(rows: int, size: int) -> list[slice]:
    """Runs of that many rows."""
    size = max(1, size)
    return [slice(first, min(first + size, rows)) for first in range(0, rows, size)]


def compact(matrix: Any) -> csr_array:
    """In the types that the kernels read, so that no call converts it again."""
    matrix = csr_array(matrix)
    parts = _floats(matrix.data), _ints(matrix.indices), _ints(matrix.indptr)
    return csr_array(parts, shape=matrix.shape)


def product(a: csr_array, b: csr_array | NDArray[np.floating]) -> Floats:
    """a · b, dense."""
    _check_inner(a, b)
    if not is_native():
        found = compact(a) @ b
        return _floats(found.toarray() if isinstance(found, csr_array) else found)
    out = np.empty((a.shape[0], b.shape[1]), np.float32)
    if isinstance(b, csr_array):
        name, rest = "times_sparse", [compact(b)]
    else:
        name, rest = "times_dense", [_floats(b), b.shape[1]]
    list(on_cores(lambda rows: call(name, (a, rows), *rest, out[rows]), shares(a)))
    return out


def strongest(a: csr_array, b: csr_array, count: int, diagonal: int = 0) -> csr_array:
    """The `count` largest entries of each row of a · b, whose terms must be positive.

    Row i leaves out column `diagonal + i`. The lower column wins a tie.
    """
    _check_inner(a, b)
    count = min(count, b.shape[1])
    columns = np.full((a.shape[0], count), -1, np.int32)
    values, b = np.zeros(columns.shape, np.float32), compact(b)

    def by_kernel(rows: slice) -> None:
        call("strongest", (a, rows), b, diagonal + rows.start, count, columns[rows], values[rows])

    def by_scipy(rows: slice) -> None:
        whole = compact(a[rows]) @ b
        for row, at, end in zip(range(rows.start, rows.stop), *_spans(whole), strict=True):
            own, sums = whole.indices[at:end], whole.data[at:end]
            kept = _best(np.where(own == diagonal + row, 0, sums), own, count)
            columns[row, : len(kept)], values[row, : len(kept)] = own[kept], sums[kept]

    tasks = shares(a) if is_native() else runs(a.shape[0], 2**23 // b.shape[1])
    list(on_cores(by_kernel if is_native() else by_scipy, tasks))
    found = columns >= 0
    starts = np.r_[0, np.cumsum(found.sum(axis=1))]
    return compact(csr_array((values[found], columns[found], starts), (len(found), b.shape[1])))


def best_places(scores: Floats, hidden: csr_array, places: Ints, count: int) -> Ints:
    """The `places` of each row's best columns, in order, with -1 for none.

    The lower place wins a tie. What is hidden, 0 or not a number is left out.
    """
    if scores.shape != hidden.shape or places.shape != scores.shape[1:]:
        raise ValueError(f"Expected scores of {hidden.shape}, not of {scores.shape}.")
    out = np.full((len(scores), count), -1, np.int32)
    if is_native():
        call("best_places", _floats(scores), hidden, _ints(places), count, out)
        return out
    for row, (at, end) in enumerate(zip(*_spans(hidden), strict=True)):
        own = scores[row].copy()
        own[hidden.indices[at:end]] = 0
        kept = _best(own, places, count)
        out[row, : len(kept)] = places[kept]
    return out


def shares(matrix: csr_array) -> list[slice]:
    """Runs of rows with about as many entries each, and enough of them to keep the cores busy."""
    count = min(4 * _cores(), 1 + matrix.nnz // 2**12)
    cuts = np.searchsorted(matrix.indptr, np.arange(1, count) * matrix.nnz / count).tolist()
    return list(map(slice, [0, *cuts], [*cuts, matrix.shape[0]]))


def call(name: str, *arguments: Any) -> None:
    """A kernel that is called without JAX. A matrix may come with a run of its rows."""
    kept: list[Any] = []

    def to_c(value: Any) -> Any:
        if isinstance(value, csr_array):
            value = value, slice(0, value.shape[0])
        if isinstance(value, tuple):
            matrix, rows = value
            starts = _ints(matrix.indptr[rows.start : rows.stop + 1])
            kept.append(parts := (starts, _ints(matrix.indices), _floats(matrix.data)))
            addresses = (each.ctypes.data for each in parts)
            return ctypes.byref(_Csr(*addresses, len(starts) - 1, matrix.shape[1]))
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            return ctypes.c_void_p(value.ctypes.data)
        return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int64(value)

    if build.function(name)(*map(to_c, arguments)):
        raise MemoryError


def _check_inner(a: Any, b: Any) -> None:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"A matrix of {a.shape} cannot be multiplied by one of {b.shape}.")


def _best(scores: Floats, ties: NDArray[np.integer], count: int) -> NDArray[np.intp]:
    found = np.flatnonzero((scores != 0) & (scores > -np.inf))
    if len(found) > count:
        found = found[scores[found] >= np.partition(scores[found], -count)[-count]]
    return found[np.lexsort((ties[found], -scores[found]))[:count]]


def _spans(matrix: csr_array) -> tuple[list[int], list[int]]:
    return matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist()


def _floats(array: Any) -> Floats:
    return np.ascontiguousarray(array, np.float32)


def _ints(array: Any) -> Ints:
    return np.ascontiguousarray(array, np.int32)


_cores = functools.cache(joblib.cpu_count)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), _THREAD)
