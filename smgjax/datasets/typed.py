"""Stages tables whose columns have names and types: Parquet, pandas and Polars."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smgjax.datasets import limits
from smgjax.datasets.columns import Columns, choose
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log
from smgjax.datasets.rows import to_log
from smgjax.datasets.staging import Scratch, Staged, literal, scratch
from smgjax.errors import SmgjaxError

FRAME = "the frame"
_WHOLE_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}


def stage_parquet(
    scratch: Scratch, source: str, paths: Sequence[Path], config: DataConfig
) -> Staged:
    """Fills `raw` from the Parquet files of one table."""
    table = _read_parquet(paths)
    limits.check_size(source, rows=scratch.row(f"SELECT count(*) FROM {table}")[0])
    columns = choose(source, scratch.db.sql(f"FROM {table}").columns, True, config)
    return _stage(scratch, source, table, columns.places(), columns, "Parquet")


def read_frame(frame: Any, config: DataConfig) -> Log:
    """The log in a pandas or Polars frame."""
    with scratch(FRAME) as work:
        return to_log(work, _stage_frame(work, frame, config), config)


def with_index(frame: Any) -> Any:
    """A pandas frame, with the named levels of its index as columns."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _stage_frame(scratch: Scratch, frame: Any, config: DataConfig) -> Staged:
    is_pandas = hasattr(frame, "iloc")
    if is_pandas:
        frame = with_index(frame)
    elif hasattr(frame, "collect"):
        frame = frame.head(limits.MAX_ROWS + 1).collect()
    limits.check_size(FRAME, rows=len(frame))
    if not len(frame):
        raise SmgjaxError("The frame has no rows.")
    names = [str(name) for name in frame.columns]
    if is_pandas and list(frame.columns) == list(range(len(names))):
        columns = choose(FRAME, [str(column.iloc[0]) for _, column in frame.items()], False, config)
    else:
        columns = choose(FRAME, names, True, config)
    places = columns.places()
    if is_pandas:
        wanted = frame.iloc[:, list(places.values())].set_axis(list(places), axis=1)
        table = _pandas_table(scratch, wanted)
    else:
        table = _polars_table(scratch, frame[:, list(places.values())])
    kind = "pandas" if is_pandas else "Polars"
    return _stage(scratch, FRAME, table, {n: p for p, n in enumerate(places)}, columns, kind)


def _pandas_table(scratch: Scratch, frame: Any) -> str:
    objects = frame.loc[:, frame.dtypes == "object"].to_numpy().ravel()
    if set(map(type, objects)) & {list, tuple, set, dict, np.ndarray}:
        raise _nested(FRAME)
    # DuckDB guesses the type of a column of objects from a sample, so those go in as text.
    loose = {name: "string" for name, kind in frame.dtypes.items() if kind.kind == "O"}
    try:
        scratch.db.register("frame", frame.astype(loose))
    except UnicodeError:
        raise SmgjaxError("The frame holds bytes that are not UTF-8. Make them text.") from None
    return "frame"


def _polars_table(scratch: Scratch, frame: Any) -> str:
    """Parquet is the form that Polars and DuckDB share without needing PyArrow."""
    kinds = {name: str(kind) for name, kind in frame.schema.items()}
    if "Object" in kinds.values():
        raise SmgjaxError("The frame holds Python objects. Make them text.")
    wide = {name: str for name, kind in kinds.items() if kind.endswith("Int128")}
    frame.cast(wide).write_parquet(path := scratch.folder / "frame.parquet")
    return _read_parquet([path])


def _read_parquet(paths: Sequence[Path]) -> str:
    patterns = ", ".join(literal(glob.escape(str(path.absolute()))) for path in paths)
    return f"read_parquet([{patterns}], hive_partitioning = false)"


def _stage(
    scratch: Scratch, source: str, table: str, places: dict[str, int], columns: Columns, kind: str
) -> Staged:
    types = [str(each) for each in scratch.db.sql(f"FROM {table}").types]
    selected = []
    for name, place in places.items():
        cell = f"#{place + 1}"
        if name in ("u", "i"):
            cell = _id(scratch, source, table, cell, types[place])
        selected.append(f"coalesce({cell}::VARCHAR, '') AS {name}")
    scratch.db.execute(
        f"CREATE TABLE raw AS SELECT {', '.join(selected)}, NULL::VARCHAR AS fault FROM {table}"
    )
    read_as = f"{kind}; {columns.description}"
    return Staged(source, read_as, lambda row: f"Row {row + 1}", columns.notices)


def _nested(source: str) -> SmgjaxError:
    return SmgjaxError(f"There are lists or records in {source}. Give each pair a row.")


def _id(scratch: Scratch, source: str, table: str, cell: str, kind: str) -> str:
    """SQL for an id. One missing value turns whole numbers into floats, and that is undone."""
    if kind.endswith(("]", ")")) and not kind.startswith(("DECIMAL", "ENUM")):
        raise _nested(source)
    if kind == "BLOB":  # Some writers of Parquet do not mark their text as such.
        return f"decode({cell})"
    if kind not in _WHOLE_UP_TO:
        return cell
    inexact = f"NOT isnan({cell}) AND abs({cell}) >= {_WHOLE_UP_TO[kind]}"
    if scratch.row(f"SELECT 1 FROM {table} WHERE {inexact} LIMIT 1"):
        raise SmgjaxError(
            f"The ids in {source} are floats too large to be exact. Store them as text or integers."
        )
    return f"""CASE WHEN isnan({cell}) THEN '' WHEN {cell} = floor({cell})
        THEN {cell}::BIGINT::VARCHAR ELSE {cell}::VARCHAR END"""
