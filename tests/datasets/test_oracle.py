"""Seeded logs, shuffled and saved in random formats, under random flags, against pandas."""

import gzip
import random

import pandas as pd
import polars as pl
import pytest

from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.writing import write_split
from tests.datasets import oracle
from tests.datasets.logs import pairs, parts

START = pd.Timestamp("2024-03-01")
ZONED = "%Y-%m-%d %H:%M:%S %z"


def random_rows(draw, ties):
    """Two fifths of the rows repeat a pair, and a few repeat a whole row."""
    days = draw.choices(range(40), k=400) if ties else [n / 8 for n in draw.sample(range(400), 400)]
    rows = [
        (
            f"u{int(draw.triangular(0, 25, 0))}",
            f"{int(draw.triangular(0, 30, 0)):03}",
            draw.randint(1, 5),
            START + pd.Timedelta(days=day),
            draw.choice([-1, 1, 1, 2, 12]),
            draw.choice(["view", "cart", "purchase"]),
        )
        for day in days
    ]
    names = ["user", "item", "rating", "time", "quantity", "event"]
    return pd.DataFrame(rows + draw.sample(rows, 20), columns=names)


def random_filters(draw, rows):
    """Settings, and the rows that they keep."""
    conditions = {
        "quantity>0": rows.quantity > 0,
        "event=cart,purchase": rows.event != "view",
        "user!=u3": rows.user != "u3",
        "time>=2024-03-04": rows.time >= "2024-03-04",
    }
    keep = draw.sample(list(conditions), draw.randint(0, 2))
    least, k_core = draw.choice([None, 2]), draw.choice([1, 3])
    wanted = rows.rating >= (least or 0)
    for each in keep:
        wanted &= conditions[each]
    settings = {"keep": keep, "min_rating": least, "k_core": k_core}
    return settings | {"repeats": draw.random() < 0.5}, oracle.core(rows[wanted], k_core)


def typed(rows):
    return pl.DataFrame(rows.assign(time=rows.time.dt.to_pydatetime().tolist()).to_dict("list"))


def as_unix(rows):
    return rows.assign(time=(rows.time - pd.Timestamp(0)) // pd.Timedelta(seconds=1))


def in_new_york(rows):
    return rows.assign(time=rows.time.dt.tz_localize("UTC").dt.tz_convert("America/New_York"))


WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "tsv": lambda rows, path: as_unix(rows).to_csv(path, sep="\t", index=False),
    "txt": lambda rows, path: rows.to_csv(path, sep=";", date_format="%d.%m.%Y %H:%M"),
    "csv.gz": lambda rows, path: path.write_bytes(
        gzip.compress(in_new_york(rows).to_csv(index=False, date_format=ZONED).encode())
    ),
    "jsonl": lambda rows, path: typed(rows).write_ndjson(path),
    "parquet": lambda rows, path: typed(rows).write_parquet(path),
    "feather": lambda rows, path: typed(rows).write_ipc(path),
    "xlsx": lambda rows, path: typed(rows).write_excel(path),
}


def saved(draw, rows, folder):
    """Shuffled, as one to three files, named by a folder, a glob or a list."""
    folder.mkdir()
    rows = rows.sample(frac=1, random_state=draw.randrange(2**32))
    suffix, count = draw.choice(list(WRITERS)), draw.randint(1, 3)
    paths = [folder / f"orders-{number}.{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        WRITERS[suffix](rows[number::count], path)
    return draw.choice([folder, str(folder / "orders-*"), paths])


@pytest.mark.parametrize("seed", range(16))
def test_a_split_by_time_is_the_one_that_pandas_makes(tmp_path, seed):
    draw = random.Random(seed)
    rows = random_rows(draw, ties=True)
    settings, kept = random_filters(draw, rows)
    test = {"test_from": START + pd.Timedelta(days=30)}, {"test_share": 0.2137}
    validation = {"validation_from": START + pd.Timedelta(days=14)}, {"validation_share": 0.1713}
    cuts = draw.choice(test) | draw.choice(validation)
    source = saved(draw, rows, tmp_path / "log")
    dataset = load(source, DataConfig(split="time", **settings, **cuts))
    expected, times = oracle.by_time(oracle.occasions(kept, settings["repeats"]), **cuts)
    assert parts(dataset) == [oracle.pairs_of(each) for each in expected]
    assert tuple(map(pd.Timestamp, dataset.cuts.values())) == times
    for holdout, end in zip((dataset.development(), dataset.final()), times, strict=True):
        assert oracle.events_of(dataset, holdout) == oracle.listed(kept[kept.time < end])
    assert oracle.events_of(dataset, dataset.everything()) == oracle.listed(kept)


@pytest.mark.parametrize("seed", range(100, 108))
def test_leaving_the_last_out_agrees_with_pandas(tmp_path, seed):
    draw = random.Random(seed)
    rows = random_rows(draw, ties=False)
    settings, kept = random_filters(draw, rows)
    dataset = load(saved(draw, rows, tmp_path / "log"), DataConfig(split="last", **settings))
    expected = oracle.leave_last_out(oracle.occasions(kept, settings["repeats"]))
    assert parts(dataset) == [oracle.pairs_of(each) for each in expected]
    for holdout, later in ((dataset.development(), expected[1:]), (dataset.final(), expected[2:])):
        ends = pd.concat(later).groupby("user").time.min()
        unseen = kept.time >= kept.user.map(ends)
        assert oracle.events_of(dataset, holdout) == oracle.listed(kept[~unseen])


@pytest.mark.parametrize("validation", ["auto", "random", "last", "time"])
@pytest.mark.parametrize("test", ["random", "last", "time"])
@pytest.mark.parametrize("repeats", [False, True])
def test_no_split_depends_on_order_or_format_and_each_reads_back(
    tmp_path, repeats, test, validation
):
    draw = random.Random(f"{repeats} {test} {validation}")
    rows = random_rows(draw, ties=True)
    settings, kept = random_filters(draw, rows)
    settings |= {"repeats": repeats, "split": test, "validation_split": validation}
    config = DataConfig(split_seed=draw.randrange(100), **settings)
    dataset, in_order = load(saved(draw, rows, tmp_path / "log"), config), load(rows, config)
    assert dataset.fingerprint() == in_order.fingerprint()
    assert pairs(dataset) == oracle.pairs_of(kept)
    assert all(parts(dataset))
    assert sum(map(len, parts(dataset))) + sum(dataset.dropped.values()) == len(rows)
    assert repeats or sum(map(len, parts(dataset))) == len(pairs(dataset))
    for stage in (type(dataset).development, type(dataset).final):
        holdout = stage(dataset)
        assert oracle.events_of(dataset, holdout) == oracle.events_of(dataset, stage(in_order))
        assert ((holdout.events.counts() > 0) != (holdout.train > 0)).nnz == 0
    write_split(dataset, tmp_path / "split")
    back = load(tmp_path / "split", DataConfig(repeats=repeats))
    assert back.fingerprint() == dataset.fingerprint()
