"""Stages a text file: a table with any usual separator, or adjacency lists."""

import codecs
import glob
import io
import itertools
from pathlib import Path
from typing import IO

from smgjax.datasets import limits
from smgjax.datasets.columns import choose
from smgjax.datasets.config import DataConfig
from smgjax.datasets.layout import Layout, detect, records
from smgjax.datasets.staging import Scratch, Staged, bad_row, literal
from smgjax.errors import SmgjaxError

_HEAD, _CHUNK = 2**17, 2**22
_REJECTED = {"TOO MANY COLUMNS": "too many fields", "LINE SIZE OVER MAXIMUM": "overlong line"}


def stage_text(scratch: Scratch, source: str, stream: IO[bytes], config: DataConfig) -> Staged:
    """Fills `raw` from a stream of text."""
    body = scratch.folder / "body.txt"
    encoding = "utf-8-sig" if codecs.lookup(config.encoding).name == "utf-8" else config.encoding
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            layout = _copy_body(source, text, body, config)
    except UnicodeError:
        raise _not_text(source, config) from None
    if layout.lists:
        return _stage_lists(scratch, source, body, layout, config)
    return _stage_table(scratch, source, body, layout, config)


def _not_text(source: str, config: DataConfig) -> SmgjaxError:
    return SmgjaxError(
        f"{source} is not {config.encoding} text. Name its encoding, as in --encoding=cp1252 or "
        "--encoding=utf-16."
    )


def _copy_body(source: str, text: IO[str], body: Path, config: DataConfig) -> Layout:
    """Writes the rows of data as UTF-8 with plain line ends, the one form that DuckDB is given."""
    start = text.read(_HEAD) + (last := text.readline(limits.MAX_LINE_BYTES))
    if start.count("\0") > len(start) / 4:
        raise _not_text(source, config)
    if len(last) == limits.MAX_LINE_BYTES:
        raise SmgjaxError(f"{source} has a line past the limit of {len(last):,} bytes.")
    head = list(io.StringIO(start))
    layout = detect(source, head, config)
    rows = 0
    chunks = iter(lambda: text.read(_CHUNK), "")
    with body.open("wb") as copy:
        for chunk in itertools.chain(["".join(head[layout.data_starts :])], chunks):
            copy.write(chunk.encode())
            rows += chunk.count("\n")
            limits.check_size(source, rows=rows, size=copy.tell())
        copy.write(b"\n")
    return layout


def _read_csv(body: Path, separator: str, width: int, quotes: bool, options: str = "") -> str:
    """SQL for columns c0, c1, ... in which an empty field is '' and a missing one is NULL."""
    columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width))
    quote = literal('"' if quotes else "")
    return f"""read_csv(
        {literal(glob.escape(str(body)))}, auto_detect = false, header = false, parallel = false,
        delim = {literal(separator)}, quote = {quote}, escape = {quote}, new_line = '\\n',
        columns = {{{columns}}}, null_padding = true, nullstr = '\x1e', hive_partitioning = false,
        max_line_size = {limits.MAX_LINE_BYTES} {options})"""


def _words(body: Path) -> str:
    """SQL for each line as the list `words`, split at runs of spaces and tabs."""
    lines = _read_csv(body, "\x1f", 1, quotes=False)
    words = "string_split(replace(coalesce(c0, ''), '\t', ' '), ' ')"
    return f"(SELECT [word FOR word IN {words} IF word != ''] AS words FROM {lines} WHERE c0 != '')"


def _stage_lists(
    scratch: Scratch, source: str, body: Path, layout: Layout, config: DataConfig
) -> Staged:
    if config.min_rating is not None or config.split in ("last", "time"):
        flag = "--min_rating" if config.min_rating is not None else f"--split={config.split}"
        raise SmgjaxError(f"{source} lists users' items, with no ratings or times for {flag}.")
    scratch.db.execute(f"""
        CREATE TABLE raw AS
        SELECT words[1] AS u, unnest(if(len(words) = 1, [''], words[2:])) AS i,
            if(len(words) = 1, 'user with no items', NULL) AS fault
        FROM {_words(body)} WHERE len(words) > 0""")

    def place(row: int) -> str:
        with body.open(encoding="utf-8") as lines:
            ends = itertools.accumulate(len(line.split()[1:] or line.split()) for line in lines)
            return f"Line {layout.data_starts + 1 + sum(end <= row for end in ends)}"

    return Staged(source, layout.describe(), place, lists=True)


def _stage_table(
    scratch: Scratch, source: str, body: Path, layout: Layout, config: DataConfig
) -> Staged:
    columns = choose(source, layout.first_row, layout.named, config)
    width = len(layout.first_row)
    with body.open(encoding="utf-8") as lines:
        aligned = layout.separator == " " and '"' not in lines.read(_HEAD)
    # One spare column takes a trailing separator, or shows that a row has too many fields.
    if aligned:
        cells = ", ".join(f"words[{place + 1}] AS c{place}" for place in range(width + 1))
        table = f"(SELECT {cells} FROM {_words(body)})"
    else:
        table = _read_csv(
            body, layout.separator, width + 1, config.quotes, ", store_rejects = true"
        )

    def cell(place: int) -> str:
        # Most cells have nothing to trim, and the comparisons cost far less than `trim`.
        padded = f"c{place} < '!' OR suffix(c{place}, ' ') OR suffix(c{place}, '\t')"
        return f"if({padded}, trim(c{place}, ' \t'), c{place})"

    wanted = {"u": columns.user, "i": columns.item, "rating": columns.rating, "time": columns.time}
    selected = [f"{cell(place)} AS {name}" for name, place in wanted.items() if place is not None]
    empty = " AND ".join(f"coalesce({cell(place)}, '') = ''" for place in range(width + 1))
    header = " AND ".join(
        f"ltrim({cell(place)}, '\ufeff') = {literal(layout.first_row[place])}"
        for place in (columns.item, columns.user)
    )
    scratch.db.execute(f"""
        CREATE TABLE raw AS
        SELECT {", ".join(selected)}, CASE
            WHEN {empty} THEN 'empty row'
            WHEN {header if layout.named else "false"} THEN 'repeated header'
            WHEN c{width - 1} IS NULL THEN 'too few fields'
            WHEN {cell(width)} != '' THEN 'too many fields' END AS fault
        FROM {table}""")

    def place(row: int) -> str:
        with body.open(encoding="utf-8") as lines:
            found = records(lines, layout.separator, config.quotes)
            record = next(itertools.islice(found, row, None), None)
        return f"Line {layout.data_starts + record.start + 1}" if record else f"Row {row + 1}"

    dropped = {} if aligned else _rejected(scratch, source, body, layout, config)
    read_as = f"{layout.describe()}; {columns.description}"
    return Staged(source, read_as, place, columns.notices, dropped)


def _rejected(
    scratch: Scratch, source: str, body: Path, layout: Layout, config: DataConfig
) -> dict[str, int]:
    """Counts the lines that DuckDB could not split into fields, or refuses the first."""
    kinds = scratch.db.execute("""
        SELECT kind, count(*), min(byte) FROM (
            SELECT min(error_type::VARCHAR) AS kind, min(line_byte_position) AS byte
            FROM reject_errors GROUP BY line)
        GROUP BY kind ORDER BY 3""").fetchall()
    faults = [(_REJECTED.get(kind, "broken quoting"), count, byte) for kind, count, byte in kinds]
    dropped: dict[str, int] = {}
    for fault, count, byte in faults:
        if not config.skip_bad_rows:
            with body.open("rb") as lines:
                ends = itertools.accumulate(map(len, lines))
                above = sum(1 for _ in itertools.takewhile(byte.__ge__, ends))
            raise bad_row(source, f"Line {layout.data_starts + above + 1}", fault, count)
        dropped[fault] = dropped.get(fault, 0) + count
    return dropped
