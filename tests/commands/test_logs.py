"""A log of several files, with filters and dates, from the command line to a refitted model."""

import dataclasses
import json
import shlex

import pandas as pd
import pytest

import smgjax
from smgjax.cli.main import run
from smgjax.commands.inputs import open_data
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.progress import Progress
from smgjax.reporting.reproducing import command
from smgjax.runs.files import write_json
from smgjax.runs.folder import claim, read_config
from smgjax.runs.run import run_config
from tests.commands import small

READING = {"keep": ["quantity>0", "user!=u0"], "test_from": "2024-03-10"}
SAID = (
    "Of 604 rows, dropped: 10 (left out by --keep='user!=u0'), "
    "3 (left out by --keep='quantity>0').",
    "Cold users, with no pair in an earlier part: 0 in validation and 1 in the test.",
)


@pytest.fixture(scope="module")
def files(log, tmp_path_factory):
    """Each user buys on ten days. Three things come back, and one user comes on the last day."""
    rows = pd.read_csv(log).assign(quantity=1)
    rows["date"] = [f"2024-03-{1 + row % small.EACH:02}" for row in rows.index]
    rows = pd.concat([rows, rows[-3:].assign(quantity=-1), rows[-1:].assign(user="late")])
    folder = tmp_path_factory.mktemp("orders")
    rows[:300].to_csv(folder / "a.csv", index=False)
    rows[300:].to_csv(folder / "b.csv", index=False)
    return [str(folder / "a.csv"), str(folder / "b.csv")]


@pytest.fixture(scope="module")
def searched(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("searched")
    return out, smgjax.search(files, out=out, **READING, **small.ES | {"generations": 0})


def test_repeated_flags_are_all_used(files, capsys):
    words = [*(f"--data={each}" for each in files), *(f"--keep={each}" for each in READING["keep"])]
    assert run(["data", *words, "--json", "--k_core=1", "--k_core=1"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["rows"], printed["pairs"]) == (604, 591)


def test_every_command_says_what_it_dropped_and_who_is_cold(files, searched, tmp_path):
    evaluated = smgjax.evaluate(files, **READING, **small.TRAINING)
    fitted = smgjax.fit(searched[0], out=tmp_path, progress=False)
    for result in (searched[1], evaluated, fitted):
        assert set(SAID) <= set(result.notices)
    assert fitted.pairs == 591


def test_the_reports_command_finds_the_same_run(searched, capsys):
    out, result = searched
    words = shlex.split(command(read_config(out), str(out)))
    assert run([*words[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["winner"] == result.to_dict()["winner"]


def test_a_refit_on_later_rows_does_not_need_the_runs_dates(files, searched, tmp_path):
    later = pd.read_csv(files[0]).replace("2024", "2025", regex=True)
    assert smgjax.fit(searched[0], data=later, out=tmp_path, progress=False).pairs == 290


def test_a_run_from_when_validation_was_always_random_is_told_how_to_go_on(files, tmp_path):
    rows = pd.read_csv(files[0])
    rows[rows.date < "2024-03-10"].to_csv(tmp_path / "train.csv", index=False)
    rows[rows.date >= "2024-03-10"].to_csv(tmp_path / "test.csv", index=False)
    then, now = (
        run_config("search", tmp_path, load(tmp_path, reading), reading, {})
        for reading in (DataConfig(validation_split="random"), DataConfig())
    )
    stored = then.to_dict()
    del stored["reading"]["validation_split"]
    (out := tmp_path / "run").mkdir()
    write_json(out / "config.json", stored)
    with pytest.raises(smgjax.SmgjaxError, match="--validation_split=random"), claim(out, now):
        pass
    with claim(out, then) as earlier:
        assert earlier.fingerprint == then.fingerprint


def test_judgements_count_skipped_rows_and_refuse_a_logs_split(tmp_path):
    rows = "".join(f"q{n},d{n},1\n" for n in range(10))
    (path := tmp_path / "qrels.csv").write_text(f"query,document,relevance\n{rows}q1,d2,high\n")
    queries, documents = ({f"{side}{n}": f"thing{n}" for n in range(10)} for side in "qd")
    reading = DataConfig(queries=queries, documents=documents, skip_bad_rows=True)
    open_data(path, reading, progress := Progress(shown=False))
    assert "Of 11 rows, dropped: 1 (unreadable rating)." in progress.notices
    with pytest.raises(smgjax.SmgjaxError, match="--validation_split is for logs"):
        load(path, dataclasses.replace(reading, validation_split="random"))
