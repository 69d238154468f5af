"""Embeddings that the user already has."""

import collections
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smgjax.datasets.given.flags import Side
from smgjax.datasets.lines import listed, numbered_lines, to_entry
from smgjax.datasets.retrieval.pools import Floats
from smgjax.errors import SmgjaxError

MAX_WIDTH = 4096
_ROWS_AT_ONCE = 2**14


class VectorsById(NamedTuple):
    ids: list[str]
    rows: Floats

    def of(self, wanted: Sequence[str], flag: str) -> Floats:
        """The rows of those ids."""
        places = {name: place for place, name in enumerate(self.ids)}
        if missing := [name for name in wanted if name not in places]:
            raise SmgjaxError(
                f"--{flag} has no vector for {listed(missing)}. Its ids are {listed(self.ids)}."
            )
        return self.rows[[places[name] for name in wanted]]


def read_vectors(side: Side, encoding: str, *, numbered: bool = False) -> VectorsById:
    """A .npy file of float32 stays on disk, memory-mapped.

    Args:
        numbered: Whether rows with no ids have their numbers for ids.
    """
    flag, given = f"{side.role}_vectors", side.vectors
    if isinstance(given, str | os.PathLike):
        given = load_array(to_entry(given, flag), flag)
    if isinstance(given, Mapping) and "vectors" in given:
        own, given = given.get("ids"), given["vectors"]
    elif isinstance(given, Mapping):
        own, given = list(given), list(given.values())
    else:
        own, given = given if isinstance(given, tuple) and len(given) == 2 else (None, given)
    rows = to_rows(given, flag)
    options = side.ids, own, side.shared_ids, range(len(rows)) if numbered else None
    names = _names(next((x for x in options if x is not None), None), side.role, encoding)
    if len(rows) != len(names):
        raise SmgjaxError(f"--{flag} has {len(rows):,} vectors, but {len(names):,} ids.")
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise SmgjaxError(f"--{flag} has more than one vector for {listed(twice)}.")
    blocks = (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE))
    broken = np.flatnonzero(np.concatenate([~np.isfinite(each).all(axis=1) for each in blocks]))
    if len(broken):
        raise SmgjaxError(f"--{flag} has NaN or infinity for {listed(names[i] for i in broken)}.")
    return VectorsById(names, rows)


def check_widths(*sides: tuple[str, VectorsById]) -> None:
    (first, a), (second, b) = ((role, each.rows.shape[1]) for role, each in sides)
    if a != b:
        raise SmgjaxError(
            f"The widths differ: --{first}_vectors has {a} dimensions, and --{second}_vectors "
            f"has {b}."
        )


def load_array(path: Path, flag: str) -> Any:
    """The array of a .npy file, or the `ids` and `vectors` of a .npz file."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if "vectors" not in loaded:
                raise SmgjaxError(
                    f"--{flag}={path} needs the arrays `ids` and `vectors`. It has "
                    f"{listed(loaded) or 'none'}."
                )
            return {name: loaded[name] for name in ("ids", "vectors") if name in loaded}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise SmgjaxError(
            f"--{flag}={path} is not a .npy or .npz file of numbers, with ids saved as "
            f"`np.array(ids, dtype=str)`: {str(error).partition('.')[0]}."
        ) from None


def without_tensors(given: Any) -> Any:
    """A torch tensor as an array, whatever its type, device or gradient. Rows may be tensors."""

    def plain(own: Any) -> Any:
        return own.detach().float().cpu().numpy() if hasattr(own, "detach") else own

    return list(map(plain, given)) if isinstance(given, list | tuple) else plain(given)


def to_rows(given: Any, flag: str) -> Floats:
    try:
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(without_tensors(given), np.float32)
    except (TypeError, ValueError):
        raise SmgjaxError(f"--{flag} must hold numbers, in rows of one length.") from None
    if rows.ndim != 2 or not len(rows) or not 0 < rows.shape[1] <= MAX_WIDTH:
        raise SmgjaxError(
            f"--{flag} must be a matrix with a row of at most {MAX_WIDTH:,} numbers for each id, "
            f"not of shape {rows.shape}."
        )
    return rows


def _names(ids: Any, side: str, encoding: str) -> list[str]:
    if ids is None:
        raise SmgjaxError(f"--{side}_vectors has no ids. Give a file of them, as --{side}_ids.")
    if isinstance(ids, str | os.PathLike):
        path = to_entry(ids, f"{side}_ids")
        if path.suffix.lower() != ".npy":
            return [line.strip() for _, line in numbered_lines(path, encoding)]
        ids = load_array(path, f"{side}_ids")
    names = ids.tolist() if hasattr(ids, "tolist") else ids
    if not isinstance(names, Sequence):
        raise SmgjaxError(f"The ids of --{side}_vectors must be a list.")
    return [x.decode(encoding, "replace") if isinstance(x, bytes) else str(x) for x in names]
