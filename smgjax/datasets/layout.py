"""What the first lines of a text file say about the rest: separator, header and title.

A general sniffer takes the first row of an all-text file for a header, and takes everything above
an overlong row for a title. Here the usual column names decide, then the way ids recur in a log.
"""

import collections
import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from smgjax.datasets.columns import is_number, roles_named
from smgjax.datasets.config import DataConfig
from smgjax.errors import SmgjaxError

# In order of preference: the later ones are more likely to occur inside a field.
SEPARATORS = {
    "::": "'::'",
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    ",": "commas",
    " ": "spaces",
}
_MAX_TITLE_ROWS = 30


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to read a text file.

    Attributes:
        first_row: The header if `named`, and else the first row of data.
        title_lines: Lines above the table.
        data_starts: Lines above the first row of data.
        lists: Whether a line is a user and all their items.
    """

    separator: str
    first_row: tuple[str, ...]
    named: bool
    title_lines: int
    data_starts: int
    lists: bool = False

    def describe(self) -> str:
        """The layout in words."""
        title = f", below a title that ends at line {self.title_lines}" if self.title_lines else ""
        if self.lists:
            return f"a user and their items on each line{title}"
        header = "with a header" if self.named else "with no header"
        return f"separated by {SEPARATORS[self.separator]}, {header}{title}"


@dataclasses.dataclass(frozen=True)
class Record:
    """A row's cells, and the lines it takes up: from `start`, counted from 0, to before `end`."""

    cells: list[str]
    start: int
    end: int


def records(lines: Iterable[str], separator: str, quotes: bool) -> Iterator[Record]:
    """The rows of a text, less its empty lines, up to any that is too long to parse."""
    if separator == "::":
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)  # type: ignore[arg-type]
    start = 0
    with contextlib.suppress(csv.Error):
        for cells in reader:
            if cells:
                yield Record([cell.strip() for cell in cells], start, reader.line_num)
            start = reader.line_num


def detect(source: str, head: Sequence[str], config: DataConfig) -> Layout:
    """The layout of a file that begins with these lines."""
    if any(line.lstrip().startswith(('{"', '[{"', "<!", "<?", "<html")) for line in head[:1]):
        raise SmgjaxError(f"{source} is JSON or markup, not a table. Save it as CSV or Parquet.")
    if config.layout == "lists":
        return _lists(head)
    tables = {
        separator: [row for row in records(head, separator, config.quotes) if any(row.cells)]
        for separator in SEPARATORS
        if separator == " " or any(separator in line for line in head)
    }
    tables = {separator: rows for separator, rows in tables.items() if rows}
    if not tables:
        raise SmgjaxError(f"{source} is empty.")
    separator = max(tables, key=lambda separator: _evenness(tables[separator], separator))
    if config.header != "no":
        # Spaces come last, and only if nothing else fits: a title may speak of users and items.
        for candidate in dict.fromkeys([separator, *(each for each in tables if each != " ")]):
            if header := _known_header(tables[candidate], config):
                return Layout(candidate, _trimmed(header.cells), True, header.start, header.end)
    if config.layout == "auto" and _holds_lists(source, tables[separator], separator):
        return _lists(head)
    first, *others = _below_title(tables[separator])
    if len(first.cells) < 2:
        raise SmgjaxError(
            f"{source} has one column, and needs users and items, separated by one of: "
            f"{', '.join(SEPARATORS.values())}."
        )
    if config.header == "yes" or (
        config.header == "auto" and _is_header(source, first, others, config)
    ):
        return Layout(separator, _trimmed(first.cells), True, first.start, first.end)
    width = max(2, _usual_width([first, *others])[0])
    cells = (*first.cells, *[""] * width)[:width]
    return Layout(separator, cells, False, first.start, first.start)


def _trimmed(cells: Sequence[str]) -> tuple[str, ...]:
    """Without the empty cells that trailing separators leave."""
    return tuple(itertools.dropwhile(lambda cell: not cell, reversed(cells)))[::-1]


def _usual_width(rows: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    widths = collections.Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width] / len(rows)


def _evenness(rows: Sequence[Record], separator: str) -> float:
    """How well a separator fits. Spaces win only where no other splits half of the rows."""
    width, share = _usual_width(rows)
    return 0.49 if separator == " " else share if width > 1 else 0.0


def _known_header(rows: Sequence[Record], config: DataConfig) -> Record | None:
    width, _ = _usual_width(rows)
    named = [
        row
        for row in rows[:_MAX_TITLE_ROWS]
        if {"user", "item"} <= roles_named(row.cells, config) and not any(map(is_number, row.cells))
    ]
    fitting = [row for row in named if len(row.cells) == width]
    return next(iter(fitting or named), None) if width > 1 or len(rows) < 3 else None


def _holds_lists(source: str, rows: Sequence[Record], separator: str) -> bool:
    if separator == "\t":  # A user, a tab, and numbers between spaces.
        listed = [len(row.cells) == 2 and re.fullmatch(r"\d+( \d+)+", row.cells[1]) for row in rows]
        return sum(map(bool, listed)) > len(rows) / 2
    if separator != " ":
        return False
    rows = [dataclasses.replace(row, cells=list(_trimmed(row.cells))) for row in rows]
    width, share = _usual_width(rows)
    one_line_each = len({row.cells[0] for row in rows}) == len(rows)
    if (share == 1 and width <= 2) or (share > 0.5 and not one_line_each):
        return False
    cells = [cell for row in rows for cell in row.cells]
    like_ids = sum(map(_has_digit, cells)) >= len(cells) / 2
    if one_line_each and like_ids and (share < 1 or width > 4):
        return True
    raise SmgjaxError(
        f"Each line of {source} could be one pair and its details, or a user and all their items. "
        "Say which with --layout=pairs or --layout=lists."
    )


def _lists(head: Sequence[str]) -> Layout:
    """Lines of words above numbered users are a title or a header."""
    users = [(line.split() or [""])[0] for line in head]
    start = next((place for place, user in enumerate(users) if user.isdecimal()), 0)
    if start > _MAX_TITLE_ROWS or not all(user.isdecimal() for user in users[start:] if user):
        start = 0
    return Layout(" ", (), False, start, start, lists=True)


def _below_title(rows: Sequence[Record]) -> Sequence[Record]:
    """From the first row that has the table's shape or, if it is a bad row, one of its users."""
    width, _ = _usual_width(rows)
    users = collections.Counter(row.cells[0] for row in rows)
    for place, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        shaped = len(row.cells) == width and len(_trimmed(row.cells)) > 1
        if shaped or users[row.cells[0]] > 1 or is_number(row.cells[0]):
            return rows[place:]
    return rows


def _is_header(source: str, first: Record, others: Sequence[Record], config: DataConfig) -> bool:
    """For a first row that does not name both the user and the item column."""
    columns = [
        (cell, [row.cells[place] for row in others if place < len(row.cells)])
        for place, cell in enumerate(first.cells)
        if cell
    ]
    if len(roles_named(first.cells, config)) > 1:
        return True
    if any(is_number(cell) or cell in below for cell, below in columns):
        return False
    if roles_named(first.cells, config):
        return True
    if any(below and all(map(is_number, below)) for _, below in columns):
        return True
    if any(_has_digit(cell) and len(cell) in map(len, below) for cell, below in columns):
        return False
    raise SmgjaxError(
        f"Line {first.start + 1} of {source} could be column names or data: "
        f"{', '.join(first.cells)[:80]!r}. Say which with --header=yes or --header=no."
    )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdecimal, cell))
