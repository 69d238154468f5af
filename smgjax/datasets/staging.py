"""The scratch database in which every kind of table takes the same form."""

import contextlib
import dataclasses
import itertools
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import duckdb

from smgjax.datasets import limits
from smgjax.datasets.columns import Columns
from smgjax.datasets.database import connect
from smgjax.datasets.limits import MAX_ID_LENGTH
from smgjax.errors import SmgjaxError


@dataclasses.dataclass(frozen=True)
class Scratch:
    """A database and a folder that last for the reading of one source.

    Its table `raw` has the rows of every file in their order. The columns are text: those of
    `Columns`, and `fault`, which is NULL, a key of `FAULTS` or another reason to drop the row.
    """

    db: duckdb.DuckDBPyConnection
    folder: Path
    _numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)

    def row(self, query: str) -> tuple:
        """The one row of a query's result, or () if it has none."""
        return next(iter(self.db.execute(query).fetchall()), ())

    def new_file(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    def append(self, source: str, table: str, cells: Mapping[str, str]) -> int:
        """Adds to `raw` a column for each SQL expression over `table`, and counts the new rows."""
        self.db.execute("CREATE TABLE IF NOT EXISTS raw (fault VARCHAR)")
        for name in cells.keys() - self.db.table("raw").columns:
            self.db.execute(f'ALTER TABLE raw ADD COLUMN "{name}" VARCHAR')
        selected = ", ".join(f'{sql} AS "{name}"' for name, sql in cells.items())
        (rows,) = self.row(f"INSERT INTO raw BY NAME SELECT {selected} FROM {table}")
        limits.check_size(source, rows=self.row("SELECT count(*) FROM raw")[0])
        return rows


@dataclasses.dataclass(frozen=True)
class Staged:
    """Describes the rows that one file has added to `raw`.

    Attributes:
        form: The file's format in words.
        place: The name of a row, from its index among the file's own: "Line 7".
        columns: None if each line is a user and all their items.
        dropped: Rows that were not added, by reason.
        part: TRAIN, VALIDATION or TEST, in a ready-made split.
    """

    source: str
    form: str
    rows: int
    place: Callable[[int], str]
    columns: Columns | None
    notices: tuple[str, ...] = ()
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    part: int | None = None

    @property
    def lists(self) -> bool:
        return self.columns is None

    def has(self, name: str) -> bool:
        return self.columns is not None and name in self.columns.labels


def place_of(tables: Sequence[Staged], row: int) -> str:
    """The name of a row of `raw`: "Line 7 of march.csv"."""
    for table in tables:
        if row < table.rows:
            return f"{table.place(row)} of {table.source}"
        row -= table.rows
    raise IndexError(row)


def cells_of(columns: Columns, cell: Callable[[str, int], str]) -> dict[str, str]:
    """SQL for each column, given that for a name and a place in the file."""
    cells = {name: cell(name, place) for name, place in columns.places.items()}
    return cells | {name: literal(value) for name, value in columns.constants.items()}


# What makes a row bad: the reason that it is counted under, and how a message puts it.
FAULTS = {
    "too few fields": "has too few fields",
    "too many fields": "has too many fields",
    "broken quoting": "has an unmatched quote (--quotes=false reads quotes as text)",
    "broken JSON": "is not a JSON object",
    "list or record for an id": "has a list or a record for an id (give each pair a row)",
    "empty user id": "has an empty user id",
    "empty item id": "has an empty item id",
    "line break or NUL in an id": "has a line break or a NUL in an id",
    "overlong id": f"has an id past the limit of {MAX_ID_LENGTH} characters",
    "unreadable rating": "has a rating that is not plainly a number: {rating!r}",
    "unreadable time": "has a time that cannot be read (see --time_format): {time!r}",
    "unreadable value for --keep": "has a value that --keep cannot compare: {keep!r}",
}


def bad_row(place: str, fault: str, count: int, **values: str) -> SmgjaxError:
    """The error for the first of `count` bad rows."""
    cause = FAULTS[fault].format(**values)
    return SmgjaxError(
        f"{place} {cause}. --skip_bad_rows skips and counts such rows ({count:,} found)."
    )


@contextlib.contextmanager
def scratch(source: str) -> Iterator[Scratch]:
    """An empty database that spills to disk past a gigabyte, and never uses the network."""
    with tempfile.TemporaryDirectory(prefix="smgjax-") as folder, _removed_if_terminated(folder):
        settings: dict = {
            "temp_directory": folder,
            "memory_limit": "1GB",
            "threads": 2,  # More would each need their share of that memory.
        }
        with querying(source), connect(**settings) as db:
            db.execute("SET TimeZone = 'UTC'")
            yield Scratch(db, Path(folder))


@contextlib.contextmanager
def querying(source: str) -> Iterator[None]:
    """Turns what DuckDB raises into a message."""
    try:
        yield
    except duckdb.Error as error:
        raise SmgjaxError(f"Cannot read {source}: {str(error).splitlines()[0]}") from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
            raise KeyboardInterrupt from None
        raise


@contextlib.contextmanager
def _removed_if_terminated(folder: str) -> Iterator[None]:
    """A signal that would end the process with no clean-up still does, once the folder is gone."""

    def terminate(number: int, _: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with contextlib.ExitStack() as stack:
        for number in fatal if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, terminate))
        yield


def literal(text: object) -> str:
    """Text as an SQL string. Column names never need it: columns are taken by position."""
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
