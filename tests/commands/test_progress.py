import json
import shutil
import sys

import pytest

import smgjax
from smgjax.progress import Progress
from tests.commands import small


def test_the_time_left_counts_the_whole_of_a_generation(capsys, monkeypatch):
    now = 0.0
    monkeypatch.setattr(sys.modules["tqdm.std"], "time", lambda: now)
    progress = Progress(shown=True)
    with progress.stage("Generation 0", 4):
        for _ in range(3):
            now += 20
            progress.trained()
        now += 20
        progress.reach("Generation 1", 1)
        assert capsys.readouterr().err.rstrip().endswith("01:20 gone, 04:00 left, 3 trainings")


def test_one_training_is_counted_in_the_singular(capsys):
    progress = Progress(shown=True)
    with progress.stage("Generation 0", 4):
        progress.trained()
    assert capsys.readouterr().err.rstrip().endswith(", 1 training")


def test_no_time_is_left_once_the_trainings_are_spent(log, tmp_path, capsys):
    settings = small.ES | {"generations": 500, "trainings": 8, "progress": True}
    smgjax.search(log, out=tmp_path, **settings)
    *_, last = (line for line in capsys.readouterr().err.splitlines() if "/500, best" in line)
    assert "|████████████|" in last or "|############|" in last


@pytest.mark.parametrize("command", ["evaluate", "fit", "search"])
def test_notices_are_shown_without_progress(command, log, tmp_path, capsys):
    settings = small.ES if command == "search" else small.TRAINING
    result = getattr(smgjax, command)(log, out=tmp_path, keep="1!=nobody", **settings)
    assert any("'nobody'" in each for each in result.notices)
    assert capsys.readouterr().err.splitlines() == [f"Notice: {each}" for each in result.notices]


def test_a_finished_search_shows_its_notices_again(log, es_run, tmp_path, capsys):
    run = shutil.copytree(es_run[0], tmp_path / "run")
    stored = json.loads((run / "result.json").read_text())
    (run / "result.json").write_text(json.dumps(stored | {"notices": ["It was cut short."]}))
    smgjax.search(log, out=run, **small.ES)
    assert "Notice: It was cut short." in capsys.readouterr().err
