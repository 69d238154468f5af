"""Writes a split as three CSV files, which read back as the same split."""

import csv
import filecmp
import itertools
import tempfile
from pathlib import Path

import numpy as np

from smgjax.datasets.dataset import Dataset
from smgjax.datasets.log import PART_NAMES, Log
from smgjax.datasets.sources import named_for_parts
from smgjax.datasets.splits import firsts
from smgjax.datasets.spreadsheets import guarded
from smgjax.errors import SmgjaxError

_NAMES = [f"{part}.csv" for part in PART_NAMES]
_BLOCK = 2**18


def write_split(dataset: Dataset, folder: Path) -> list[str]:
    """Never replaces a file by another. Gives notices."""
    if (log := dataset.log) is None:
        raise SmgjaxError("--out writes the split of a log, and these are judgements for queries.")
    if not dataset.repeats or log.times is not None:  # With no times, each repeat is its own row.
        log = log.take(firsts(log, dataset.repeats, by_time=True))
    ids = [*log.user_ids.tolist(), *log.item_ids.tolist()]
    if padded := next((each for each in ids if each.strip(" \t") != each or "\r" in each), None):
        raise SmgjaxError(f"The id {padded!r} would not read back from CSV: it is padded.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".smgjax-", dir=folder) as scratch:
            _write_parts(log, Path(scratch))
            _check_free(folder, Path(scratch))
            for name in _NAMES:
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise SmgjaxError(f"Cannot write {folder}: {error.strerror or error}.") from None
    notices = []
    if any(guarded(each) != each for each in ids):
        notices.append(
            "Ids that a spreadsheet would run as formulas are written with ' before them. --data "
            "takes it off again."
        )
    if not dataset.validation.nnz:
        notices.append("validation.csv has no rows, so --data will cut validation from train.csv.")
    return notices


def _write_parts(log: Log, folder: Path) -> None:
    users, items = (
        np.array([*map(guarded, ids.tolist())], object) for ids in (log.user_ids, log.item_ids)
    )
    times = None
    if log.times is not None:
        moments, codes = np.unique(log.times, return_inverse=True)
        times = np.array(log.clock.spelled(moments), object)[codes]
    for part, name in enumerate(_NAMES):
        rows = np.flatnonzero(log.parts == part)
        if log.times is not None:
            rows = rows[np.argsort(log.times[rows], kind="stable")]
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["user", "item"] + ["time"] * (times is not None))
            for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
                columns = [users[log.users[block]], items[log.items[block]]]
                columns += [] if times is None else [times[block]]
                writer.writerows(zip(*columns, strict=True))


def _check_free(folder: Path, written: Path) -> None:
    for own in itertools.chain(*named_for_parts(folder).values()):
        if own.name not in _NAMES or not filecmp.cmp(str(own), written / own.name, shallow=False):
            raise SmgjaxError(
                f"{folder} already holds another {own.name}. Nothing was changed. Remove it, or "
                "choose another --out."
            )
