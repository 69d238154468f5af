"""Filters, splits, settings and the summary."""

import collections
import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from smgjax.datasets import draws
from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DataConfig
from smgjax.datasets.log import from_numbers, row_order
from smgjax.datasets.summary import losses
from smgjax.errors import SmgjaxError
from tests.datasets.logs import PAIRS, ROWS, pairs, parts, text

TIMED = ("user", "item", "time")


def random_log(seed):
    """Rows with repeated pairs and equal times, and the log of them."""
    users, items, times = np.random.default_rng(seed).integers(0, [30, 25, 40], (200, 3)).T
    rows = list(zip(map(str, users), map(str, items), times, strict=True))
    return rows, dataclasses.replace(from_numbers(users, items), times=times)


def test_a_repeated_pair_counts_once(read):
    dataset = read("user,item\n" + "a,x\n" * 5 + "a,y\na,z\n")
    assert (dataset.summary().pairs, dataset.dropped) == (3, {"repeated pair": 4})
    assert sum(map(len, parts(dataset))) == 3
    assert set(dataset.train.data) == {1}


def test_repeats_are_not_called_dropped_where_signals_read_them(read):
    rows = "user,item\n" + "a,x\n" * 5 + "a,y\na,z\n"
    once, again = (read(rows, repeats=repeats).summary() for repeats in (False, True))
    assert losses(once) == ["Of 7 rows, dropped: 4 (repeated pair)."]
    assert "Dropped      4" in once.describe() and "Repeats" not in once.describe()
    assert losses(again) == []
    assert (again.train, again.validation, again.test) == (3, 1, 1)
    assert "Repeats      2" in again.describe() and "Dropped" not in again.describe()


def test_with_repeats_a_seen_item_can_be_held_out(read):
    content = text([("a", "x", 1), ("a", "y", 2), ("a", "x", 3)], TIMED)
    dataset = read(content, split="last", repeats=True)
    assert parts(dataset) == [{("a", "x")}, {("a", "y")}, {("a", "x")}]
    assert dataset.development().repeats and dataset.final().repeats
    assert parts(read(content, split="last")) == [{("a", "x")}, set(), {("a", "y")}]


def test_with_repeats_every_purchase_counts_in_any_order_of_rows(read):
    by_day = [(user, item, day) for day in range(1, 11) for user in "abc" for item in "xyz"]
    shuffled = [by_day[row] for row in np.random.default_rng(0).permutation(90)]
    orders = by_day, sorted(by_day), shuffled
    datasets = [read(text(rows, TIMED), split="time", repeats=True) for rows in orders]
    assert [list(map(len, parts(each))) for each in datasets] == [[9, 9, 9]] * 3
    assert len({each.fingerprint() for each in datasets}) == 1


def test_ratings_without_a_threshold_all_count_with_a_notice(read):
    dataset = read("user,item,label\na,x,0\na,y,1\n")
    assert pairs(dataset) == {("a", "x"), ("a", "y")}
    assert any("Every row counts" in notice and "'label'" in notice for notice in dataset.notices)


def test_a_global_time_split_counts_cold_users_and_items(read):
    rows = [("a" if time <= 10 else "b", str(time), time) for time in range(1, 21)]
    dataset = read(text(rows, TIMED), split="time")
    assert parts(dataset) == [{row[:2] for row in p} for p in (rows[:16], rows[16:18], rows[18:])]
    assert dataset.summary().cold_items == {"validation": 2, "test": 2}
    assert dataset.summary().cold_users == {"validation": 0, "test": 0}
    early = read(text(rows, TIMED), split="time", test_share=0.25, validation_share=0.25)
    assert early.summary().cold_users == {"validation": 1, "test": 0}


@pytest.mark.parametrize("split", ["random", "last", "time"])
@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_in_one_part_or_counted(seed, split):
    rows, log = random_log(seed)
    dataset = assemble("log", log, DataConfig(split=split))
    train, validation, test = parts(dataset)
    assert train | validation | test == {row[:2] for row in rows}
    assert len(train) + len(validation) + len(test) + dataset.dropped["repeated pair"] == len(rows)

    first = {row[:2]: row[2] for row in sorted(rows, key=lambda row: -row[2])}
    for earlier, later in ((train, validation), (train, test), (validation, test)):
        if split == "time":
            assert max(map(first.get, earlier)) < min(map(first.get, later))
        if split == "last":
            assert all(first[a] <= first[b] for a in earlier for b in later if a[0] == b[0])
    if split != "time":
        assert {user for user, _ in train} == {row[0] for row in rows}


@pytest.mark.parametrize("seed", range(5))
def test_the_core_agrees_with_plain_peeling(seed):
    rows, log = random_log(seed)
    left, before = {row[:2] for row in rows}, None
    while left != before:
        users, items = (collections.Counter(column) for column in zip(*left, strict=True))
        left, before = {(u, i) for u, i in left if min(users[u], items[i]) >= 4}, left
    assert pairs(assemble("log", log, DataConfig(k_core=4))) == left


@pytest.mark.parametrize("size", [0, 1, 500])
def test_row_order_agrees_with_lexsort(size):
    keys, ties = np.random.default_rng(0).integers(0, [200, 3], (size, 2)).T
    rows = np.arange(size)
    assert row_order(keys, ties, rows).tolist() == np.lexsort((ties, keys)).tolist()


def test_shares_and_the_seed_steer_the_random_split(read):
    settings = {"test_share": 0.25, "validation_share": 0.5}
    dataset = read(text(), **settings)
    assert [len(part) for part in parts(dataset)] == [18, 18, 12]
    assert set(dataset.test.sum(axis=1)) == {2}
    assert parts(read(text(), split_seed=1, **settings)) != parts(dataset)


@pytest.mark.parametrize(
    ("settings", "fingerprint"),
    [
        ({}, "48d7b72d4ebd"),
        ({"repeats": True}, "e99a7f97c3b7"),
        ({"split": "last", "k_core": 4}, "0b85a41ff7fa"),
        ({"split": "time", "k_core": 4}, "47c5b2637da1"),
    ],
)
def test_a_log_with_repeats_and_equal_times_is_split_as_it_was_released(
    read, settings, fingerprint
):
    rows = draws.bits(0, np.arange(300)[:, None], np.arange(3)) % np.array([30, 25, 40], "u8")
    assert read(text(rows.tolist(), TIMED), **settings).fingerprint()[:12] == fingerprint


def test_flags_choose_among_columns_of_ratings_and_of_times(read):
    content = (
        "user,item,stars,fit,date,shipped\na,w,5,1,0,0\na,x,1,5,1,3\na,y,5,5,2,2\na,z,5,5,3,1\n"
    )
    usual = read(content, split="last", min_rating=3)
    assert parts(usual) == [{("a", item)} for item in "wyz"]
    chosen = read(content, split="last", min_rating=3, rating_column="fit", time_column=6)
    assert parts(chosen) == [{("a", item)} for item in "zyx"]


def test_a_search_sees_no_test_pair(read):
    dataset = read(text())
    development, final = dataset.development(), dataset.final()
    assert (development.train + development.held_out != final.train).nnz == 0
    assert final.train.multiply(final.held_out).nnz == 0
    assert final.train.nnz + final.held_out.nnz == len(PAIRS)


def test_a_user_with_every_item_gets_a_notice(read):
    notices = read("user,item\na,x\na,y\nb,x\n").notices
    assert any("every item: 1, such as 'a'" in notice for notice in notices)


def test_the_summary_accounts_for_every_row(read):
    content = text([*ROWS, (*ROWS[0][:2], 5, 1), ("9", "rare", 5, 1), ("", "", "", "")])
    summary = read(content, min_rating=2, k_core=2).summary()
    assert summary.pairs + sum(summary.dropped.values()) == summary.rows == len(ROWS) + 3
    assert summary.dropped["rated below --min_rating"] == sum(row[2] < 2 for row in ROWS)
    assert json.loads(json.dumps(dataclasses.asdict(summary)))["pairs"] == summary.pairs
    assert "Dropped      1 (empty row)" in summary.describe()
    assert "comma-separated, with a header; users from 'user_id'" in summary.describe()


def test_another_process_gets_the_same_split_and_a_light_config(read, tmp_path):
    script = """if True:
        import sys, smgjax.datasets.config
        assert not {"numpy", "jax", "duckdb"} & set(sys.modules)
        from smgjax.datasets.load import load
        print(load(sys.argv[1]).fingerprint())"""
    expected = read(text()).fingerprint()
    command = [sys.executable, "-c", script, tmp_path / "log.csv"]
    environment = {**os.environ, "PYTHONHASHSEED": "123"}
    assert subprocess.check_output(command, env=environment, text=True).strip() == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_rating": 6}, "the highest is 5"),
        ({"k_core": 9}, "--k_core=9 leaves no pairs"),
        ({"split": "last", "test_share": 0.5}, "--test_share applies to"),
        ({"test_share": 20}, "must be below 1"),
        ({"split": "time", "test_share": 0.9}, "nothing to train on"),
        ({"split": "latest"}, "one of auto, random, last, time"),
        ({"encoding": "zip"}, "not a known encoding"),
        ({"user_column": 1, "item_column": "user_id"}, "must name different columns"),
    ],
)
def test_settings_that_cannot_work_say_why(read, settings, message):
    with pytest.raises(SmgjaxError, match=message):
        read(text(), **settings)
