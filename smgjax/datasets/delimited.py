"""Stages a text file: a table with any usual separator, or adjacency lists."""

import glob
import itertools
from collections.abc import Iterator
from typing import IO

from smgjax.datasets import limits, spreadsheets
from smgjax.datasets.body import Body, copy_body
from smgjax.datasets.columns import Columns, choose
from smgjax.datasets.config import DataConfig
from smgjax.datasets.sources import Member
from smgjax.datasets.staging import Scratch, Staged, bad_row, cells_of, literal
from smgjax.errors import SmgjaxError

_WRITTEN_HEADERS = (("user", "item"), ("user", "item", "time"))


def stage_text(scratch: Scratch, member: Member, stream: IO[bytes], config: DataConfig) -> Staged:
    """Adds a stream of text to `raw`."""
    body = copy_body(member.name, stream, scratch.new_file(".txt"), config)
    if body.layout.lists:
        return _stage_lists(scratch, body, config)
    return _stage_table(scratch, member, body, config)


def _read_csv(body: Body, separator: str, width: int, quotes: bool, options: str = "") -> str:
    """SQL for columns c0, c1, ... in which an empty field is '' and a missing one is NULL."""
    columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width))
    quote = literal('"' if quotes else "")
    # Rows that span lines can be padded only by a reader that goes through the file in order.
    return f"""read_csv(
        {literal(glob.escape(str(body.path)))}, auto_detect = false, header = false,
        delim = {literal(separator)}, quote = {quote}, escape = {quote}, new_line = '\\n',
        columns = {{{columns}}}, null_padding = true, nullstr = '\x1e', hive_partitioning = false,
        parallel = {not quotes}, max_line_size = {4 * limits.MAX_LINE_LENGTH},
        buffer_size = {8 * limits.MAX_LINE_LENGTH} {options})"""


def _words(body: Body) -> str:
    """SQL for each line as the list `words`, split at runs of spaces, tabs and the separator."""
    lines = _read_csv(body, "\x1f\x1d\x1c", 1, quotes=False)  # A separator that no text has.
    spaced = f"replace(replace(c0, {literal(body.layout.separator)}, ' '), '\t', ' ')"
    words = f"[word FOR word IN string_split({spaced}, ' ') IF word != '']"
    return f"(SELECT {words} AS words FROM {lines} WHERE c0 != '')"


def _stage_lists(scratch: Scratch, body: Body, config: DataConfig) -> Staged:
    flags = {"--min_rating": config.min_rating is not None, "--keep": config.keep}
    if flag := config.needs_times() or next(filter(flags.get, flags), None):
        raise SmgjaxError(f"{body.source} lists users' items, with no ratings or times for {flag}.")

    def lengths() -> Iterator[int]:
        lines = (line.replace(body.layout.separator, " ").split() for line in body.lines())
        return itertools.accumulate(len(words[1:] or words) for words in lines)

    if body.path.stat().st_size > 2 * limits.MAX_ROWS:  # Each pair of a list counts as a row.
        for end in lengths():
            limits.check_size(body.source, rows=end)
    cells = {
        "user": "words[1]",
        "item": "unnest(if(len(words) = 1, [''], words[2:]))",
        "fault": "if(len(words) = 1, 'user with no items', NULL)",
    }
    rows = scratch.append(body.source, f"{_words(body)} WHERE len(words) > 0", cells)

    def place(row: int) -> str:
        return body.line(sum(end <= row for end in lengths()))

    return Staged(body.source, body.layout.describe(), rows, place, None)


def _stage_table(scratch: Scratch, member: Member, body: Body, config: DataConfig) -> Staged:
    layout = body.layout
    # The spare columns take trailing separators, or show that a row has too many fields.
    width = len(layout.first_row) + layout.spare
    limits.check_size(body.source, columns=width - 1)
    columns = choose(body.source, layout.first_row, layout.named, config, member.partitions)
    aligned = layout.separator == " " and not body.quoted
    if aligned:
        words = ", ".join(f"words[{place + 1}] AS c{place}" for place in range(width))
        table = f"(SELECT {words} FROM {_words(body)})"
    else:
        table = _read_csv(body, layout.separator, width, body.quoted, ", store_rejects = true")
    cells = cells_of(columns, lambda _, place: _cell(place))
    if member.part is not None and layout.first_row in _WRITTEN_HEADERS:
        cells |= {name: _unguarded(cells[name]) for name in ("user", "item")}
    rows = scratch.append(body.source, table, cells | {"fault": _fault(body, columns)})
    rejected = [] if aligned else _rejected(scratch)
    notices = columns.notices
    if body.quoted:
        notices += _spanning(body, columns, rows + sum(each[1] for each in rejected))
    if rejected and not config.skip_bad_rows:
        fault, count, byte = rejected[0]
        ends = itertools.accumulate(len(line.encode()) for line in body.lines())
        above = sum(1 for _ in itertools.takewhile(byte.__ge__, ends))
        raise bad_row(f"{body.line(above)} of {body.source}", fault, count)

    def place(row: int) -> str:
        record = next(itertools.islice(body.records(), row, None), None)
        return body.line(record.start) if record else f"Row {row + 1}"

    dropped = {fault: count for fault, count, _ in rejected}
    return Staged(body.source, layout.describe(), rows, place, columns, notices, dropped)


def _unguarded(cell: str) -> str:
    """SQL that undoes `spreadsheets.guarded`, for the files of `data --out`."""
    formula, number = literal("^'" + spreadsheets.FORMULA), literal("'" + spreadsheets.NUMBER)
    guarded = f"regexp_matches({cell}, {formula}) AND NOT regexp_full_match({cell}, {number})"
    return f"if({guarded}, ({cell})[2:], {cell})"


def _cell(place: int) -> str:
    # Most cells have nothing to trim, and the comparisons cost far less than `trim`.
    padded = f"c{place} < '!' OR suffix(c{place}, ' ') OR suffix(c{place}, '\t')"
    return f"coalesce(if({padded}, trim(c{place}, ' \t'), c{place}), '')"


def _fault(body: Body, columns: Columns) -> str:
    """SQL for what is wrong with the shape of a row, or NULL."""
    layout, width = body.layout, len(body.layout.first_row)

    def blank(first: int) -> str:
        cells = ", ".join(f"c{place}" for place in range(first, width + layout.spare))
        return f"regexp_full_match(concat({cells}), '[ \t]*')"

    header = " AND ".join(
        f"{_cell(place)} IN ({literal(name)}, {literal(chr(0xFEFF) + name)})"
        for place, name in enumerate(layout.first_row)
        if place in columns.id_places()
    )
    return f"""CASE
        WHEN {_cell(0)} = '' AND {blank(0)} THEN 'empty row'
        WHEN {header if header and layout.named else "false"} THEN 'repeated header'
        WHEN c{width - 1} IS NULL THEN 'too few fields'
        WHEN c{width} IS NOT NULL AND NOT {blank(width)} THEN 'too many fields' END"""


def _rejected(scratch: Scratch) -> list[tuple[str, int, int]]:
    """Rows that DuckDB could not split into fields: each fault, its count and its first byte."""
    found = scratch.db.execute("""
        SELECT fault, count(*), min(byte) FROM (
            SELECT min(line_byte_position) AS byte, if(bool_and(error_type = 'TOO MANY COLUMNS'),
                'too many fields', 'broken quoting') AS fault
            FROM reject_errors GROUP BY line)
        GROUP BY fault ORDER BY 3""").fetchall()
    scratch.db.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
    return found


def _spanning(body: Body, columns: Columns, rows: int) -> tuple[str, ...]:
    """Accounts for the lines that began no row, as they lie inside quotes.

    A stray quote swallows the rows below it. Skipping those as one bad row would lose them
    uncounted, so it is always an error.
    """
    inside = body.filled_lines - rows
    if not inside:
        return ()
    first, width = None, len(body.layout.first_row)
    needed = [place for name, place in columns.places.items() if name not in columns.optional]
    for record in body.records(strict=True):
        if record.end - record.start == 1:
            continue
        first = first or record
        shaped = len(record.cells) >= width >= record.filled()
        if not shaped or any("\n" in record.cells[place] for place in needed):
            raise SmgjaxError(
                f"{body.line(record.start)} of {body.source} opens a quote that runs on past the "
                "end of the line. Close it there, or read quotes as text with --quotes=false."
            )
    if first is None:
        raise SmgjaxError(
            f"{body.source} has stray quotes that hide where rows end. Remove them, or read quotes "
            "as text with --quotes=false."
        )
    return (
        f"Lines that continue a quoted field: {inside:,}, the first from "
        f"{body.line(first.start).lower()}. If each is a row, pass --quotes=false.",
    )
