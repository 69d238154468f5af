"""The real data sets, where `$SMGJAX_DATA` has them. Nothing is downloaded."""

import pandas as pd
import pytest

import smgjax
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.log import PART_NAMES
from smgjax.datasets.named import NAMED
from tests.datasets import oracle
from tests.datasets.logs import pairs, parts


def present(*paths):
    found = [path for path in paths if path.is_file()]
    return found[0] if found else pytest.skip(f"{paths[0]} is missing")


@pytest.mark.parametrize(
    ("name", "counts", "fingerprint"),
    [
        ("lastfm", (1_880, 4_489, 42_135, 10_533), "3ac3c97bdb7dd16b"),
        ("gowalla", (29_858, 40_981, 810_128, 217_242), "6c96a71f441cfc74"),
        ("ml-1m", (6_040, 3_706, 800_167, 200_042), "3a1776934685574a"),
        ("ml-100k", (943, 1_682, 80_000, 20_000), "012ff19ebfa62057"),
    ],
)
def test_a_named_data_set_has_its_counts_and_its_split_never_changes(
    real_data, name, counts, fingerprint
):
    for file in NAMED[name]:
        present(*(real_data / name / each for each in file.names))
    summary = load(name, DataConfig(data_dir=real_data)).summary()
    assert (summary.users, summary.items, summary.pairs - summary.test, summary.test) == counts
    assert not summary.dropped
    assert summary.fingerprint.startswith(fingerprint)


def test_movietweetings_splits_by_time_with_its_leading_zeros(real_data):
    path = present(real_data / "movietweetings" / "ratings.dat")
    rows = [line.split("::") for line in path.read_text().splitlines()]
    times = {(user, item): int(time) for user, item, _, time in rows}
    dataset = load(path, DataConfig(split="time"))
    assert pairs(dataset) == set(times)
    assert dataset.item_ids[0].startswith("0")
    train, validation, test = ([times[pair] for pair in part] for part in parts(dataset))
    assert max(train) < min(validation) and max(validation) < min(test)
    assert (len(train), len(validation), len(test)) == (80_000, 10_000, 10_000)


def test_a_shops_export_is_split_as_pandas_splits_it(real_data, tmp_path):
    path = present(real_data / "online-retail" / "online_retail.csv.gz")
    flags = {"keep": "Quantity>0", "skip_bad_rows": True, "split": "time", "repeats": True}
    summary = smgjax.data(path, out=tmp_path, **flags)

    names = {"CustomerID": "user", "StockCode": "item", "InvoiceDate": "time"}
    rows = pd.read_csv(path, dtype={"CustomerID": str, "StockCode": str}).rename(columns=names)
    rows = rows[(rows.Quantity > 0) & rows.user.notna()]
    rows = rows.assign(time=pd.to_datetime(rows.time))
    expected, cuts = oracle.by_time(oracle.occasions(rows, repeats=True))
    for name, part in zip(PART_NAMES, expected, strict=True):
        written = pd.read_csv(tmp_path / f"{name}.csv", dtype=str)
        written = written.assign(time=pd.to_datetime(written.time))
        assert oracle.listed(written) == oracle.listed(part)
    assert list(summary.cuts.values()) == list(map(str, cuts))
    train, validation, test = map(oracle.pairs_of, expected)
    assert summary.test == len(test) == 34_984
    assert len(test & (train | validation)) / len(test) == pytest.approx(0.41, abs=0.01)
    assert smgjax.data(tmp_path, repeats=True).fingerprint == summary.fingerprint
