import contextlib
import json
import re
import shutil
import signal
import sqlite3
import time

import filelock
import pytest

import smgjax
from smgjax.progress import Progress
from tests.commands import small


def trainings_in(folder):
    with contextlib.closing(sqlite3.connect(folder / "checkpoint.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM entries")]
    return sum(bool(re.fullmatch(r"[0-9a-f]{32}/\d+", key)) for key in keys)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.mark.parametrize(
    "how", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_stopped_run_resumes_to_the_unbroken_one(log, tmp_path, how):
    settings = small.ES | {"generations": 6, "proxy_epochs": 400, "progress": True}
    broken = tmp_path / "broken"
    words = "search", f"--data={log}", f"--out={broken}", *small.flags(settings)
    process = small.start(*words, PYTHONHASHSEED=str(int(how)))
    while not (broken / "progress.json").exists() or small.history(broken)[-1]["generation"] < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    process.send_signal(how)
    _, said = process.communicate()
    assert not (broken / "result.json").exists()
    if how == signal.SIGINT:
        assert process.returncode == 130
        assert "The best so far is" in said
        assert "Traceback" not in said
    resumed = smgjax.search(log, out=broken, **settings)
    unbroken = smgjax.search(log, out=tmp_path / "unbroken", **settings)
    assert small.history(broken) == small.history(tmp_path / "unbroken")
    assert small.findings(resumed) == small.findings(unbroken)


@pytest.mark.parametrize("after", [5, 30, 60])
def test_a_race_resumes_without_training_anything_twice(
    log, tmp_path, race_run, monkeypatch, after
):
    from smgjax.training import population

    trained, fit_group, ticks = [], population.fit_group, iter(range(after))

    def interrupt(progress):
        if next(ticks, None) is None:
            raise KeyboardInterrupt

    def counted(*arguments):
        trained.extend(arguments[-2])
        return fit_group(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "trained", interrupt)
        with pytest.raises(KeyboardInterrupt):
            smgjax.search(log, out=tmp_path / "broken", **small.RACE)
    monkeypatch.setattr(population, "fit_group", counted)
    resumed = smgjax.search(log, out=tmp_path / "broken", **small.RACE)
    assert small.findings(resumed) == small.findings(race_run[1])
    assert 0 < len(trained) <= trainings_in(race_run[0]) - after


def test_a_finished_run_is_returned_as_it_is(log, es_run):
    out, result = es_run
    assert smgjax.search(log, out=out, **small.ES) == result


def test_more_generations_continue_a_run(log, tmp_path, es_run):
    smgjax.search(log, out=tmp_path, **small.ES | {"generations": 1})
    assert small.findings(smgjax.search(log, out=tmp_path, **small.ES)) == small.findings(es_run[1])
    assert small.history(tmp_path) == small.history(es_run[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "--seed is 0, not 1"),
        ({"generations": 2}, "--generations is 3, not 2"),
        ({"encoder": "lightgcn"}, "--encoder is mf, not lightgcn"),
        ({"split_seed": 3}, "--split_seed is 0, not 3"),
    ],
)
def test_other_settings_are_refused_by_name(log, es_run, change, message):
    before = contents(es_run[0])
    with pytest.raises(smgjax.SmgjaxError, match=message):
        smgjax.search(log, out=es_run[0], **small.ES | change)
    assert contents(es_run[0]) == before


def test_data_is_known_by_its_content(log, tmp_path, es_run):
    renamed = shutil.copy(log, tmp_path / "renamed.csv")
    out = shutil.copytree(es_run[0], tmp_path / "run")
    assert smgjax.search(renamed, out=out, **small.ES).winner == es_run[1].winner
    with pytest.raises(smgjax.SmgjaxError, match="is not this data"):
        smgjax.search(small.write_log(renamed, seed=1), out=out, **small.ES)


def test_a_second_search_into_a_busy_folder_is_refused(log, tmp_path):
    with (
        filelock.FileLock(tmp_path / ".lock"),
        pytest.raises(smgjax.SmgjaxError, match="Another run"),
    ):
        smgjax.search(log, out=tmp_path, **small.ES)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("name", ["config.json", "result.json"])
def test_a_strangers_file_is_not_overwritten(log, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(smgjax.SmgjaxError, match=name):
        smgjax.search(log, out=tmp_path, **small.ES)
    assert contents(tmp_path) == {name: b'{"mine": 1}'}


@pytest.mark.parametrize("name", ["config.json", "result.json", "checkpoint.sqlite"])
def test_a_damaged_file_is_named(log, tmp_path, es_run, name):
    out = shutil.copytree(es_run[0], tmp_path / "run")
    (out / name).write_bytes((out / name).read_bytes()[20:700])
    with pytest.raises(smgjax.SmgjaxError, match=f"{name} is damaged"):
        smgjax.search(log, out=out, **small.ES)


def test_a_newer_format_is_named(log, tmp_path, es_run):
    out = shutil.copytree(es_run[0], tmp_path / "run")
    config = json.loads((out / "config.json").read_text())
    (out / "config.json").write_text(json.dumps(config | {"format": 2}))
    with pytest.raises(smgjax.SmgjaxError, match=r"format 2.*Upgrade"):
        smgjax.search(log, out=out, **small.ES)


@pytest.mark.parametrize(
    "other", [{"split_seed": 1}, pytest.param({"dimensions": 4}, marks=pytest.mark.slow)], ids=str
)
def test_runs_share_trainings_and_say_so(log, tmp_path, es_run, other):
    settings = small.ES | {"shared_trainings": tmp_path / "shared.sqlite"}
    first, second = (smgjax.search(log, out=tmp_path / name, **settings) for name in "ab")
    assert first.borrowed == 0
    assert second.borrowed >= second.trained
    assert second.winner == es_run[1].winner
    assert smgjax.search(log, out=tmp_path / "c", **settings | other).borrowed == 0


def test_without_out_the_same_command_finds_its_folder(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outs = [
        smgjax.search(log, **small.ES | each).out for each in ({}, {"generations": 4}, {"seed": 1})
    ]
    assert outs[0] == outs[1] != outs[2]
    assert outs[0].startswith("runs/log-mf-es-")


def test_a_lost_model_is_made_again(log, tmp_path, es_run):
    out = shutil.copytree(es_run[0], tmp_path / "run")
    (out / "model.npz").unlink()
    assert smgjax.search(log, out=out, **small.ES).winner == es_run[1].winner
    assert smgjax.recommend(out).recommendations == smgjax.recommend(es_run[0]).recommendations


@pytest.mark.parametrize(
    ("name", "key"),
    [("config.json", "settings"), ("config.json", "data"), ("result.json", "winner")],
)
@pytest.mark.parametrize("value", [None, {}, 3])
def test_a_file_that_lacks_a_part_is_named(log, tmp_path, es_run, name, key, value):
    out = shutil.copytree(es_run[0], tmp_path / "run")
    (out / name).write_text(json.dumps(json.loads((out / name).read_text()) | {key: value}))
    for command in (lambda: smgjax.search(log, out=out, **small.ES), lambda: smgjax.fit(out)):
        with pytest.raises(smgjax.SmgjaxError, match=r"is damaged|holds something else"):
            command()


def test_none_is_the_default(log, es_run):
    unset = {"encoder": None, "seed": None, "time_budget": None, "operators": None}
    assert smgjax.search(log, out=es_run[0], **small.ES | unset) == es_run[1]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_model_is_rebuilt_by_the_same_search(log, es_run, tmp_path, kept):
    out = shutil.copytree(es_run[0], tmp_path / "run")
    whole = (out / "model.npz").read_bytes()
    (out / "model.npz").write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(
        smgjax.SmgjaxError, match=r"damaged.*`smgjax search` command .* rebuilds it"
    ):
        smgjax.recommend(out)
    assert small.findings(smgjax.search(log, out=out, **small.ES)) == small.findings(es_run[1])
    assert smgjax.recommend(out).recommendations == smgjax.recommend(es_run[0]).recommendations
