"""Applies `--keep` to the staged rows, and points out columns that call for it."""

from collections.abc import Sequence

from smgjax.datasets.conditions import Condition, keep_flag, quoted, to_date, to_number
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import some
from smgjax.datasets.staging import Scratch, Staged, literal
from smgjax.datasets.values import number_sql, read_times
from smgjax.errors import SmgjaxError

UNKEPT = "left out by "
"""Begins the reason that a row is dropped for, which goes on to name the flag."""

_MOST_KINDS_OF_EVENT = 20


def keep_sql(scratch: Scratch, tables: Sequence[Staged], config: DataConfig) -> list[str]:
    """For each condition, SQL that is true, false, or NULL where a value cannot be compared."""
    tests = []
    for number, condition in enumerate(config.conditions()):
        column = f"keep{number}"
        if condition.is_bound:
            tests.append(_bound(scratch, tables, column, condition, config))
        else:
            equal = " OR ".join(_equal(tables, column, each) for each in condition.values)
            tests.append(f"{'NOT' * (condition.operator == '!=')} ({equal})")
    return tests


def check_values(scratch: Scratch, tables: Sequence[Staged], config: DataConfig) -> list[str]:
    """Notices of values that no row has, as a slip of the pen would go unseen."""
    notices = []
    for number, condition in enumerate(config.conditions()):
        column = f"keep{number}"
        for value in () if condition.is_bound else condition.values:
            if not scratch.row(f"SELECT 1 FROM raw WHERE {_equal(tables, column, value)} LIMIT 1"):
                notices.append(
                    f"No row has the value {value!r} of {condition.flag}. The column holds "
                    f"{_commonest(scratch, column)}."
                )
    return notices


def nothing_kept(scratch: Scratch, config: DataConfig) -> SmgjaxError:
    held = (
        f"For {condition.flag}, the column holds {_commonest(scratch, f'keep{number}')}."
        for number, condition in enumerate(config.conditions())
    )
    return SmgjaxError(f"--keep leaves no rows. {' '.join(held)}")


def hints(scratch: Scratch, tables: Sequence[Staged]) -> list[str]:
    """Notices of kept rows that may be no sign of interest, such as returns."""
    notices = []
    labels = {name: label for t in tables if t.columns for name, label in t.columns.labels.items()}
    if name := labels.get("quantity"):
        (count,) = scratch.row(f"""
            SELECT count(*) FROM checked WHERE fault IS NULL AND {number_sql("quantity")} <= 0""")
        if count:
            notices.append(
                f"Rows whose {name!r} is 0 or less count as positives too: {count:,}. If they are "
                f"returns, leave them out with {keep_flag(quoted(name) + '>0')}."
            )
    if name := labels.get("event"):
        kinds = scratch.db.execute(f"""
            SELECT event, count(*) FROM checked WHERE fault IS NULL AND event != ''
            GROUP BY event ORDER BY 2 DESC, 1 LIMIT {_MOST_KINDS_OF_EVENT + 1}""").fetchall()
        if 1 < len(kinds) <= _MOST_KINDS_OF_EVENT:
            listed = some((f"{kind[:40]!r} ({count:,})" for kind, count in kinds), 8)
            notices.append(
                f"Every row counts as a positive, whatever its {name!r}: {listed}. Choose among "
                f"them with {keep_flag(quoted(name) + '=A,B')}."
            )
    return notices


def _bound(
    scratch: Scratch,
    tables: Sequence[Staged],
    column: str,
    condition: Condition,
    config: DataConfig,
) -> str:
    """An empty cell is within no bound."""
    (text,) = condition.values
    value, bound = number_sql(column), to_number(text)
    if bound is None and (date := to_date(text)) is not None:
        times = read_times(scratch, tables, column, config.time_format)
        value, bound = times.sql, times.clock.at(date, condition.flag)
    return f"if({column} = '', false, ({value}) {condition.operator} '{bound!r}'::DOUBLE)"


def _equal(tables: Sequence[Staged], column: str, value: str) -> str:
    """An id must be written the same. Other values may differ in case, or as 2 and 2.0 do."""
    columns = tables[0].columns
    if columns and columns.labels[column] in (columns.labels["user"], columns.labels["item"]):
        return f"{column} = {literal(value)}"
    same = f"lower(trim({column})) = lower({literal(value)})"
    if (number := to_number(value)) is None:
        return same
    # Between whole numbers the text decides, as codes like 007 and 7 differ.
    fractional = "true" if "." in value else f"regexp_matches({column}, '[.,]')"
    return f"({same} OR coalesce({fractional} AND {number_sql(column)} = '{number!r}', false))"


def _commonest(scratch: Scratch, column: str) -> str:
    values = scratch.db.execute(f"""
        SELECT {column} FROM raw WHERE fault IS NULL
        GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 7""").fetchall()
    return ", ".join(repr(value[:40]) for (value,) in values[:6]) + ", ..." * (len(values) > 6)
