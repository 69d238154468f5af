"""From the staged table to a log: finds the bad rows, and numbers the ids."""

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log
from smgjax.datasets.staging import FAULTS, Scratch, Staged, bad_row
from smgjax.datasets.values import AS_NUMBERS, rating_sql, time_range, time_sql


def to_log(scratch: Scratch, staged: Staged, config: DataConfig) -> Log:
    """The good rows of `raw`. A bad one is an error, unless bad rows are to be skipped."""
    limits.check_size(staged.source, rows=scratch.row("SELECT count(*) FROM raw")[0])
    present = scratch.db.table("raw").columns
    values, read_as = {}, f"{staged.source}: {staged.read_as}"
    if "rating" in present:
        values["rating"] = rating_sql()
    if "time" in present:
        values["time"], how = time_sql(scratch, staged, config.time_format)
        read_as += f"; {how}"
    _check(scratch, values)
    dropped = _dropped(scratch, staged, config)
    if "time" in values:
        read_as += time_range(scratch, dates=how != AS_NUMBERS)
    user_ids, item_ids = _number_ids(scratch, "u"), _number_ids(scratch, "i")
    columns = scratch.db.execute(f"""
        SELECT u_ids.code AS users, i_ids.code AS items{"".join(f", {name}" for name in values)}
        FROM checked JOIN u_ids ON u = u_ids.id JOIN i_ids ON i = i_ids.id
        WHERE fault IS NULL""").fetchnumpy()
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    return Log(
        user_ids,
        item_ids,
        arrays["users"],
        arrays["items"],
        times=arrays.get("time"),
        ratings=arrays.get("rating"),
        lists=staged.lists,
        read_as=(read_as,),
        dropped=dropped,
        notices=staged.notices,
    )


def _check(scratch: Scratch, values: dict[str, str]) -> None:
    """Makes `checked`: `raw` with numbers for its values, and with every fault marked."""
    parsed = "".join(f", {sql} AS {name}" for name, sql in values.items())
    unreadable = "".join(f" WHEN {name} IS NULL THEN 'unreadable {name}'" for name in values)
    scratch.db.execute(rf"""
        CREATE TABLE checked AS SELECT * REPLACE (CASE
            WHEN fault IS NOT NULL THEN fault
            WHEN u < '!' AND trim(u) = '' THEN 'empty user id'
            WHEN i < '!' AND trim(i) = '' THEN 'empty item id'
            WHEN contains(u || i, chr(10)) OR contains(u || i, chr(0))
                THEN 'line break or NUL in an id'
            WHEN greatest(length(u), length(i)) > {limits.MAX_ID_LENGTH} THEN 'overlong id'
            {unreadable} END AS fault)
        FROM (SELECT rowid AS position, u, i, fault{parsed} FROM raw)""")


def _dropped(scratch: Scratch, staged: Staged, config: DataConfig) -> dict[str, int]:
    reasons = scratch.db.execute("""
        SELECT fault, count(*), min(position) FROM checked WHERE fault IS NOT NULL
        GROUP BY fault ORDER BY 3""").fetchall()
    bad = [(fault, count, row) for fault, count, row in reasons if fault in FAULTS]
    if bad and not config.skip_bad_rows:
        fault, _, row = bad[0]
        found = scratch.db.sql(f"FROM raw WHERE rowid = {row}")
        cells = zip(found.columns, found.fetchall()[0], strict=True)
        shown = {name: str(cell)[:40] for name, cell in cells if name in ("rating", "time")}
        total = sum(count for _, count, _ in bad)
        raise bad_row(staged.source, staged.place(row), fault, total, **shown)
    dropped = dict(staged.dropped)
    for reason, count, _ in reasons:
        dropped[reason] = dropped.get(reason, 0) + count
    return dropped


def _number_ids(scratch: Scratch, column: str) -> NDArray[np.str_]:
    """Makes the table of a column's ids and codes, in `log.id_order`."""
    scratch.db.execute(f"""
        CREATE TABLE {column}_ids AS
        SELECT id, (row_number() OVER (ORDER BY length(id), id) - 1)::INTEGER AS code
        FROM (SELECT DISTINCT {column} AS id FROM checked WHERE fault IS NULL)""")
    ids = scratch.db.execute(f"SELECT id FROM {column}_ids ORDER BY code").fetchnumpy()["id"]
    return np.asarray(ids).astype(np.str_)
