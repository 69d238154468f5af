"""From the staged table to a log: finds the bad rows, and numbers the ids."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets import keeping, limits
from smgjax.datasets.clock import NUMBERS
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import Log, some
from smgjax.datasets.staging import FAULTS, Scratch, Staged, bad_row, literal, place_of, querying
from smgjax.datasets.suspicions import suspicions
from smgjax.datasets.values import Times, rating_sql, read_times
from smgjax.errors import SmgjaxError

_EXAMPLES = 3


def to_log(scratch: Scratch, tables: Sequence[Staged], config: DataConfig) -> Log:
    """The good rows of `raw`. A bad one is an error, unless bad rows are to be skipped."""
    values = {"rating": rating_sql()} if all(each.has("rating") for each in tables) else {}
    times, notices = None, [notice for table in tables for notice in table.notices]
    has_times = all(each.has("time") for each in tables)
    if has_times and (config.needs_times() or config.validation_split == "last"):
        times = read_times(scratch, tables, "time", config.time_format)
        values["time"] = times.sql
    _check(scratch, values, keeping.keep_sql(scratch, tables, config), config)
    dropped = _dropped(scratch, tables, config)
    columns = _columns(scratch, list(values))
    if config.keep and not len(columns["user"]) and any(keeping.UNKEPT in why for why in dropped):
        raise keeping.nothing_kept(scratch, config)
    if times is None and any(each.has("time") for each in tables):
        try:
            times, columns["time"] = _unrequested_times(scratch, tables, config)
        except SmgjaxError as error:
            notices.append(f"Times are left out. {error}")
    parts = None
    if tables[0].part is not None:
        own = np.array([each.part for each in tables], np.int8)
        parts = np.repeat(own, [each.rows for each in tables])[columns["position"]]
    log = Log(
        _ids(scratch, "user"),
        _ids(scratch, "item"),
        columns["user"],
        columns["item"],
        times=columns.get("time"),
        ratings=columns.get("rating"),
        parts=parts,
        clock=NUMBERS if times is None else times.clock,
        rated_by=tables[0].columns.roles().get("rating") if tables[0].columns else None,
        ordered=True,
        unkept_users=_unkept_users(scratch) if config.keep else (),
        read_as=_read_as(tables, times, columns.get("time")),
        dropped=dropped,
        notices=tuple(dict.fromkeys(notices)),
    )
    return dataclasses.replace(log, examples=_examples(log)).noting(
        *keeping.check_values(scratch, tables, config),
        *keeping.hints(scratch, tables),
        *suspicions(log, tables[0].source, tables[0].columns, config),
    )


def _check(
    scratch: Scratch, values: dict[str, str], tests: Sequence[str], config: DataConfig
) -> None:
    """Makes `checked`: `raw` with numbers for the `values`, and with every fault marked.

    A row that fails a test of `--keep` is dropped for that, whatever its cells lack.
    """
    parsed = [f"{sql} AS {name}" for name, sql in values.items()]
    parsed += [f"{sql} AS test{number}" for number, sql in enumerate(tests)]
    parsed += {"quantity", "event"} & set(scratch.db.table("raw").columns)
    unkept = [
        f"WHEN NOT test{number} THEN {literal(keeping.UNKEPT + condition.flag)}"
        for number, condition in enumerate(config.conditions())
    ]
    unreadable = [f"WHEN {name} IS NULL THEN 'unreadable {name}'" for name in values]
    unreadable += [
        f"WHEN test{number} IS NULL THEN 'unreadable value for --keep'"
        for number in range(len(tests))
    ]
    scratch.db.execute(rf"""
        CREATE TABLE checked AS SELECT * REPLACE (CASE
            WHEN fault IS NOT NULL THEN fault
            {" ".join(unkept)}
            WHEN u < '!' AND trim(u) = '' THEN 'empty user id'
            WHEN i < '!' AND trim(i) = '' THEN 'empty item id'
            WHEN contains(u || i, chr(10)) OR contains(u || i, chr(0))
                THEN 'line break or NUL in an id'
            WHEN greatest(length(u), length(i)) > {limits.MAX_ID_LENGTH} THEN 'overlong id'
            {" ".join(unreadable)} END AS fault)
        FROM (SELECT rowid::INTEGER AS position, raw.user AS u, item AS i,
            {", ".join(["fault", *parsed])} FROM raw)""")


def _dropped(scratch: Scratch, tables: Sequence[Staged], config: DataConfig) -> dict[str, int]:
    reasons = scratch.db.execute("""
        SELECT fault, count(*), min(position) FROM checked WHERE fault IS NOT NULL
        GROUP BY fault ORDER BY 3""").fetchall()
    bad = [(fault, count, row) for fault, count, row in reasons if fault in FAULTS]
    if bad and not config.skip_bad_rows:
        fault, _, row = bad[0]
        cells = _cells(scratch, f"raw WHERE rowid = {row}")
        tests = _cells(scratch, f"checked WHERE position = {row}")
        shown = {name: str(cells.get(name))[:40] for name in ("rating", "time")}
        compared = (cells[f"keep{n}"] for n in range(len(config.keep)) if tests[f"test{n}"] is None)
        total = sum(count for _, count, _ in bad)
        raise bad_row(
            place_of(tables, row), fault, total, keep=(next(compared, "") or "")[:40], **shown
        )
    dropped: collections.Counter[str] = collections.Counter()
    for table in tables:
        dropped.update(table.dropped)
    dropped.update({reason: count for reason, count, _ in reasons})
    return dict(dropped)


def _cells(scratch: Scratch, where: str) -> dict[str, Any]:
    found = scratch.db.sql(f"FROM {where}")
    return dict(zip(found.columns, found.fetchall()[0], strict=True))


def _columns(scratch: Scratch, values: Sequence[str]) -> dict[str, NDArray[Any]]:
    """The good rows in the source's order, with codes in `log.id_order` for their ids."""
    for role in ("user", "item"):
        scratch.db.execute(f"""
            CREATE TABLE {role}_ids AS
            SELECT id, (row_number() OVER (ORDER BY length(id), id) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT {role[0]} AS id FROM checked WHERE fault IS NULL)""")
    columns = scratch.db.execute(f"""
        SELECT user_ids.code AS user, item_ids.code AS item, {", ".join(["position", *values])}
        FROM checked JOIN user_ids ON u = user_ids.id JOIN item_ids ON i = item_ids.id
        WHERE fault IS NULL""").fetchnumpy()
    order = np.argsort(np.asarray(columns["position"]), kind="stable")
    return {name: np.asarray(columns.pop(name))[order] for name in list(columns)}


def _ids(scratch: Scratch, role: str) -> NDArray[np.str_]:
    ids = scratch.db.execute(f"SELECT id FROM {role}_ids ORDER BY code").fetchnumpy()["id"]
    return np.asarray(ids).astype(np.str_)


def _unrequested_times(
    scratch: Scratch, tables: Sequence[Staged], config: DataConfig
) -> tuple[Times, NDArray[np.float64]]:
    """The times of the good rows, if every one can be read. They never cost the log a row."""
    if lacking := [each.source for each in tables if not each.has("time")]:
        raise SmgjaxError(f"There are none in {some(lacking)}.")
    good = """(SELECT position, time
        FROM raw POSITIONAL JOIN (SELECT position, fault AS why FROM checked)
        WHERE why IS NULL {})"""
    with querying("the times"):
        times = read_times(scratch, tables, "time", config.time_format)
        for limit in ("LIMIT 1000", ""):  # A time that cannot be read is slow to give up on.
            query = f"SELECT position, {times.sql} AS value FROM {good.format(limit)}"
            found = scratch.db.execute(query).fetchnumpy()
            if (unread := np.ma.getmaskarray(found["value"])).any():
                row = int(found["position"][unread].min())
                (text,) = scratch.row(f"SELECT time FROM raw WHERE rowid = {row}")
                cause = FAULTS["unreadable time"].format(time=text[:40])
                raise SmgjaxError(f"{place_of(tables, row)} {cause}.")
    return times, np.asarray(found["value"])[np.argsort(found["position"], kind="stable")]


def _unkept_users(scratch: Scratch) -> tuple[str, ...]:
    found = scratch.db.execute(f"""
        SELECT u FROM checked WHERE starts_with(fault, {literal(keeping.UNKEPT)})
            AND length(u) BETWEEN 1 AND {limits.MAX_ID_LENGTH} AND NOT contains(u, chr(0))
        EXCEPT SELECT id FROM user_ids ORDER BY u""").fetchall()
    return tuple(user for (user,) in found)


def _read_as(
    tables: Sequence[Staged], times: Times | None, values: NDArray[np.float64] | None
) -> tuple[str, ...]:
    """A line for each set of files that were read alike."""
    alike = collections.defaultdict(list)
    for table in tables:
        described = [table.columns.describe(times=times is not None)] if table.columns else []
        alike["; ".join([table.form, *described])].append(table.source)
    lines = [f"{some(sources)}: {how}" for how, sources in alike.items()]
    if times is not None and values is not None and len(values):
        # The first and last time show a misreading.
        span = [times.clock.show(each) for each in (values.min(), values.max())]
        first, last = (each.partition(" ")[0] for each in span)
        lines[-1] += f"; {times.how}, from {first} to {last}"
    return tuple(lines)


def _examples(log: Log) -> tuple[dict[str, str], ...]:
    examples = []
    for row in range(min(_EXAMPLES, len(log))):
        cells = {"user": log.user_ids[log.users[row]], "item": log.item_ids[log.items[row]]}
        if log.ratings is not None:
            cells["rating"] = f"{log.ratings[row]:g}"
        if log.times is not None:
            cells["time"] = log.clock.show(log.times[row])
        examples.append({role: str(cell) for role, cell in cells.items()})
    return tuple(examples)
