"""Rows of text with their line numbers, for the start of a file and for naming a bad row."""

import csv
import dataclasses
from collections.abc import Iterable, Iterator

from smgjax.datasets.limits import MAX_LINE_LENGTH


@dataclasses.dataclass(frozen=True)
class TextRow:
    """A row's cells, and the lines it takes up: from `start`, counted from 0, to before `end`."""

    cells: list[str]
    start: int
    end: int

    def filled(self) -> int:
        """How many cells there are, less the empty ones that trailing separators leave."""
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)


def records(
    lines: Iterable[str], separator: str, quotes: bool, *, strict: bool = False
) -> Iterator[TextRow]:
    """The rows of a text, less its empty lines.

    A row that cannot be parsed has no cells. If `strict`, that includes any with a stray quote.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    if separator == "::":
        lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
    quotechar = '"' if quotes else None
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quotechar, skipinitialspace=True, strict=strict
    )
    while True:
        start = reader.line_num
        try:
            if cells := next(reader):
                yield TextRow([cell.strip(" \t") for cell in cells], start, reader.line_num)
        except csv.Error:
            yield TextRow([], start, reader.line_num)
        except StopIteration:
            return
