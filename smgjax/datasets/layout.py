"""What the first lines of a text file say about the rest: separator, header and title.

A general sniffer takes the first row of an all-text file for a header, and takes everything above
an overlong row for a title. Here the usual column names decide, then the way ids recur in a log.
"""

import collections
import dataclasses
import re
from collections.abc import Sequence

from smgjax.datasets.columns import is_number, roles_named
from smgjax.datasets.config import SEPARATORS, DataConfig
from smgjax.datasets.log import NotALogError
from smgjax.datasets.records import TextRow, records
from smgjax.errors import SmgjaxError

_NAMES = {separator: name for name, separator in SEPARATORS.items()}
_MAX_TITLE_ROWS = 30


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to read a text file.

    Attributes:
        first_row: The header if `named`, and else the first row of data.
        title_lines: Lines above the table.
        data_starts: Lines above the first row of data.
        spare: How many empty cells may trail a row, as a spreadsheet leaves them.
        lists: Whether a line is a user and all their items.
    """

    separator: str
    first_row: tuple[str, ...]
    named: bool
    title_lines: int
    data_starts: int
    spare: int = 1
    lists: bool = False

    def describe(self) -> str:
        """The layout in words."""
        title = f", below a title that ends at line {self.title_lines}" if self.title_lines else ""
        if self.lists:
            return f"a user and their items on each line{title}"
        header = "with a header" if self.named else "with no header"
        return f"{_NAMES[self.separator]}-separated, {header}{title}"


def detect(source: str, head: Sequence[str], config: DataConfig) -> Layout:
    """The layout of a file that begins with these lines."""
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*<([!?]|html)', "".join(head[:3])):
        raise NotALogError(
            f"{source} is JSON or markup, not a table. Save it as CSV or Parquet, or as JSON lines "
            "in a file named .jsonl."
        )
    tables = {
        separator: [row for row in records(head, separator, config.quotes) if any(row.cells)]
        for separator in _candidates(head, config)
    }
    tables = {separator: rows for separator, rows in tables.items() if rows}
    if not tables:
        raise NotALogError(f"{source} is empty.")
    separator = max(tables, key=lambda separator: _evenness(tables[separator], separator))
    if config.layout == "lists":
        return _lists(tables[separator], separator)
    if config.header != "no":
        # Spaces come last, and only if nothing else fits: a title may speak of users and items.
        for candidate in dict.fromkeys([separator, *(each for each in tables if each != " ")]):
            if header := _known_header(tables[candidate], config):
                _check_title(source, header, tables[candidate])
                return _table(candidate, header, tables[candidate], named=True)
    _check_separator(source, separator, tables)
    rows = tables[separator]
    if config.layout == "auto" and _holds_lists(source, rows, separator):
        return _lists(rows, separator)
    if _usual_width(rows)[0] < 2:
        raise NotALogError(
            f"{source} has one column, and needs users and items, separated by one of: "
            f"{', '.join(SEPARATORS)}."
        )
    first, *others = _below_title(rows)
    if config.header == "auto":
        return _table(separator, first, rows, named=_is_header(source, first, others, config))
    return _table(separator, first, rows, named=config.header == "yes")


def _candidates(head: Sequence[str], config: DataConfig) -> list[str]:
    if config.separator != "auto":
        return [SEPARATORS[config.separator]]
    return [each for each in _NAMES if each == " " or any(each in line for line in head)]


def _check_separator(source: str, chosen: str, tables: dict[str, list[TextRow]]) -> None:
    """Refuses to guess where another separator splits the users' column, as in `1,5,new|sale`."""
    users = [row.cells[0] for row in tables[chosen]]
    for other in tables:
        if other not in (chosen, " ") and sum(other in user for user in users) > len(users) / 2:
            raise SmgjaxError(
                f"The fields of {source} could be separated in two ways. Say which with "
                f"--separator={_NAMES[other]} or --separator={_NAMES[chosen]}."
            )


def _table(separator: str, first: TextRow, rows: Sequence[TextRow], *, named: bool) -> Layout:
    rows = [row for row in rows if row.start >= first.start]
    if named:  # A last column may have values and no name.
        filled = sorted(row.filled() for row in rows)[len(rows) // 2]
        width = max(first.filled(), min(filled, len(first.cells)))
    else:
        width = _usual_width(rows)[0]
        width = max(2, min(width, max(row.filled() for row in rows)))
    widest = max((len(row.cells) for row in rows if row.filled() <= width), default=0)
    cells = (*first.cells, *[""] * width)[:width]
    data_starts = first.end if named else first.start
    return Layout(separator, cells, named, first.start, data_starts, max(1, widest - width))


def _usual_width(rows: Sequence[TextRow]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    widths = collections.Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width] / len(rows)


def _evenness(rows: Sequence[TextRow], separator: str) -> float:
    """How well a separator fits. Spaces win only where no other splits half of the rows alike."""
    width, share = _usual_width(rows)
    if separator == " ":
        split = sum(row.filled() > 1 for row in rows) / len(rows)
        return 0.49 if split > 0.5 else 0.01
    return share if width > 1 else 0.0


def _known_header(rows: Sequence[TextRow], config: DataConfig) -> TextRow | None:
    width, _ = _usual_width(rows)
    named = [
        row
        for row in rows[:_MAX_TITLE_ROWS]
        if {"user", "item"} <= roles_named(row.cells, config) and not any(map(is_number, row.cells))
    ]
    fitting = [row for row in named if len(row.cells) == width]
    return next(iter(fitting or named), None) if width > 1 or len(rows) < 3 else None


def _check_title(source: str, header: TextRow, rows: Sequence[TextRow]) -> None:
    """Refuses to take rows of data for a title, as in a file that was sorted with its header."""
    users = collections.Counter(row.cells[0] for row in rows)
    for row in rows[: rows.index(header)]:
        if row.filled() == header.filled() and (is_number(row.cells[0]) or users[row.cells[0]] > 1):
            raise SmgjaxError(
                f"Line {header.start + 1} of {source} names the columns, and line {row.start + 1} "
                "above it looks like data. Put the names first, or pass --header=no."
            )


def _holds_lists(source: str, rows: Sequence[TextRow], separator: str) -> bool:
    """Lists give each user one line, of any length. Pairs have lines of one length."""
    listed = [row.cells[1] for row in rows if len(row.cells) == 2]
    if separator == "\t" and any(re.fullmatch(r"\d+( \d+){2,}", cell) for cell in listed):
        return len({row.cells[0] for row in rows}) == len(rows)  # A user, a tab, then spaces.
    rows = [dataclasses.replace(row, cells=row.cells[: row.filled()]) for row in rows]
    width, share = _usual_width(rows)
    one_line_each = len({row.cells[0] for row in rows}) == len(rows)
    cells = [cell for row in rows for cell in row.cells]
    like_ids = sum(_has_digit(cell) for cell in cells) >= len(cells) / 2
    like_ids = like_ids and not any("." in cell and is_number(cell) for cell in cells)
    if separator != " ":
        if not (one_line_each and share <= 0.5 and len({len(row.cells) for row in rows}) > 2):
            return False
    elif (share == 1 and width <= 2) or (share > 0.5 and not one_line_each):
        return False
    elif one_line_each and like_ids and (share <= 0.5 or width not in (3, 4)):
        return True
    raise SmgjaxError(
        f"Each line of {source} could be one pair and its details, or a user and all their items. "
        "Say which with --layout=pairs or --layout=lists."
    )


def _lists(rows: Sequence[TextRow], separator: str) -> Layout:
    """Lines of words above numbered users are a title or a header."""
    numbered = [re.match(r"\d+( |$)", row.cells[0]) is not None for row in rows]
    first = numbered.index(True) if any(numbered[:_MAX_TITLE_ROWS]) else 0
    start = rows[first].start if first and all(numbered[first:]) else 0
    return Layout(separator, (), False, start, start, lists=True)


def _below_title(rows: Sequence[TextRow]) -> Sequence[TextRow]:
    """From the first row that has the table's shape or, if it is a bad row, one of its users."""
    width, _ = _usual_width(rows)
    users = collections.Counter(row.cells[0] for row in rows)
    for place, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        shaped = len(row.cells) == width and row.filled() > 1
        if shaped or users[row.cells[0]] > 1 or is_number(row.cells[0]):
            return rows[place:]
    return rows


def _is_header(source: str, first: TextRow, others: Sequence[TextRow], config: DataConfig) -> bool:
    """For a first row that does not name both the user and the item column."""
    columns = [
        (cell, [row.cells[place] for row in others if place < len(row.cells)])
        for place, cell in enumerate(first.cells)
        if cell
    ]
    roles = roles_named(first.cells, config)
    user, users_below = columns[0]
    if len(roles) > 1 or ("user" in roles_named([user], config) and user not in users_below):
        return True
    word_above_numbers = [
        bool(below) and not is_number(cell) and all(map(is_number, below))
        for cell, below in columns
    ]
    below_index = not first.cells[0] and _counts_up(first.cells[1:])
    if below_index or (_counts_up(first.cells) and user not in users_below):
        doubt = True
    elif any(is_number(cell) or cell in below for cell, below in columns):
        doubt = word_above_numbers[0]  # It may be a title with a number in it.
    elif roles or any(word_above_numbers):
        return True
    else:
        alike = all(_has_digit(cell) in map(_has_digit, below) for cell, below in columns if below)
        doubt = not (alike and any(_has_digit(cell) for cell, _ in columns))
    if not doubt:
        return False
    raise SmgjaxError(
        f"Line {first.start + 1} of {source} could be column names or data: "
        f"{', '.join(first.cells)[:80]!r}. Say which with --header=yes or --header=no."
    )


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells are names that a program makes up: V1, V2, or 0, 1, 2 from pandas."""
    stem = cells[0][:-1]
    firsts = (0, 1) if stem else (0,) if len(cells) > 2 else ()
    return not _has_digit(stem) and any(
        all(cell == f"{stem}{number}" for number, cell in enumerate(cells, first))
        for first in firsts
    )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdecimal, cell))
