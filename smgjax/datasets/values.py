"""SQL that turns a column of text in `raw` into numbers, or NULL where it cannot."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from smgjax.datasets.clock import DATES, NUMBERS, PACKED, UNIX, Clock
from smgjax.datasets.staging import Scratch, Staged, literal, place_of
from smgjax.errors import SmgjaxError

_CLOCKS = (" %H:%M:%S", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f", "T%H:%M:%S")
# Two-digit years come first, because %Y would take 24 for the year 24.
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
_PLAIN = (
    *("%d.%m.%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"),
)
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_PACKED_CLOCKS = {
    "": "",
    "%H%M": r"([01]\d|2[0-3])[0-5]\d",
    "%H%M%S": r"([01]\d|2[0-3])[0-5]\d[0-5]\d",
}
_ZONE = r"(:\d\d(?:\.\d+)?(?: [AP]M)?) ?(?:(?:GMT|UTC)?([+-])(\d\d):?(\d\d)(?: \S+)?|GMT|UTC)$"


class Times(NamedTuple):
    """An expression that orders a column's times, their unit, and both in words."""

    sql: str
    clock: Clock
    how: str


def rating_sql() -> str:
    """A number, with a decimal point or comma, or a truth value. 1,234 is in doubt: NULL."""
    return f"coalesce({number_sql('rating')}, try_cast(rating AS BOOLEAN)::DOUBLE)"


def number_sql(column: str) -> str:
    with_comma = rf"regexp_full_match({column}, '-?(\d+,(\d\d?|\d{{4,}})|(0|\d{{4,}}),\d+)')"
    grouped = rf"regexp_full_match({column}, '\d\d?\d?([,.\pZ]\d\d\d){{2,}}')"
    value = rf"""coalesce(try_cast({column} AS DOUBLE), try_cast(CASE
        WHEN contains({column}, ':') OR contains({column}, '/') THEN NULL  -- Spares the patterns.
        WHEN {with_comma} THEN replace({column}, ',', '.')
        WHEN {grouped} THEN regexp_replace({column}, '\D', '', 'g') END AS DOUBLE))"""
    return f"if(isfinite({value}), {value}, NULL)"


def read_times(
    scratch: Scratch, tables: Sequence[Staged], column: str, time_format: str | None
) -> Times:
    """How to read a column of times, going by all its rows. No time zone means UTC."""
    if time_format is not None:
        if re.fullmatch("(%[dmyYHMS])+", time_format):  # As a number, 010124 has lost its zero.
            width = len(time_format) + 2 * ("Y" in time_format)
            column = f"if(length({column}) = {width - 1}, '0' || {column}, {column})"
        sql = f"epoch(try_strptime({column}, {literal(time_format)}))"
        return Times(sql, DATES, f"times as {time_format}")
    numbers, filled, zoned = scratch.row(f"""
        SELECT count({number_sql(column)}), count(nullif({column}, '')),
            bool_or(contains({column}, ':') AND regexp_matches({column}, {literal(_ZONE)}))
        FROM raw WHERE fault IS NULL""")
    if numbers > filled / 2:
        clock = _packed(scratch, tables, column, numbers) or _unit(scratch, tables, column)
        return Times(number_sql(column), clock, f"times as {clock.unit}")
    order, how = _day_and_month(scratch, tables, column)
    text, offset = _without_zone(column) if zoned else (column, "0")
    sql = rf"""CASE WHEN regexp_matches({column}, '^\d{{4}}') THEN coalesce(
            epoch(try_cast({text} AS TIMESTAMPTZ)), {_spelled(scratch, text, _YEAR_FIRST)})
        WHEN NOT regexp_matches({column}, '^\d\d?-\d\d?-\d\d\b')
            THEN {_spelled(scratch, text, (*order, *_PLAIN))} END - {offset}"""
    return Times(sql, DATES, how)


def _without_zone(column: str) -> tuple[str, str]:
    """SQL for a time less its offset from UTC, and for that offset in seconds."""
    sign, hours, minutes = (f"regexp_extract({column}, {literal(_ZONE)}, {n})" for n in (2, 3, 4))
    offset = f"""3600 * try_cast({sign} || {hours} AS INTEGER)
        + 60 * try_cast({sign} || {minutes} AS INTEGER)"""
    return rf"regexp_replace({column}, {literal(_ZONE)}, '\1')", f"coalesce({offset}, 0)"


def _spelled(scratch: Scratch, text: str, days: tuple[str, ...]) -> str:
    """SQL that tries each day with each clock. A miss is slow, so the usual clock goes first."""

    def parse(clocks: Sequence[str]) -> str:
        formats = ", ".join(literal(day + clock) for clock in clocks for day in days)
        return f"epoch(try_strptime({text}, [{formats}]))"

    counts = ", ".join(f"count({parse([clock])})" for clock in _CLOCKS)
    hits = scratch.row(f"SELECT {counts} FROM (FROM raw LIMIT 100)")
    return parse([clock for _, clock in sorted(zip(hits, _CLOCKS, strict=True), reverse=True)])


def _packed(scratch: Scratch, tables: Sequence[Staged], column: str, numbers: int) -> Clock | None:
    """Numbers that spell dates, with or without a time of day. Only year first is in order."""

    def leading_rows_match(pattern: str) -> bool:
        rows = f"FROM raw WHERE fault IS NULL AND {column} != '' LIMIT 1000"
        matches = rf"regexp_full_match({column}, '{pattern}(\.0)?')"
        return scratch.row(f"SELECT avg({matches}::INTEGER) > 0.9 FROM ({rows})")[0]

    if leading_rows_match(r"(0?[1-9]|1[0-2])\.(19|20)\d\d?"):
        raise _year_last(tables, scratch.row(f"SELECT max({column}) FROM raw")[0], "%m.%Y")
    for clock, pattern in _PACKED_CLOCKS.items():
        fits = not clock or leading_rows_match(rf"\d{{5,8}}{pattern}")
        if fits and _is_year_first(scratch, tables, column, numbers, clock):
            return None if clock else PACKED
    return None


def _is_year_first(
    scratch: Scratch, tables: Sequence[Staged], column: str, numbers: int, clock: str
) -> bool:
    """Whether every number is a day like 20240131 and then that clock. Refuses the year last."""

    def spelling(width: int, *formats: str) -> str:
        fits = f"length(digits) IN ({width - 1}, {width})"
        dates = (f"try_strptime(lpad(digits, {width}, '0'), '{each}')" for each in formats)
        return f"coalesce(sum(n) FILTER ({fits} AND coalesce({', '.join(dates)}) IS NOT NULL), 0)"

    long_first, long_last, short_first, short_last, starts, ends, example = scratch.row(rf"""
        SELECT coalesce(sum(n) FILTER (regexp_full_match(digits, '(19|20)\d{{6}}')
                AND try_strptime(digits, '%Y%m%d') IS NOT NULL), 0),
            coalesce(sum(n) FILTER (regexp_full_match(digits, '[0-3]?\d(0[1-9]|[123]\d)(19|20)\d\d')
                AND try_strptime(digits, '%Y%m%d') IS NULL), 0),
            {spelling(6, "%y%m%d")}, {spelling(6, "%d%m%y", "%m%d%y")},
            count(DISTINCT digits[:-5]), count(DISTINCT digits[-2:]), min(example)
        FROM (SELECT regexp_replace({column}, '\d{{{len(clock)}}}(\.0)?$', '') AS digits,
                count(*) AS n, min({column}) AS example
            FROM raw WHERE fault IS NULL
                AND length({column}) - {len(clock)} BETWEEN 5 AND if(suffix({column}, '.0'), 10, 8)
            GROUP BY digits)""")
    # 240131 is a date either way. Of the two ends, the year is the one that takes fewer values.
    year_last = short_last > 0.9 * numbers and (short_first < short_last or starts >= ends)
    if long_last > numbers / 2 or year_last:
        raise _year_last(tables, example, f"%d%m%{'y' if year_last else 'Y'}{clock}")
    return long_first == numbers


def _year_last(tables: Sequence[Staged], example: str, time_format: str) -> SmgjaxError:
    return SmgjaxError(
        f"The times in {tables[0].source}, such as {example!r}, look like dates with the year "
        f"last. Spell them out, as in --time_format={time_format}."
    )


def _unit(scratch: Scratch, tables: Sequence[Staged], column: str) -> Clock:
    """The unit in which most numbers are Unix times from 1986 to 2065. A mix is refused."""
    sizes = " ".join(
        f"WHEN value BETWEEN 5e8 * {each.per_second} AND 3e9 * {each.per_second} THEN {size}"
        for size, each in enumerate(UNIX)
    )
    found = scratch.db.execute(f"""
        SELECT CASE {sizes} ELSE {len(UNIX)} END AS size, min(rowid), count(*)
        FROM (SELECT rowid, {number_sql(column)} AS value FROM raw WHERE fault IS NULL)
        WHERE value > 0 GROUP BY size ORDER BY size""").fetchall()
    clocks = [(*UNIX, NUMBERS)[size] for size, _, _ in found]
    if len(clocks) > 1 and NUMBERS not in clocks:
        first, second = (place_of(tables, row) for _, row, _ in found[:2])
        units = [each.unit.removeprefix("Unix ") for each in clocks]
        second = second.removesuffix(first[first.index(" of ") :])
        raise SmgjaxError(
            f"{first} has its time in {units[0]}, and {second[0].lower()}{second[1:]} in "
            f"{units[1]}. Give every row the same unit."
        )
    rows = {clock: count for clock, (_, _, count) in zip(clocks, found, strict=True)}
    return max(rows, key=rows.__getitem__, default=NUMBERS)


def _day_and_month(
    scratch: Scratch, tables: Sequence[Staged], column: str
) -> tuple[tuple[str, ...], str]:
    """The formats for dates like 01/02/2024, going by those that can be read only one way."""
    day_first, month_first, short_years, row = scratch.row(rf"""
        WITH days AS MATERIALIZED (
            SELECT left({column}, 10) AS day, min(rowid) AS first
            FROM raw WHERE fault IS NULL GROUP BY day)
        SELECT count_if(regexp_matches(day, '^(1[3-9]|[23]\d)')),
            count_if(regexp_matches(day, '^\d+.(1[3-9]|[23]\d)')),
            count_if(regexp_matches(day, '^\d+/\d+/\d\d?\b')), min(first)
        FROM days WHERE regexp_matches(day, '^\d\d?(/\d\d?/|-\d\d?-\d{{4}})')""")
    if row is None:
        return (), "times as dates"
    if month_first and not day_first:
        return _MONTH_FIRST, "times as dates, month first"
    if day_first and not month_first and not short_years:
        return _DAY_FIRST, "times as dates, day first"
    if day_first and month_first:
        doubt = "Some dates have the day first, and others the month"
    else:
        doubt = f"The day or the {'year' if day_first else 'month'} could be first"
    (example,) = scratch.row(f"SELECT {column} FROM raw WHERE rowid = {row}")
    raise SmgjaxError(
        f"{place_of(tables, row)} has the time {example!r}. {doubt}. Spell it out, "
        "as in --time_format=%d/%m/%y or --time_format='%m/%d/%Y %H:%M'."
    )
