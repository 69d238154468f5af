"""Recommendations as a CSV or Parquet file, with a row for each item. They are never all held."""

import codecs
import csv
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from smgjax.datasets import spreadsheets
from smgjax.errors import SmgjaxError
from smgjax.runs import files
from smgjax.serving.results import Recommendation

_COLUMNS = {
    "user": "VARCHAR",
    "status": "VARCHAR",
    "source": "VARCHAR",
    "rank": "INTEGER",
    "item": "VARCHAR",
    "score": "FLOAT",
}

Writer = Callable[[Path, Iterable[Recommendation], Callable[[str], None]], None]


def writer_for(path: Path) -> Writer:
    writers = {".csv": write_csv, ".parquet": write_parquet}
    if path.suffix.lower() not in writers:
        raise SmgjaxError(f"--out must name a .csv or a .parquet file, not {str(path)!r}.")
    return writers[path.suffix.lower()]


def write_csv(path: Path, found: Iterable[Recommendation], notice: Callable[[str], None]) -> None:
    def guarded(text: str) -> str:
        if (written := spreadsheets.guarded(text)) == text:
            return text
        notice(
            "Ids that a spreadsheet would run as formulas are written with ' before them. "
            "Parquet keeps every id as it is."
        )
        return written

    with files.replacing(path) as stream:
        _write_rows(stream, _rows(found, guarded))


def write_parquet(
    path: Path, found: Iterable[Recommendation], notice: Callable[[str], None]
) -> None:
    import duckdb

    from smgjax.datasets.database import connect

    with (
        files.replacing(path) as stream,
        tempfile.TemporaryDirectory(prefix="smgjax-") as scratch,
    ):
        text, table = Path(scratch, "rows.csv"), Path(scratch, "rows.parquet")
        with text.open("wb") as rows:
            _write_rows(rows, _rows(found, str))
        try:
            with connect(threads=1, temp_directory=scratch) as db:
                dialect: Any = {"sep": ",", "quotechar": '"', "escapechar": '"', "header": True}
                read = db.read_csv(str(text), columns=_COLUMNS, auto_detect=False, **dialect)
                read.write_parquet(str(table))
        except duckdb.Error as error:
            raise SmgjaxError(f"Cannot write {path}: {str(error).splitlines()[0]}") from None
        with table.open("rb") as written:
            shutil.copyfileobj(written, stream)


def _write_rows(stream: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"))
    writer.writerow(_COLUMNS)
    writer.writerows(rows)


def _rows(found: Iterable[Recommendation], cell: Callable[[str], str]) -> Iterator[tuple[Any, ...]]:
    """A user with nothing left to be offered has one row, with no item."""
    for each in found:
        start = cell(each.user), each.status, each.source
        if not each.items:
            yield *start, None, None, None
        for place, item in enumerate(each.items):
            score = None if each.scores is None else f"{each.scores[place]:.9g}"
            yield *start, place + 1, cell(item), score
