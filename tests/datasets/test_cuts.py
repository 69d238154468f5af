"""Where a split is cut, the events on each side, and the split as files."""

import datetime

import pytest

import smgjax
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.errors import SmgjaxError
from smgjax.training.subsets import sample_users
from tests.datasets.logs import ROWS, folder, noted, pairs, parts, text

TIMED = ("user", "item", "time")
MARCH = [datetime.datetime(2024, 3, day, tzinfo=datetime.UTC) for day in range(1, 21)]
DAILY = [(user, f"i{day.day}", f"{day:%Y-%m-%d}") for day in MARCH for user in "ab"]
SPELLINGS = {
    "ISO": lambda day: day.isoformat(),
    "packed": lambda day: f"{day:%Y%m%d}",
    "seconds": lambda day: int(day.timestamp()),
    "milliseconds": lambda day: int(day.timestamp()) * 1000,
}


def days(first, last):
    return {row[:2] for row in DAILY[2 * first - 2 : 2 * last]}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_date_begins_its_part_however_times_are_spelled(read, spelling, tmp_path):
    rows = [(user, f"i{day.day}", SPELLINGS[spelling](day)) for day in MARCH for user in "ab"]
    cuts = {"validation_from": "2024-03-10", "test_from": datetime.date(2024, 3, 15)}
    dataset = read(text(rows, TIMED), **cuts)
    assert parts(dataset) == [days(1, 9), days(10, 14), days(15, 20)]
    assert dataset.cuts == {"validation": "2024-03-10", "test": "2024-03-15"}
    events = dataset.development().events
    assert events.dated
    assert set(events.times) == {day.timestamp() for day in MARCH[:9]}
    smgjax.data(tmp_path / "log.csv", out=tmp_path / "split", **cuts)
    assert load(tmp_path / "split").development().events.times.tolist() == events.times.tolist()


def test_times_that_are_plain_numbers_are_cut_at_a_number(read):
    content = text([("a", f"i{week}", week) for week in range(10)], TIMED)
    dataset = read(content, validation_from=5, test_from=8)
    assert list(map(len, parts(dataset))) == [5, 3, 2]
    assert not dataset.final().events.dated
    with pytest.raises(SmgjaxError, match="the values are plain numbers"):
        read(content, test_from="2024-03-01")


def test_rows_after_the_test_date_move_no_earlier_cut(read):
    later = [(f"u{n}", "i1", "2024-04-01") for n in range(100)]
    both = [read(text(DAILY + more, TIMED), test_from="2024-03-15") for more in ([], later)]
    assert [parts(each)[:2] for each in both] == [[days(1, 13), days(14, 14)]] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_from": "2025-01-01"}, "nothing for the test part.* 2024-03-01 to 2024-03-20"),
        ({"test_from": "2024-03-01"}, "nothing for training"),
        ({"test_from": "2024-03-05", "validation_from": "2024-03-09"}, "for the validation part"),
        ({"test_from": "05/03/2024"}, "must be a date like"),
        ({"test_from": "2024-03-05", "split": "last"}, "cuts by time"),
        ({"test_from": "2024-03-05", "test_share": 0.3}, "not both"),
    ],
)
def test_a_cut_that_cannot_work_says_why(read, settings, message):
    with pytest.raises(SmgjaxError, match=message):
        read(text(DAILY, TIMED), **settings)


def test_validation_is_by_time_where_a_given_test_is_later(tmp_path):
    folder(tmp_path, {"train.csv": text(DAILY[:36], TIMED), "test.csv": text(DAILY[36:], TIMED)})
    assert parts(load(tmp_path)) == [days(1, 16), days(17, 18), days(19, 20)]
    assert "at random" in load(tmp_path, DataConfig(validation_split="random")).split
    folder(tmp_path, {"train.csv": text(DAILY[4:], TIMED), "test.csv": text(DAILY[:4], TIMED)})
    assert "at random" in load(tmp_path).split


def test_the_last_rows_are_by_time_or_else_in_the_files_order(tmp_path):
    config, rows = DataConfig(validation_split="last"), DAILY[::-1]
    folder(tmp_path, {"train.csv": text(rows, TIMED), "test.csv": "user,item,time\na,z,2024-03-01"})
    assert pairs(load(tmp_path, config), "validation") == days(19, 20)
    bare = text([row[:2] for row in rows], TIMED[:2])
    dataset = load(folder(tmp_path, {"train.csv": bare, "test.csv": "user,item\na,z"}), config)
    assert pairs(dataset, "validation") == days(1, 2)
    assert dataset.final().events.times is None


def test_test_pairs_that_training_has_too_are_counted(tmp_path):
    dataset = load(folder(tmp_path, {"train.csv": text(ROWS[:40]), "test.csv": text(ROWS[37:])}))
    assert noted(dataset, "that an earlier part has too are left out: 3.")


def test_counts_are_kept_with_no_times_and_in_a_sample_of_users(read):
    rows = [(f"u{n}", f"i{n + k}") for n in range(40) for k in range(5) for _ in range(k + 1)]
    dataset = read(text(rows, TIMED[:2]))
    counts = dataset.everything().events.counts()
    assert [counts[n, n + k] for n in (0, 39) for k in range(5)] == [1, 2, 3, 4, 5] * 2
    assert (dataset.development().events.counts() != counts * dataset.train).nnz == 0
    sample = sample_users(dataset.development(), 0.5)
    assert sample.train.nnz < dataset.train.nnz
    assert ((sample.events.counts() > 0) != (sample.train > 0)).nnz == 0


def test_copies_of_a_row_get_a_notice_where_a_random_split_may_part_them(read):
    content = text(DAILY + DAILY[:3], TIMED)
    assert noted(read(content, repeats=True), "user, item and time of another: 3.")
    assert not noted(read(content, repeats=True, split="time"), "of another")


def test_the_summary_shows_the_cuts_and_three_rows(read):
    shown = read(text(DAILY, TIMED), split="time").summary().describe().splitlines()
    assert [line[13:] for line in shown if line.startswith(("Row ", "Cut "))] == [
        "user 'a', item 'i1', time 2024-03-01",
        "user 'b', item 'i1', time 2024-03-01",
        "user 'a', item 'i2', time 2024-03-02",
        "validation from 2024-03-17",
        "test from 2024-03-19",
    ]


def test_odd_ids_are_written_as_text_and_read_back(read, tmp_path):
    ids = ["=1+1", "'=1+1", "@a", "-5", "007", 'say "hi", twice', "user", "茶", "'a", "#", "NULL"]
    dataset = read(text([(a, b) for a in ids for b in ids if a != b], TIMED[:2], "\t"))
    smgjax.data(tmp_path / "log.csv", out=tmp_path / "split")
    assert parts(load(tmp_path / "split")) == parts(dataset)
    lines = (tmp_path / "split" / "train.csv").read_text(encoding="utf-8").splitlines()
    assert lines[0] == "user,item"
    assert not any(cell.startswith(("=", "@")) for line in lines for cell in line.split(","))


def test_an_empty_validation_part_is_written_with_a_notice(read, tmp_path):
    rows = [(f"u{n}", f"i{n + k}", 100 * k + n) for n in range(30) for k in range(2)]
    dataset = read(text(rows, TIMED), split="last")
    assert list(map(len, parts(dataset))) == [30, 0, 30]
    written = smgjax.data(tmp_path / "log.csv", split="last", out=tmp_path / "split")
    assert noted(written, "--data will cut validation from train.csv")
    assert list(map(len, parts(load(tmp_path / "split")))) == [27, 3, 30]


def test_writing_replaces_no_other_split(tmp_path):
    log, out = folder(tmp_path, {"log.csv": text()}) / "log.csv", tmp_path / "split"
    smgjax.data(log, out=out)
    written = {each.name: each.read_bytes() for each in out.iterdir()}
    smgjax.data(log, out=out)
    with pytest.raises(SmgjaxError, match="already holds another"):
        smgjax.data(log, out=out, split="time")
    assert {each.name: each.read_bytes() for each in out.iterdir()} == written
    assert sorted(written) == ["test.csv", "train.csv", "validation.csv"]
