"""The scratch database in which every kind of table takes the same form."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import duckdb

from smgjax.datasets.limits import MAX_ID_LENGTH
from smgjax.errors import SmgjaxError


@dataclasses.dataclass(frozen=True)
class Scratch:
    """A database and a folder that last for the reading of one source."""

    db: duckdb.DuckDBPyConnection
    folder: Path

    def row(self, query: str) -> tuple:
        """The first row of a query's result, or () if it has none."""
        return self.db.execute(query).fetchone() or ()


@dataclasses.dataclass(frozen=True)
class Staged:
    """Describes the table `raw`, which a reader has filled in the source's order.

    Its columns are text: `u`, `i`, `rating` and `time` if they are needed, and `fault`, which is
    NULL, a key of `FAULTS` or a reason to drop the row that is no fault.

    Attributes:
        place: The name of a row, from its index in `raw`: "Line 7".
    """

    source: str
    read_as: str
    place: Callable[[int], str]
    notices: tuple[str, ...] = ()
    dropped: Mapping[str, int] = dataclasses.field(default_factory=dict)
    lists: bool = False


# What makes a row bad: the reason that it is counted under, and how a message puts it.
FAULTS = {
    "too few fields": "has too few fields",
    "too many fields": "has too many fields",
    "broken quoting": "has an unmatched quote (--quotes=false reads quotes as text)",
    "empty user id": "has an empty user id",
    "empty item id": "has an empty item id",
    "line break or NUL in an id": "has a line break or a NUL in an id",
    "overlong id": f"has an id past the limit of {MAX_ID_LENGTH} characters",
    "unreadable rating": "has a rating that is not plainly a number: {rating!r}",
    "unreadable time": "has a time that cannot be read (see --time_format): {time!r}",
}


def bad_row(source: str, place: str, fault: str, count: int, **values: str) -> SmgjaxError:
    """The error for the first of `count` bad rows."""
    cause = FAULTS[fault].format(**values)
    return SmgjaxError(
        f"{place} of {source} {cause}. --skip_bad_rows skips and counts such rows "
        f"({count:,} found)."
    )


@contextlib.contextmanager
def scratch(source: str) -> Iterator[Scratch]:
    """An empty database that spills to disk past a gigabyte, and never uses the network."""
    with tempfile.TemporaryDirectory(prefix="smgjax-") as folder:
        settings: dict = {
            "temp_directory": folder,
            "memory_limit": "1GB",
            "threads": 2,  # More would each need their share of that memory.
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=settings) as db:
                db.execute("SET TimeZone = 'UTC'")
                # In a notebook without ipywidgets the bar is off, and setting it is an error.
                if db.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
                    db.execute("SET enable_progress_bar = false")
                yield Scratch(db, Path(folder))
        except duckdb.Error as error:
            raise SmgjaxError(f"Cannot read {source}: {str(error).splitlines()[0]}") from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # What DuckDB makes of Ctrl-C.
                raise KeyboardInterrupt from None
            raise


def literal(text: object) -> str:
    """Text as an SQL string. Column names never need it: columns are taken by position."""
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
