"""SQL that turns the text of `raw.rating` and `raw.time` into numbers, or NULL if it cannot."""

from collections.abc import Sequence

from smgjax.datasets.staging import Scratch, Staged, literal
from smgjax.errors import SmgjaxError

AS_NUMBERS = "times as numbers"
_CLOCKS = (" %H:%M:%S", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S.%f", "T%H:%M:%S")
# Two-digit years come first, because %Y would take 24 for the year 24.
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
_PLAIN = (
    *("%d.%m.%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y"),
)
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")


def rating_sql() -> str:
    """A number, with a decimal point or comma, or a truth value. 1,234 is in doubt: NULL."""
    return f"coalesce({_number('rating')}, try_cast(rating AS BOOLEAN)::DOUBLE)"


def time_sql(scratch: Scratch, staged: Staged, time_format: str | None) -> tuple[str, str]:
    """An expression that orders the times, and how it reads them. No time zone means UTC."""
    if time_format is not None:
        return f"epoch(try_strptime(time, {literal(time_format)}))", f"times as {time_format}"
    numbers, filled, example, packed = scratch.row(rf"""
        SELECT count({_number("time")}), count(nullif(time, '')), min(time),
            count(CASE WHEN length(time) <= 8
                AND regexp_full_match(time, '[0-3]?\d(0[1-9]|[123]\d)(19|20)\d\d')
                AND try_strptime(time, '%Y%m%d') IS NULL THEN 1 END)
        FROM raw WHERE fault IS NULL""")
    if packed > filled / 2:
        raise SmgjaxError(
            f"The times in {staged.source}, such as {example!r}, look like dates with the year "
            "last. Spell them out, as in --time_format=%d%m%Y."
        )
    if numbers > filled / 2:
        _check_unit(scratch, staged)
        return _number("time"), AS_NUMBERS
    order, how = _day_and_month(scratch, staged)
    return (
        rf"""CASE WHEN regexp_matches(time, '^\d{{4}}') THEN coalesce(
                epoch(try_cast(time AS TIMESTAMPTZ)), {_spelled(scratch, _YEAR_FIRST)})
            WHEN NOT regexp_matches(time, '^\d\d?-\d\d?-\d\d\b')
                THEN {_spelled(scratch, (*order, *_PLAIN))} END""",
        how,
    )


def _spelled(scratch: Scratch, days: tuple[str, ...]) -> str:
    """SQL that tries each day with each clock. A miss is slow, so the usual clock goes first."""

    def parse(clocks: Sequence[str]) -> str:
        formats = ", ".join(literal(day + clock) for clock in clocks for day in days)
        return f"epoch(try_strptime(time, [{formats}]))"

    counts = ", ".join(f"count({parse([clock])})" for clock in _CLOCKS)
    hits = scratch.row(f"SELECT {counts} FROM (FROM raw LIMIT 100)")
    return parse([clock for _, clock in sorted(zip(hits, _CLOCKS, strict=True), reverse=True)])


def time_range(scratch: Scratch, *, dates: bool) -> str:
    """The first and last time of the good rows, so that a misreading shows."""
    shown = "strftime(to_timestamp({}), '%Y-%m-%d')" if dates else "printf('%.16g', {})"
    first, last = scratch.row(f"""
        SELECT {shown.format("min(time)")}, {shown.format("max(time)")}
        FROM checked WHERE fault IS NULL""")
    return f", from {first} to {last}"


def _check_unit(scratch: Scratch, staged: Staged) -> None:
    """Refuses Unix times that are in seconds on some rows and in milliseconds on the rest."""
    seconds, milliseconds, others = scratch.row("""
        SELECT min(rowid) FILTER (size = 0), min(rowid) FILTER (size = 1), count_if(size = 2)
        FROM (SELECT rowid, CASE WHEN value BETWEEN 5e8 AND 3e9 THEN 0
                WHEN value BETWEEN 5e11 AND 3e12 THEN 1 WHEN value > 0 THEN 2 END AS size
            FROM (SELECT rowid, try_cast(time AS DOUBLE) AS value FROM raw WHERE fault IS NULL))""")
    if seconds is not None and milliseconds is not None and not others:
        raise SmgjaxError(
            f"{staged.place(seconds)} of {staged.source} has its time in seconds, and "
            f"{staged.place(milliseconds).lower()} in milliseconds. Give every row the same unit."
        )


def _number(column: str) -> str:
    with_comma = rf"regexp_full_match({column}, '-?\d+,(\d\d?|\d{{4,}})')"
    grouped = rf"regexp_full_match({column}, '\d\d?\d?([,.\pZ]\d\d\d){{2,}}')"
    value = rf"""coalesce(try_cast({column} AS DOUBLE), try_cast(CASE
        WHEN contains({column}, ':') OR contains({column}, '/') THEN NULL  -- Spares the patterns.
        WHEN {with_comma} THEN replace({column}, ',', '.')
        WHEN {grouped} THEN regexp_replace({column}, '\D', '', 'g') END AS DOUBLE))"""
    return f"if(isfinite({value}), {value}, NULL)"


def _day_and_month(scratch: Scratch, staged: Staged) -> tuple[tuple[str, ...], str]:
    """The formats for dates like 01/02/2024, going by those that can be read only one way."""
    day_first, month_first, short_years, row = scratch.row(r"""
        WITH days AS MATERIALIZED (
            SELECT left(time, 10) AS day, min(rowid) AS first
            FROM raw WHERE fault IS NULL GROUP BY day)
        SELECT count_if(regexp_matches(day, '^(1[3-9]|[23]\d)')),
            count_if(regexp_matches(day, '^\d+.(1[3-9]|[23]\d)')),
            count_if(regexp_matches(day, '^\d+/\d+/\d\d?\b')), min(first)
        FROM days WHERE regexp_matches(day, '^\d\d?(/\d\d?/|-\d\d?-\d{4})')""")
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
    (example,) = scratch.row(f"SELECT time FROM raw WHERE rowid = {row}")
    raise SmgjaxError(
        f"{staged.place(row)} of {staged.source} has the time {example!r}. {doubt}. Spell it out, "
        "as in --time_format=%d/%m/%y or --time_format='%m/%d/%Y %H:%M'."
    )
