import sys

from smgjax.commands.progress import Progress


def test_the_time_left_counts_the_whole_of_a_generation(capsys, monkeypatch):
    now = 0.0
    monkeypatch.setattr(sys.modules["tqdm.std"], "time", lambda: now)
    progress = Progress(shown=True)
    with progress.stage("Generation 0", 4):
        for _ in range(3):
            now += 20
            progress.trained()
        now += 20
        progress.step("Generation 1")
        assert capsys.readouterr().err.rstrip().endswith("01:20 gone, 04:00 left, 3 trainings")
