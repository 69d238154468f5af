"""Saves the sheets of a workbook as CSV, so that they are understood as any text file is."""

import csv
import zipfile
from pathlib import Path

from smgjax.datasets import limits
from smgjax.datasets.staging import Scratch
from smgjax.errors import SmgjaxError


def sheets(scratch: Scratch, source: str, path: Path) -> dict[str, Path]:
    """A file for each sheet that is not empty, by its title. Lines are numbered as its rows."""
    import python_calamine as calamine

    with zipfile.ZipFile(path) as archive:
        limits.check_size(source, size=sum(each.file_size for each in archive.infolist()))
    saved = {}
    try:
        with calamine.CalamineWorkbook.from_path(path) as workbook:
            for title in workbook.sheet_names:
                if (sheet := workbook.get_sheet_by_name(title)).height:
                    saved[title] = scratch.new_file(".csv")
                    with saved[title].open("w", encoding="utf-8", newline="") as text:
                        csv.writer(text).writerows(map(_text, row) for row in sheet.iter_rows())
    except calamine.CalamineError as error:
        raise SmgjaxError(f"Cannot read {source}: {error}. Save it as CSV.") from None
    return saved


def _text(cell: object) -> object:
    """A workbook keeps every number as a float. Past 15 digits, it has rounded them."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    if isinstance(cell, str):
        return cell.replace("\n", " ").replace("\r", " ")
    return f"{cell:.14e}" if isinstance(cell, float) and abs(cell) >= 1e15 else cell
