"""The items that `--only` and `--exclude` leave."""

import csv
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.columns import item_column
from smgjax.datasets.lines import listed, numbered_lines, to_entry
from smgjax.errors import SmgjaxError
from smgjax.serving.config import RecommendConfig
from smgjax.serving.ids import ids_in

_SEPARATORS = ("\t", ";", ",")
_TITLE_LINES = 10


def allowed_items(
    config: RecommendConfig, item_ids: list[str], notice: Callable[[str], None]
) -> NDArray[np.bool_] | None:
    """None if there is no filter."""
    if config.only is None and config.exclude is None:
        return None
    rows = {item: row for row, item in enumerate(item_ids)}
    allowed = np.full(len(rows), config.only is None)
    for flag, wanted in (("only", True), ("exclude", False)):
        if (given := getattr(config, flag)) is None:
            continue
        in_file = wanted and isinstance(given, str | os.PathLike)
        ids = list(_read_ids(given, rows)) if in_file else ids_in(given, rows, flag)
        allowed[[rows[each] for each in ids if each in rows]] = wanted
        if unknown := [each for each in dict.fromkeys(ids) if each not in rows]:
            notice(f"The model does not know these items of --{flag}: {listed(unknown)}.")
    if not allowed.any():
        notice("The filters leave no item, so every list is empty.")
    return allowed


def _read_ids(path: Any, known: dict[str, int]) -> Iterator[str]:
    """From a line each, or from a table's column that has a usual name for items."""
    lines = [line.strip() for _, line in numbered_lines(to_entry(path, "only"), "utf-8")]
    for number, line in enumerate(lines[:_TITLE_LINES]):
        if line in known:
            break
        separator = max(_SEPARATORS, key=line.count)
        if (column := item_column(_cells(line, separator))) is not None:
            table = (_cells(each, separator) for each in lines[number + 1 :])
            yield from (cells[column] for cells in table if any(cells[column : column + 1]))
            return
    for line in lines:
        cells = (
            [line]
            if line in known
            else [*filter(None, _cells(line, max(_SEPARATORS, key=line.count)))]
        )
        if cells[1:] and any(each in known for each in cells):
            raise SmgjaxError(
                f"--only={path} has several columns. Head the one of the items `item`, or give "
                "an id on each line."
            )
        yield from cells if len(cells) < 2 else [line]


def _cells(line: str, separator: str) -> list[str]:
    return [each.strip() for each in next(csv.reader([line], delimiter=separator))]
