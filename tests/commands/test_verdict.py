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


def test_with_no_budget_nothing_is_cut_short(race_run):
    result = race_run[1]
    assert any(each.settings["epochs"] == small.RACE["epochs"] for each in result.contenders)
    assert not any(each.cut_short for each in result.contenders)
    assert not any("budget" in line for line in result.verdict.sentences)
