import dataclasses
import math
import re

import pytest

import smgjax
from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import split_scale
from tests.commands import small

BRIEF = small.RACE | {"generations": 0, "epochs": 2, "l2": 0.01}
"""For tests that need a verdict, and do not mind which."""


def shape(text):
    return split_scale(parse(text))[1]


def test_the_winner_is_chosen_on_validation_among_tuned_contenders(race_run):
    result = race_run[1]
    assert [shape(each.metric) for each in result.contenders[:3]] == [
        parse(text) for text in ("dot(u, v)", "cos(u, v)", "l2_distance(u, v)")
    ]
    assert all(each.trainings > 7 for each in result.contenders)
    assert {each.settings["loss"] for each in result.contenders} == {"bpr"}
    best = max(each.validation["ndcg@5"] for each in result.contenders)
    assert result.winner.validation["ndcg@5"] >= 0.98 * best
    assert [each.metric for each in result.references] == ["popularity", "ease", "wals"]


def test_the_gain_is_the_difference_of_the_test_means(race_run):
    result = race_run[1]
    verdict, dot = result.verdict, result.contenders[0]
    assert (verdict.baseline, verdict.seeds, dot.seeds) == (dot.metric, 2, 2)
    assert verdict.gain == pytest.approx(result.winner.test["ndcg@5"] - dot.test["ndcg@5"])
    assert verdict.interval[0] <= verdict.gain <= verdict.interval[1]
    assert verdict.detectable > 0
    better = verdict.outcome == "better"
    assert verdict.choice == (result.winner if better else dot)
    assert verdict.sentences[0].startswith("Use " if better else "Keep the dot product")


def test_a_verdict_follows_the_papers_methods_too_against_any_formula(log, tmp_path):
    settings = small.ES | {"verdict": True, "loss": "bpr", "rate": 0.05, "seeds": 2}
    result = smgjax.search(log, out=tmp_path, against="l1_distance(u, v)", **settings)
    scale, baseline = split_scale(parse(result.verdict.baseline))
    assert (scale < 0, baseline) == (True, parse("l1_distance(u, v)"))
    assert len(result.finalists) == 4
    assert {each.settings["rate"] for each in result.contenders} == {0.05}


def test_a_search_starts_from_an_earlier_one_on_newer_data(tmp_path, race_run):
    newer = small.write_log(tmp_path / "newer.csv", seed=1)
    settings = BRIEF | {"start_from": race_run[0]}
    result = smgjax.search(newer, out=tmp_path / "run", **settings)
    best = max(small.history(race_run[0]), key=lambda row: row["fitness"] or 0)
    assert small.history(tmp_path / "run")[0]["metric"] == best["metric"]
    assert any(line.startswith("The earlier winner") for line in result.verdict.sentences)


def test_a_budget_too_small_is_refused_and_leaves_no_run(log, tmp_path):
    with pytest.raises(smgjax.SmgjaxError, match="least that would do") as refusal:
        smgjax.search(log, out=tmp_path, time_budget=0.1, **BRIEF)
    assert float(re.findall(r"--time_budget=([\d.]+\d|\d)", str(refusal.value))[-1]) > 0.1
    assert smgjax.search(log, out=tmp_path, time_budget=1e4, **BRIEF).verdict is not None


def test_a_search_cut_short_by_the_clock_stays_so_on_resuming(log, tmp_path, monkeypatch):
    from smgjax.commands.workbench import Workbench

    settings = small.ES | {"time_budget": 1e4}
    with monkeypatch.context() as patch:
        patch.setattr(
            Workbench, "elapsed", lambda bench: 1e4 * (tmp_path / "progress.json").exists()
        )
        cut = smgjax.search(log, out=tmp_path, **settings)
    assert cut.trained == 6
    assert "ended the search after generation 0" in cut.notices[0]
    (tmp_path / "result.json").unlink()
    assert small.findings(smgjax.search(log, out=tmp_path, **settings)) == small.findings(cut)


@pytest.fixture
def large(monkeypatch):
    """The small log counts as large, and is tuned on a quarter of its users."""
    from smgjax.commands import plan

    monkeypatch.setattr("smgjax.commands.search.LARGE_PAIRS", 300)
    monkeypatch.setattr(plan, "SEARCH_PAIRS", 300)
    monkeypatch.setattr(plan, "_FEWEST_PAIRS", 1)
    monkeypatch.setattr(plan, "_LARGE_LADDER", [plan.Thrift(share=0.25, finalists=1, rounds=1)])


@pytest.fixture
def best_l2(monkeypatch):
    """Makes validation peak at an L2 strength of 0.003 on a sample, and of 0.0001 on all users."""
    from smgjax.commands.workbench import Workbench

    real = Workbench.fit

    def peaked(bench, setup, holdout, usual_jobs):
        fit = real(bench, setup, holdout, usual_jobs)
        top = 1e-4 if holdout.train.shape[0] == small.USERS else 3e-3

        def scored(jobs):
            for index, outcome in fit(jobs):
                if jobs[index].stopping:
                    ndcg = 1 / (2 + abs(math.log(jobs[index].candidate.l2 / top)))
                    outcome = dataclasses.replace(outcome, measures={"ndcg@5": ndcg})
                yield index, outcome

        return scored

    monkeypatch.setattr(Workbench, "fit", peaked)


def test_those_to_be_tested_find_their_l2_on_all_users(log, tmp_path, large, best_l2):
    result = smgjax.search(log, out=tmp_path, time_budget=1e4, **small.RACE)
    dot, *others = [each.settings["l2"] for each in result.contenders]
    assert dot == 0.00012  # Four steps of a third from 0.01, and the nearest to the peak.
    assert sorted(others) == [dot, 0.01, 0.01]


@pytest.mark.parametrize(
    "encoder, l2",
    [("mf", 0.01), pytest.param("lightgcn", 0.003 * 0.25**0.5, marks=pytest.mark.slow)],
)
def test_with_no_time_to_climb_only_a_graphs_l2_is_weakened_and_for_all_alike(
    log, tmp_path, monkeypatch, large, best_l2, encoder, l2
):
    monkeypatch.setattr(
        "smgjax.commands.choosing._has_time", lambda _, plan, name, seconds: "whole" not in name
    )
    result = smgjax.search(log, out=tmp_path, time_budget=1e4, encoder=encoder, **small.RACE)
    assert {each.settings["l2"] for each in result.contenders} == {l2}


@pytest.mark.slow
def test_the_users_own_l2_holds_on_all_users_too(log, tmp_path, large):
    settings = small.RACE | {"encoder": "lightgcn", "l2": 0.02}
    result = smgjax.search(log, out=tmp_path, time_budget=1e4, **settings)
    assert {each.settings["l2"] for each in result.contenders} == {0.02}


def test_on_large_data_the_clock_also_bounds_the_trainings_on_all_users(
    log, tmp_path, monkeypatch, large
):
    from smgjax.commands.workbench import Workbench

    monkeypatch.setattr(Workbench, "elapsed", lambda _: 1e4 * (tmp_path / "progress.json").exists())
    result = smgjax.search(log, out=tmp_path, time_budget=1e4, **small.RACE)
    assert "The time budget ended trainings on all users at epoch 1." in result.notices
    assert {each.settings["epochs"] for each in result.contenders} == {1}
    assert "stopped the baseline at epoch 1" in result.verdict.sentences[-1]
    assert result.contenders[0].cut_short
    fitted = smgjax.fit(tmp_path, out=tmp_path / "fit", progress=False)
    assert fitted.validation is not None


@pytest.mark.parametrize(("asked", "seeds"), [(None, 3), (2, 2)])
def test_a_thrifty_plan_says_so_if_it_takes_seeds_and_leaves_the_users_own(
    log, tmp_path, monkeypatch, asked, seeds
):
    from smgjax.commands import plan

    monkeypatch.setattr(plan, "_SMALL_LADDER", [plan.Thrift(finalists=1, rounds=1, seeds=3)])
    result = smgjax.search(log, out=tmp_path, time_budget=1e4, **BRIEF | {"seeds": asked})
    assert result.winner.seeds == seeds
    assert any(" seeds" in line for line in result.notices) == (asked is None)


@pytest.mark.parametrize("hurried", [True, False])
def test_a_lead_over_a_half_tuned_baseline_comes_with_a_caution(tmp_path, monkeypatch, hurried):
    from smgjax.commands import choosing

    monkeypatch.setattr(choosing, "_allows", lambda _, plan, name, seconds: not hurried)
    settings = small.RACE | {"time_budget": 1e4, "against": "cos(add(u, ones), hadamard(v, v))"}
    result = smgjax.search(small.write_log(tmp_path / "log.csv"), out=tmp_path / "run", **settings)
    assert result.verdict.outcome == "better"
    assert ("settings still to try" in result.verdict.sentences[-1]) == hurried


def test_with_no_budget_nothing_is_cut_short(race_run):
    result = race_run[1]
    assert any(each.settings["epochs"] == small.RACE["epochs"] for each in result.contenders)
    assert not any(each.cut_short for each in result.contenders)
    assert not any("budget" in line for line in result.verdict.sentences)
