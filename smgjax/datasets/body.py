"""Turns a stream of text into the one form that DuckDB is given: UTF-8 rows, and nothing else."""

import codecs
import dataclasses
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.layout import Layout, detect
from smgjax.datasets.records import TextRow, records
from smgjax.errors import SmgjaxError

_BLOCK = 2**17


@dataclasses.dataclass(frozen=True)
class Body:
    """A copy of a text file without its title and header, and with plain line ends.

    Attributes:
        quoted: Whether some of its fields are enclosed in double quotes.
        filled_lines: How many of its lines are not empty.
    """

    source: str
    path: Path
    layout: Layout
    quoted: bool
    filled_lines: int

    def line(self, above: int) -> str:
        """The name, in the source, of the line that has this many above it in the copy."""
        return f"Line {self.layout.data_starts + above + 1}"

    def lines(self) -> Iterator[str]:
        """Every line, the empty ones included."""
        with self.path.open(encoding="utf-8") as lines:
            yield from lines

    def records(self, *, strict: bool = False) -> Iterator[TextRow]:
        """Every row."""
        return records(self.lines(), self.layout.separator, self.quoted, strict=strict)


def blocks(source: str, stream: IO[bytes], config: DataConfig) -> Iterator[str]:
    """The text in runs of whole lines."""
    encoding = "utf-8-sig" if codecs.lookup(config.encoding).name == "utf-8" else config.encoding
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            while block := _block(source, text, config):
                yield block
    except UnicodeError:
        raise _not_text(source, config) from None


def copy_text(source: str, text: Iterable[str], path: Path) -> tuple[int, bool]:
    """Writes blocks up to the limits. Gives the lines that are filled, and if any has a quote."""
    rows, quoted = 0, False
    with path.open("wb") as copy:
        for block in text:
            copy.write(block.encode())
            lines = block.split("\n")
            rows += len(lines) - lines.count("")
            quoted = quoted or '"' in block
            limits.check_size(source, rows=rows, size=copy.tell())
        copy.write(b"\n")
    return rows, quoted


def copy_body(source: str, stream: IO[bytes], path: Path, config: DataConfig) -> Body:
    """Writes the rows of a table to `path`."""
    text = blocks(source, stream, config)
    head = list(io.StringIO(next(text, "")))
    layout = detect(source, head, config)
    first = "".join(head[layout.data_starts :])
    rows, quoted = copy_text(source, itertools.chain([first], text), path)
    return Body(source, path, layout, quoted and config.quotes, rows)


def _block(source: str, text: IO[str], config: DataConfig) -> str:
    """The next few whole lines."""
    block = text.read(_BLOCK)
    if block.count("\0") > len(block) / 4:
        raise _not_text(source, config)
    rest = text.readline(limits.MAX_LINE_LENGTH + 1)
    if len(block) - block.rfind("\n") + len(rest) > limits.MAX_LINE_LENGTH + 1:
        raise SmgjaxError(
            f"{source} has a line past the limit of {limits.MAX_LINE_LENGTH:,} characters."
        )
    return block + rest


def _not_text(source: str, config: DataConfig) -> SmgjaxError:
    return SmgjaxError(
        f"{source} is not {config.encoding} text. Name its encoding, as in --encoding=cp1252 or "
        "--encoding=utf-16."
    )
