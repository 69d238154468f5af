"""The race's experiments, for real, on generated data."""

import json

import numpy as np
import pytest
import scipy.stats
from matplotlib import image

from experiments import race
from experiments.core.sources import SMOKE_DATA, sampled, source
from experiments.racing import arena, calibration, contest, fitness
from smgjax.datasets.load import load
from smgjax.research import parse


@pytest.fixture(scope="module")
def part(smoke):
    def run(name, **flags):
        table = race.run(name, race.Plan(smoke, smoke / "runs", smoke=True, **flags))
        cells = {path.stem: json.loads(path.read_text()) for path in smoke.glob("race/*.json")}
        return table, cells

    return run


def test_the_second_holdout_comes_out_of_the_training_pairs():
    whole = load(source(SMOKE_DATA))
    split = arena.with_second_holdout(whole)
    assert (split.train + split.test != whole.train).nnz == 0
    assert (split.validation != whole.validation).nnz == 0
    assert split.test.nnz == pytest.approx(whole.train.nnz / 10, rel=0.25)


def test_redrawn_data_keeps_the_users_counts_and_nothing_else():
    whole = load(source(SMOKE_DATA))
    before, after = whole.all_pairs(), calibration.redrawn(whole, 0).all_pairs()
    np.testing.assert_array_equal(before.sum(axis=1), after.sum(axis=1))
    assert scipy.stats.chisquare(after.sum(axis=0)).pvalue > 0.01
    assert scipy.stats.chisquare(before.sum(axis=0)).pvalue < 0.01


def test_proxies_are_judged_on_distinct_good_formulas(part):
    table, cells = part("proxy")
    cell = cells["proxy-planted-mf"]
    assert len(set(cell["formulas"])) == len(cell["converged"]) >= 6
    assert min(cell["converged"]) >= 0.7 * cell["tuned_dot"]
    ours, theirs = cell["proxies"]["race"], cell["proxies"]["es"]
    assert np.mean(ours["fitness"]) > np.mean(theirs["fitness"])
    assert f"{ours['correlation']:.2f}" in table


def test_a_factor_and_a_term_of_the_user_do_not_make_a_formula_distinct(tmp_path):
    new = {
        "dot(u, v)": True,
        "dot(scale(v, 0.54), u)": False,
        "dot(add(scale(v, 3), add(u, ones)), u)": False,
        "dot(neg(v), u)": True,
        "dot(add(u, ones), v)": True,
        "dot(add(scale(v, 2), u), add(ones, u))": False,
        "cos(u, v)": True,
    }
    probe = arena.open_arena(f"{SMOKE_DATA}/mf", tmp_path).usual.probe
    kept = fitness.distinct(probe, map(parse, new))
    assert list(kept) == [parse(text) for text, is_new in new.items() if is_new]


@pytest.mark.slow
def test_the_papers_evolution_with_the_races_fitness_is_confirmed_on_fresh_seeds(part):
    table, cells = part("fitness")
    cell = cells["fitness-planted-mf"]
    converged = {
        x["metric"]: x["converged"] for x in cell["formulas"] if x["metric"] != "dot(u, v)"
    }
    best = cell["confirmed"][0]
    assert converged[best["metric"]] == max(converged.values()) != best["fresh"]
    assert best["lead"][0] == pytest.approx(best["fresh"] - cell["dot"]["fresh"], abs=1e-6)
    assert f"{best['lead'][0]:+.4f}" in table


def test_a_sample_of_users_keeps_every_pair_that_the_test_learns_from(tmp_path):
    whole, part = load(source(SMOKE_DATA)), load(sampled(source(SMOKE_DATA), 30, tmp_path))
    tested = np.flatnonzero(part.test.sum(axis=1))
    assert len(tested) == 30 and not np.delete(part.validation.sum(axis=1), tested).any()
    assert part.final().train.nnz == whole.final().train.nnz
    np.testing.assert_array_equal(part.test[tested].sum(axis=1), whole.test[tested].sum(axis=1))


@pytest.mark.slow
def test_the_contest_compares_each_winner_with_the_races(part, smoke, monkeypatch):
    flags = {"seconds": 0, "seeds": 1, "variants": ["es", "surrogate"]}
    table, cells = part("contest", **flags)
    rows = cells["contest-planted-mf"]["rows"]
    assert list(rows) == ["race", "es", "surrogate", "dot"]
    lead = rows["race"]["holdout"][0] - rows["dot"]["holdout"][0]
    assert rows["dot"]["lead_of_race"]["mean"] == pytest.approx(lead)
    assert f"{lead:+.4f}" in table and image.imread(smoke / "race.png").std() > 0
    monkeypatch.setattr(contest, "search", lambda *_: pytest.fail("It searched again."))
    assert part("contest", **flags)[0] == table


def test_each_budget_of_the_default_search_has_its_own_result(tmp_path, monkeypatch):
    monkeypatch.setattr(race, "apart", lambda _, data, out, settings: {"settings": settings})
    for budget in (None, 60, 2700):
        race._default(race.Plan(tmp_path, tmp_path, places=["demo/mf"], time_budget=budget))
    kept = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("race/*.json"))]
    assert [each["settings"].get("time_budget") for each in kept] == [2700, 60, None]


@pytest.mark.slow
def test_the_default_search_is_shown_with_its_verdict(part, monkeypatch):
    monkeypatch.setattr(race, "apart", lambda run, *given: run(*given) | {"peak_gb": 0})
    table, cells = part("default")
    result = cells["default-planted-mf-0"]["result"]
    assert f"`{result['winner']['metric']}`" in table and "/" not in result["out"]


@pytest.mark.slow
def test_calibration_counts_every_trial(part):
    table, cells = part("calibration", seeds=1)
    assert sum(cells["itself-planted-mf"]["outcomes"].values()) == 3
    assert cells["verdict-planted-mf-random-starts-0"]["settings"]["known_starts"] is False
    assert sum(line.startswith("|") for line in table.splitlines()) == 3 + len(calibration.CASES)
    assert "--seeds=2" in table.splitlines()[-1]
