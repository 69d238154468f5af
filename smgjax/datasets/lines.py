"""The lines of a text file that a flag names, and ids as a message lists them."""

import contextlib
import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from smgjax.datasets import limits
from smgjax.datasets.body import blocks
from smgjax.datasets.config import DataConfig
from smgjax.datasets.files import Entry, reading
from smgjax.errors import SmgjaxError
from smgjax.settings import to_path


def to_entry(given: Any, flag: str) -> Path:
    if not os.path.isfile(path := to_path(given, f"--{flag}")):  # noqa: PTH113  Never raises.
        raise SmgjaxError(f"--{flag}={given} is not a file.")
    return path


def listed(ids: Iterable[Any]) -> str:
    """A few ids by name, and how many there are."""
    ids = [str(each) for each in ids]
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return ", ".join(map(repr, ids[:5])) + more


def numbered_lines(entry: Entry, encoding: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    size = 0
    with reading(entry), contextlib.ExitStack() as stack:
        stream: Any = stack.enter_context(entry.open("rb"))
        if entry.name.lower().endswith(".gz"):
            stream = stack.enter_context(gzip.open(stream))
        text = blocks(entry.name, stream, DataConfig(encoding=encoding))
        lines = (line for block in text for line in block.removesuffix("\n").split("\n"))
        for number, line in enumerate(lines, 1):
            limits.check_size(entry.name, rows=number, size=(size := size + len(line) + 1))
            if (line := line.removeprefix("\ufeff")).strip():
                yield number, line
