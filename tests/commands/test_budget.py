"""The scheduler, by a clock that only training moves: a second for each step, so 4 an epoch."""

import contextvars
import dataclasses
import itertools
import re
import time
import types

import pytest

import smgjax
from smgjax.cli.main import main
from smgjax.deadlines import unhurried
from smgjax.progress import Progress
from smgjax.signals.registry import REFERENCES
from smgjax.training.schedules import Cores
from tests.commands import small

RACE = small.RACE | {"generations": None, "seeds": None, "in_flight": 1, "schedule": "cores"}
ES = small.ES | {"generations": 500, "in_flight": 1, "schedule": "cores"}
POOR = "cos(add(u, ones), hadamard(v, v))"


@pytest.fixture
def clock(monkeypatch):
    now, advance = types.SimpleNamespace(seconds=0.0), Cores.advance

    def slow(schedule, group, steps):
        now.seconds += steps
        return advance(schedule, group, steps)

    monkeypatch.setattr(Cores, "advance", slow)
    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: now.seconds)
    return now


def baseline_of(result):
    return next(each for each in result.contenders if each.metric == result.verdict.baseline)


@pytest.mark.parametrize(
    ("settings", "budget"),
    [
        *((RACE, budget) for budget in (20, 60, 150, 500, 2500)),
        *((ES, budget) for budget in (20, 150, 700)),
        (ES | {"verdict": True, "loss": "bpr"}, 700),
    ],
    ids=lambda each: each.get("method", "race") if isinstance(each, dict) else None,
)
def test_any_budget_is_kept_and_used_and_gives_a_model(log, tmp_path, clock, settings, budget):
    result = smgjax.search(log, out=tmp_path, time_budget=budget, **settings)
    assert 0.85 * budget <= clock.seconds <= 1.05 * budget
    assert result.winner.test and not result.winner.cut_short
    for each in (*result.contenders, *result.finalists):
        assert each.cut_short == (each.validation is None) == (each.status == "skipped")
    assert len(smgjax.recommend(tmp_path, users="u0", k=3).recommendations[0].items) == 3
    assert smgjax.report(tmp_path).finished


def test_with_no_time_to_converge_a_reference_wins_and_the_named_budget_does(log, tmp_path, clock):
    result = smgjax.search(log, out=tmp_path / "short", time_budget=15, **RACE)
    best = max(result.references, key=lambda each: each.validation["ndcg@5"])
    assert result.verdict.choice == result.winner == best
    assert (result.verdict.outcome, result.contenders[0].status) == ("no_difference", "skipped")
    assert "No formula could be judged" in (tmp_path / "short" / "report.html").read_text()
    fitted = smgjax.fit(tmp_path / "short", out=tmp_path / "fit", progress=False)
    assert (fitted.metric, fitted.validation) == (best.metric, best.validation)
    (needed,) = re.findall(r"--time_budget=(\d+) would do", result.verdict.sentences[0])
    settings = RACE | {"time_budget": int(needed), "start_from": tmp_path / "short"}
    later = smgjax.search(log, out=tmp_path / "longer", **settings)
    assert baseline_of(later).test and later.winner in later.contenders


@pytest.mark.parametrize("budget", [260, 300, 340])
def test_a_slow_setting_that_ends_too_late_for_its_test_does_not_cost_the_verdict(
    log, tmp_path, clock, monkeypatch, budget
):
    advance = Cores.advance

    def slower(schedule, group, steps):
        clock.seconds += 4 * steps * (group.trainer.loss.name == "softmax")
        return advance(schedule, group, steps)

    monkeypatch.setattr(Cores, "advance", slower)
    settings = RACE | {"loss": None, "generations": 0, "population": 2, "time_budget": budget}
    assert baseline_of(smgjax.search(log, out=tmp_path, **settings)).test
    assert clock.seconds <= 1.05 * budget


def test_a_reference_that_ends_too_late_for_its_test_is_left_out(log, tmp_path, clock, monkeypatch):
    ease = REFERENCES["ease"]

    def slow(data, **settings):
        for second in range(5):
            data.tick(second / 5)
            clock.seconds += 1
        return ease.fit(dataclasses.replace(data, tick=unhurried), **settings)

    monkeypatch.setitem(REFERENCES, "ease", dataclasses.replace(ease, fit=slow))
    result = smgjax.search(log, out=tmp_path, time_budget=20, **RACE)
    assert [each.status for each in result.references if each.metric == "ease"] == ["skipped"]
    assert result.winner.test and clock.seconds <= 21


def test_the_command_lines_budget_counts_from_its_launch(log, tmp_path, clock, monkeypatch, capsys):
    def importing(*data, **settings):
        clock.seconds += 100
        return search(*data, **settings)

    search, flags = smgjax.search, small.flags(small.ES | {"time_budget": 60, "out": tmp_path})
    monkeypatch.setattr(smgjax, "search", importing)
    monkeypatch.setattr("sys.argv", ["smgjax", "search", f"--data={log}", *flags])
    with pytest.raises(SystemExit, match="2"):
        contextvars.copy_context().run(main)
    assert "--time_budget=60 is too small" in capsys.readouterr().err


@pytest.mark.parametrize("budget", [400, 900])
def test_no_challenger_is_tuned_further_than_a_half_tuned_baseline(log, tmp_path, clock, budget):
    settings = RACE | {"against": POOR, "loss": None, "time_budget": budget}
    result = smgjax.search(log, out=tmp_path, **settings)
    baseline = baseline_of(result)
    assert any("ended the tuning of" in line and POOR in line for line in result.notices)
    assert max(each.trainings for each in result.contenders) == baseline.trainings > 1
    assert result.verdict.outcome != "better" or "still to try" in result.verdict.sentences[-1]


def test_a_budget_with_room_for_everything_changes_nothing(log, tmp_path, clock, race_run):
    result = smgjax.search(log, out=tmp_path, time_budget=10**6, **small.RACE)
    assert small.findings(result) == small.findings(race_run[1])


@pytest.mark.parametrize("after", [3, 25, 45])
def test_an_interrupted_run_replays_its_journal_and_takes_the_time_that_was_left(
    log, tmp_path, clock, monkeypatch, after
):
    ticks = itertools.count()

    def interrupt(progress):
        if next(ticks) == after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "trained", interrupt)
        smgjax.search(log, out=tmp_path, time_budget=1000, **RACE)
    before = small.history(tmp_path)
    result = smgjax.search(log, out=tmp_path, time_budget=1000, **RACE)
    assert small.history(tmp_path)[: len(before)] == before
    assert result.winner.test and clock.seconds < 1400


def test_a_finished_run_replays_to_the_same_result_whatever_the_clock_says(log, tmp_path, clock):
    first = smgjax.search(log, out=tmp_path, time_budget=700, **RACE)
    assert smgjax.search(log, out=tmp_path, time_budget=700, **RACE) == first
    (tmp_path / "model.npz").unlink()
    spent, again = clock.seconds, smgjax.search(log, out=tmp_path, time_budget=700, **RACE)
    assert small.findings(again) == small.findings(first)
    assert clock.seconds - spent < 100


def test_progress_shows_the_best_so_far_and_the_time_left(log, tmp_path, clock, capsys):
    smgjax.search(log, out=tmp_path, time_budget=500, **RACE | {"progress": True})
    shown = re.findall(r"best 0\.\d{4}, (\d\d:\d\d) left", capsys.readouterr().err)
    assert len(set(shown)) > 3 and shown == sorted(shown, reverse=True) and shown[0] < "08:20"


def test_on_large_data_the_loop_takes_a_sample_and_the_tuning_all_users(log, tmp_path, monkeypatch):
    from smgjax.runs.run import Run

    monkeypatch.setattr("smgjax.searching.study.SEARCH_PAIRS", 220)
    real, users = Run.fit, set()

    def watched(run, setup, holdout, usual_jobs):
        fit = real(run, setup, holdout, usual_jobs)
        return lambda jobs: (
            users.update((bool(job.boost_epochs), holdout.train.shape[0]) for job in jobs)
            or fit(jobs)
        )

    monkeypatch.setattr(Run, "fit", watched)
    result = smgjax.search(log, out=tmp_path, **small.RACE | {"generations": 0, "l2": 0.01})
    (raced,), (tuned,) = ([n for own, n in users if own == racing] for racing in (True, False))
    assert 25 < raced < 35 and tuned == small.USERS
    assert any(line.startswith("The search loop trains on") for line in result.notices)
