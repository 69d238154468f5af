"""Stages tables whose columns have names and types: Parquet, Feather, JSON lines and frames."""

import dataclasses
import glob
import itertools
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np

from smgjax.datasets import limits
from smgjax.datasets.body import blocks, copy_text
from smgjax.datasets.columns import Columns, choose
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log, NotALogError
from smgjax.datasets.rows import to_log
from smgjax.datasets.sources import Member
from smgjax.datasets.staging import Scratch, Staged, cells_of, literal, scratch
from smgjax.errors import SmgjaxError

FRAME = "the frame"
_WHOLE_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}


def stage_parquet(scratch: Scratch, member: Member, path: Path, config: DataConfig) -> Staged:
    """Adds a Parquet file to `raw`."""
    return _stage_file(scratch, member, _read_parquet(path), "Parquet", config)


def stage_feather(scratch: Scratch, member: Member, path: Path, config: DataConfig) -> Staged:
    """Adds an Arrow IPC file to `raw`."""
    from arro3.core import Table
    from arro3.io import read_ipc

    batches, size = [], 0
    try:
        reader = read_ipc(path)
        schema = reader.schema
        for batch in reader:
            batches.append(batch)
            limits.check_size(member.name, size=(size := size + batch.nbytes))
    except (SmgjaxError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # It raises bare exceptions, and Rust's panics, which are none.
        raise SmgjaxError(f"Cannot read {member.name} as Feather 2: {error}.") from None
    # Older releases of DuckDB can go through Arrow data only once.
    scratch.db.register("batches", Table.from_batches(batches, schema=schema))
    scratch.db.execute("CREATE OR REPLACE TABLE feather AS FROM batches")
    return _stage_file(scratch, member, "feather", "Feather", config)


def stage_json_lines(
    scratch: Scratch, member: Member, stream: IO[bytes], config: DataConfig
) -> Staged:
    """Adds to `raw` a file with an object on each line. Values are taken as they are written."""
    source, path = member.name, scratch.new_file(".jsonl")
    copy_text(source, blocks(source, stream, config), path)
    table = f"""read_json_objects({literal(glob.escape(str(path)))}, format = 'newline_delimited',
        ignore_errors = true, hive_partitioning = false)"""
    found = scratch.db.execute(f"SELECT json_keys(json) FROM {table} LIMIT 10000").fetchall()
    if not (keys := list(dict.fromkeys(key for (own,) in found for key in own or ()))):
        raise NotALogError(f"{source} is not JSON lines, which have one object on each line.")
    columns = choose(source, keys, True, config, member.partitions)

    def pointer(place: int) -> str:
        return literal("/" + keys[place].replace("~", "~0").replace("/", "~1"))

    def cell(name: str, place: int) -> str:
        text = f"coalesce(json_extract_string(json, {pointer(place)}), '')"
        is_float = f"json_type(json, {pointer(place)}) = 'DOUBLE'"
        whole = rf"if({is_float}, regexp_replace({text}, '\.0$', ''), {text})"
        return whole if name in ("user", "item") else text

    ids = [f"json_type(json, {pointer(p)})" for p in columns.id_places() if p is not None]
    fault = f"""CASE WHEN json_type(json) IS DISTINCT FROM 'OBJECT' THEN 'broken JSON'
        WHEN list_has_any([{", ".join(ids)}], ['ARRAY', 'OBJECT'])
            THEN 'list or record for an id' END"""
    rows = scratch.append(source, table, cells_of(columns, cell) | {"fault": fault})

    def place(row: int) -> str:
        with path.open("rb") as lines:
            filled = (number for number, line in enumerate(lines, 1) if line.strip())
            return f"Line {next(itertools.islice(filled, row, None), row + 1)}"

    return Staged(source, "JSON lines", rows, place, columns, columns.notices)


def read_frame(frame: Any, config: DataConfig) -> Log:
    """The log in a pandas or Polars frame."""
    with scratch(FRAME) as work:
        return to_log(work, [_stage_frame(work, frame, config)], config)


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
    try:
        return _stage_columns(scratch, frame, columns)
    except (SmgjaxError, duckdb.Error):
        if not columns.optional:
            raise
    places = {name: p for name, p in columns.places.items() if name not in columns.optional}
    lost = ", ".join(columns.label(name) for name in sorted(columns.optional))
    bare = dataclasses.replace(
        columns,
        places=places,
        labels={name: columns.labels[name] for name in places},
        notices=(*columns.notices, f"Columns that are left out, as one cannot be read: {lost}."),
    )
    return _stage_columns(scratch, frame, bare)


def _stage_columns(scratch: Scratch, frame: Any, columns: Columns) -> Staged:
    """Hands DuckDB only the columns that are read."""
    places = list(dict.fromkeys(columns.places.values()))
    if hasattr(frame, "iloc"):
        wanted = frame.iloc[:, places].set_axis([f"c{place}" for place in places], axis=1)
        table, form = _pandas_table(scratch, wanted), "pandas"
    else:
        table, form = _polars_table(scratch, frame[:, places]), "Polars"
    moved = {name: places.index(place) for name, place in columns.places.items()}
    return _stage(scratch, FRAME, table, dataclasses.replace(columns, places=moved), form)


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
    return _read_parquet(path)


def _read_parquet(path: Path) -> str:
    return f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"


def _stage_file(
    scratch: Scratch, member: Member, table: str, form: str, config: DataConfig
) -> Staged:
    limits.check_size(member.name, rows=scratch.row(f"SELECT count(*) FROM {table}")[0])
    names = scratch.db.sql(f"FROM {table}").columns
    columns = choose(member.name, names, True, config, member.partitions)
    return _stage(scratch, member.name, table, columns, form)


def _stage(scratch: Scratch, source: str, table: str, columns: Columns, form: str) -> Staged:
    types = [str(each) for each in scratch.db.sql(f"FROM {table}").types]

    def cell(name: str, place: int) -> str:
        value = f"#{place + 1}"
        if place in columns.id_places():
            value = _id(scratch, source, table, value, types[place])
        elif types[place] in _WHOLE_UP_TO:
            value = f"if(isnan({value}), NULL, {value})"
        return f"coalesce({value}::VARCHAR, '')"

    rows = scratch.append(source, table, cells_of(columns, cell))
    return Staged(source, form, rows, lambda row: f"Row {row + 1}", columns, columns.notices)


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
