"""Logs of many files, and formats besides text and Parquet."""

import datetime
import gzip
import json
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
import xlsxwriter

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.errors import SmgjaxError
from tests.datasets.logs import HEADER, PAIRS, ROWS, folder, noted, pairs, parts, text

THIRDS = ROWS[:16], ROWS[16:32], ROWS[32:]
FRAME = pl.DataFrame(ROWS, schema=HEADER, orient="row")


def test_a_logs_siblings_are_read_and_other_tables_are_named(tmp_path):
    names = "ratings.csv", "ratings (1).csv", "ratings_feb.csv"
    others = dict.fromkeys(["tags.csv", "_old.csv", "licences_sold.csv"], "user,item\nz,z\n")
    files = dict(zip(names, map(text, THIRDS), strict=True))
    dataset = load(folder(tmp_path, files | others | {"README.txt": "", ".DS_Store": ""}))
    assert pairs(dataset) == PAIRS
    assert noted(dataset, "Not read: _old.csv, licences_sold.csv, tags.csv.")


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_tables_of_something_else_are_named(tmp_path, pattern):
    files = {"march.csv": text(ROWS[:20]), "april.csv": text(ROWS[20:]), "may.csv": ""}
    dataset = load(folder(tmp_path, files | {"prices.csv": "item,price\n001,3\n"}) / pattern)
    assert pairs(dataset) == PAIRS
    assert noted(dataset, "Not read: prices.csv")
    assert noted(dataset, "Not read: may.csv")


def test_a_named_file_must_be_part_of_the_log(tmp_path):
    folder(tmp_path, {"march.csv": text(), "prices.csv": "item,price\n001,3\n"})
    with pytest.raises(SmgjaxError, match=r"In prices\.csv, no user column"):
        load([tmp_path / "march.csv", tmp_path / "prices.csv"])


def test_sparks_parts_are_one_log(tmp_path):
    files = {f"part-0000{n}-c000.csv": text(rows, None) for n, rows in enumerate(THIRDS)}
    dataset = load(folder(tmp_path, files | {"_SUCCESS": "", ".part-00000-c000.csv.crc": "x"}))
    assert pairs(dataset) == PAIRS
    assert not noted(dataset, "Not read")


@pytest.mark.parametrize("pattern", ["", "*", "*/*.parquet", "**/*"])
def test_a_partitions_folder_is_a_column(tmp_path, pattern):
    for month, rows in enumerate(THIRDS, 1):
        (own := tmp_path / f"date=2024-0{month}-01").mkdir()
        pl.DataFrame(rows, schema=HEADER, orient="row")[:, :2].write_parquet(own / "0.parquet")
    dataset = load(tmp_path / pattern, DataConfig(split="time"))
    assert parts(dataset) == [{row[:2] for row in rows} for rows in THIRDS]


def test_a_file_that_two_patterns_match_is_read_once(tmp_path):
    folder(tmp_path, {"a[1].csv": text()})
    assert load([tmp_path / "a[1].csv", tmp_path / "*.csv", tmp_path]).rows == len(ROWS)


def test_named_files_may_differ_in_format_and_order_of_columns(tmp_path):
    FRAME[:20].write_csv(tmp_path / "a.csv", separator=";")
    FRAME[20:, ::-1].rename({"user_id": "Customer"}).write_parquet(tmp_path / "b.parquet")
    assert pairs(load([tmp_path / "a.csv", tmp_path / "b.parquet"])) == PAIRS
    with pytest.raises(SmgjaxError, match=r"a\.csv and b\.parquet have different columns"):
        load(tmp_path)


def test_one_files_dates_settle_the_order_of_day_and_month_in_all(tmp_path):
    files = {
        "a.csv": "user,item,date\nu,x,02/01/2024\nu,y,01/02/2024\n",
        "b.csv": "user,item,date\nu,z,13/02/2024\n",
    }
    dataset = load(folder(tmp_path, files), DataConfig(split="last"))
    assert parts(dataset) == [{("u", "x")}, {("u", "y")}, {("u", "z")}]


def test_a_bad_row_is_named_with_its_own_file_and_line(tmp_path):
    folder(tmp_path, {"a.csv": text(), "b.csv": text([ROWS[0], ("", "x", 1, 1)])})
    with pytest.raises(SmgjaxError, match=r"Line 3 of b\.csv has an empty user id"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("limit", "most", "message"), [("MAX_ROWS", 40, "40 rows"), ("MAX_FILES", 2, "2 files")]
)
def test_limits_hold_for_the_files_together(tmp_path, monkeypatch, limit, most, message):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(SmgjaxError, match=f"limit of {message}"):
        load(folder(tmp_path, {f"{n}.csv": text(rows) for n, rows in enumerate(THIRDS)}))


def test_a_glob_that_matches_nothing_says_so(tmp_path):
    with pytest.raises(SmgjaxError, match="No file matches"):
        load(str(tmp_path / "*.csv"))


def test_json_lines_keep_ids_as_written_and_name_a_broken_line(read):
    rows = [{"user": 2**70 + 1, "item": "007"}, {"item": 7.0, "user": "é", "more": {"a": [1]}}]
    lines = "\n\n".join(map(json.dumps, rows)) + "\n"
    expected = {(str(2**70 + 1), "007"), ("é", "7")}
    assert pairs(read(gzip.compress(lines.encode()), "log.jsonl.gz")) == expected
    with pytest.raises(SmgjaxError, match=r"Line 4 of log\.jsonl is not a JSON object"):
        read(lines + '{"user": 1,\n', "log.jsonl")
    assert read(lines + "{\n", "log.jsonl", skip_bad_rows=True).dropped == {"broken JSON": 1}


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_is_read_however_it_is_packed(tmp_path, compression):
    frame = FRAME.with_columns(pl.col("item_id").cast(pl.Categorical))
    frame.write_ipc(tmp_path / "log.feather", compression=compression)
    assert pairs(load(tmp_path / "log.feather")) == PAIRS


def test_damaged_feather_is_refused(read):
    with pytest.raises(SmgjaxError, match=r"Cannot read log\.feather"):
        read(FRAME.write_ipc(None).getvalue()[:-30], "log.feather")


def test_a_workbooks_sheets_are_one_log_below_their_titles(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "shop.xlsx", {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Notes").write("A1", "Exported on Monday")
        for month in (1, 2, 3):
            sheet = book.add_worksheet()
            sheet.write("B1", "Orders")
            sheet.write_row("B3", ["Customer ID", "SKU", "Order date"])
            sheet.write_row("B4", [17850, f"00{month}", datetime.datetime(2024, month, 4 - month)])
    dataset = load(tmp_path / "shop.xlsx", DataConfig(split="time"))
    assert parts(dataset) == [{("17850", f"00{month}")} for month in (1, 2, 3)]
    assert dataset.cuts == {"validation": "2024-02-02", "test": "2024-03-01"}
    assert noted(dataset, "Not read: shop.xlsx [Notes]")


def test_sigterm_while_a_gzip_is_unpacked_leaves_no_copy(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    member = gzip.compress(b"someone,something\n" * 100_000)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"user,item\n") + member * 400)
    command = [sys.executable, "-m", "smgjax", "data", f"--data={tmp_path / 'log.csv.gz'}"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        while process.poll() is None and not any(temporary.glob("*/*.txt")):
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not any(temporary.iterdir())
