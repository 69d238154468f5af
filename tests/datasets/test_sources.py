"""Archives, folders, Parquet, frames and matrices."""

import gzip
import io
import os
import signal
import threading
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from smgjax.datasets import limits
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.staging import scratch
from smgjax.errors import SmgjaxError
from tests.datasets.logs import HEADER, PAIRS, ROWS, folder, pairs, parts, text

BY_TIME = {"split": "time", "min_rating": 2}
FRAME = pl.DataFrame(ROWS, schema=HEADER, orient="row")


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


PACKED = {
    "log.csv.gz": gzip.compress(text().encode()),
    "LOG.ZIP": zipped({"log.csv": text(), "__MACOSX/._log.csv": "x", "README.txt": "x"}),
    "movies.zip": zipped({"ml/ratings.dat": text(ROWS, None, "::"), "ml/users.dat": "1::F"}),
    "log.parquet": parquet(FRAME),
    "parquet.zip": zipped({"log.parquet": parquet(FRAME)}),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_gives_what_its_text_gives(read, name):
    expected = read(text(), **BY_TIME).fingerprint()
    assert read(PACKED[name], name, **BY_TIME).fingerprint() == expected


@pytest.mark.parametrize("name", PACKED)
def test_a_file_cut_short_is_refused(read, name):
    with pytest.raises(SmgjaxError, match="Cannot read"):
        read(PACKED[name][:-20], name)


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_past_the_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(SmgjaxError, match="past the limit of 10 rows"):
        read(PACKED[name], name)


def test_a_damaged_workbook_is_refused_with_a_way_out(read):
    with pytest.raises(SmgjaxError, match="Save it as CSV"):
        read(zipped({"xl/workbook.xml": "<x/>"}), "orders.xlsx")


def test_parquet_shards_are_one_log(tmp_path):
    shards = {"part-0.parquet": parquet(FRAME[:9]), "part-1.parquet": parquet(FRAME[9:])}
    assert pairs(load(folder(tmp_path, {**shards, "_SUCCESS": ""}))) == PAIRS


def test_a_folder_of_three_parts_keeps_its_split(tmp_path):
    given = {"train.csv": ROWS[:30], "Valid.csv": ROWS[30:40], "shop_test.csv": ROWS[40:]}
    dataset = load(folder(tmp_path, {name: text(rows) for name, rows in given.items()}))
    assert parts(dataset) == [{row[:2] for row in rows} for rows in given.values()]


def test_a_folder_of_two_parts_takes_validation_from_training(tmp_path):
    folder(tmp_path, {"train.csv": text(ROWS[:40]), "test.csv": text(ROWS[39:])})
    train, validation, test = parts(dataset := load(tmp_path))
    assert (len(train), len(validation), dataset.dropped) == (36, 4, {"repeated pair": 1})
    assert test == {row[:2] for row in ROWS[40:]}
    anew = load(tmp_path, DataConfig(split="last"))
    assert anew.test.nnz == 6
    assert any("replaces the split" in notice for notice in anew.notices)


def test_short_test_lists_are_read_as_the_training_lists_are(tmp_path):
    folder(tmp_path, {"train.txt": "0 1 2 3 4\n1 2\n", "test.txt": "0 5 6\n1 5 7\n"})
    assert pairs(load(tmp_path), "test") == {("0", "5"), ("0", "6"), ("1", "5"), ("1", "7")}


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.with_columns(pl.from_epoch("timestamp"), pl.col("item_id").cast(pl.Categorical)),
        pd.DataFrame(ROWS, columns=HEADER),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS, columns=HEADER).set_index("user_id").astype({"item_id": "category"}),
        pd.DataFrame(ROWS, columns=HEADER).astype({"user_id": float, "timestamp": "M8[s]"}),
    ],
    ids=["polars", "lazy", "polars typed", "pandas", "unnamed", "indexed", "pandas typed"],
)
def test_a_frame_gives_what_its_text_gives(read, frame):
    expected = read(text(), **BY_TIME).fingerprint()
    assert load(frame, DataConfig(**BY_TIME)).fingerprint() == expected


@pytest.mark.parametrize(
    ("items", "written"),
    [
        (pl.Series([2**53, 2**53 + 1]), [str(2**53), str(2**53 + 1)]),
        (pl.Series([1, 2**70 + 1], dtype=pl.Int128), ["1", str(2**70 + 1)]),
        (pl.Series([b"a", "é".encode()]), ["a", "é"]),
    ],
)
def test_typed_ids_keep_their_value(items, written):
    assert load(pl.DataFrame({"user": [1, 1], "item": items})).item_ids.tolist() == written


@pytest.mark.parametrize(
    ("library", "items", "message"),
    [
        (pd, [1, None], r"Row 2 .* empty item id"),
        (pl, ["a", None], r"Row 2 .* empty item id"),
        (pd, [1.0, 2.0**53], "too large to be exact"),
        (pd, ["a", ["b", "c"]], "Give each pair a row"),
        (pl, [[1], [2, 3]], "Give each pair a row"),
        (pd, [b"a", b"\xff"], "not UTF-8"),
        (pl, [object(), object()], "Python objects"),
    ],
)
def test_a_frame_with_unusable_ids_says_why(library, items, message):
    with pytest.raises(SmgjaxError, match=message):
        load(library.DataFrame({"user": [1, 2], "item": items}))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array])
def test_a_matrix_gives_its_entries_under_their_indices(kind):
    matrix = kind(np.array([[5, 0, 1], [0, 0, 0], [0, 0, 4]]))
    assert pairs(load(matrix)) == {("0", "0"), ("0", "2"), ("2", "2")}
    assert pairs(load(matrix, DataConfig(min_rating=4))) == {("0", "0"), ("2", "2")}


def test_a_matrix_counts_its_zeros_and_names_its_nan():
    matrix = sparse.coo_array(([1, 0, np.nan], ([0, 1, 2], [0, 1, 5])))
    with pytest.raises(SmgjaxError, match=r"nan at \[2, 5\]"):
        load(matrix)
    dropped = load(matrix, DataConfig(skip_bad_rows=True)).dropped
    assert dropped == {"stored zero": 1, "unreadable rating": 1}


@pytest.mark.parametrize(
    ("source", "message"),
    [("last-fm", r"Did you mean lastfm\?"), ("x" * 5000, "is not a file"), ([(1, 2)], "not list")],
    ids=["near name", "long path", "list"],
)
def test_an_unknown_source_is_refused(source, message):
    with pytest.raises(SmgjaxError, match=message):
        load(source)


def test_ctrl_c_during_a_query_is_a_keyboard_interrupt():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt), scratch("log") as work:
            timer.start()
            work.row("SELECT sum(hash(range)) FROM range(500_000_000)")
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert not work.folder.exists()
