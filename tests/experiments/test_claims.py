import dataclasses

import pytest

from experiments import claims, figure3, table2, table5, tuned
from experiments.core import budgets
from tests.experiments.made_up import write


def line(results, claim):
    (found,) = (each for each in claims.table(results).splitlines() if claim in each)
    return [cell.strip() for cell in found.split("|")[2:-1]]


def rows(results, experiment=table2.EXPERIMENT, budget=budgets.PAPER, **figures):
    for row, ndcg in figures.items():
        write(results, experiment, row, ndcg, budget=budget)


def test_with_no_results_nothing_is_tested(tmp_path):
    assert claims.table(tmp_path).count("not tested") == len(claims.CLAIMS)


@pytest.mark.parametrize(("ours", "outcome"), [(0.2017, "held"), (0.2016, "did not hold")])
def test_a_lead_holds_past_two_standard_errors(tmp_path, ours, outcome):
    """Each side spreads by 0.001 over 3 seeds, so two standard errors are 0.00163."""
    rows(tmp_path, es=0.1, surrogate=ours, random=0.2)
    said, _, measured, rests_on = line(tmp_path, "beats random search")
    assert said == f"**{outcome}**" and measured.startswith("AutoSMG-SUR")
    assert rests_on == "1 search × 3 seeds (paper: 50 × 100)"


def test_a_single_trial_has_no_error_and_so_decides_nothing(tmp_path):
    once = dataclasses.replace(budgets.PAPER, seeds=1)
    rows(tmp_path, budget=once, dot=0.3, mlp=0.1, transcf=0.1)
    rows(tmp_path, figure3.EXPERIMENT, once, **{"ratio-0.1": 0.1, "ratio-0.7": 0.2, "ratio-1": 0.1})
    write(tmp_path, table5.EXPERIMENT, "full", 0.2, seconds=10)
    write(tmp_path, table5.EXPERIMENT, "es", 0.2, seconds=1)
    for claim in ("beats the MLP", "near 0.7", "early stopping speeds"):
        assert line(tmp_path, claim)[0] == "not tested: one trial"
    assert "0.3000" in line(tmp_path, "beats the MLP")[2]


def test_sides_are_compared_at_a_budget_that_both_have(tmp_path):
    rows(tmp_path, es=0.3, surrogate=0.3)
    assert line(tmp_path, "beats random search")[0] == "not tested"
    rows(tmp_path, budget=budgets.CPU, es=0.1, surrogate=0.1, random=0.2)
    said, _, _, rests_on = line(tmp_path, "beats random search")
    assert said == "**did not hold**" and "reduced" in rests_on


def test_sides_are_compared_on_the_same_users(tmp_path):
    sampled = dataclasses.replace(budgets.CPU, users=500)
    rows(tmp_path, budget=budgets.CPU, dot=0.3)
    rows(tmp_path, budget=sampled, mlp=0.2, transcf=0.2)
    assert line(tmp_path, "beats the MLP")[0] == "not tested"
    rows(tmp_path, budget=sampled, dot=0.1)
    said, _, measured, _ = line(tmp_path, "beats the MLP")
    assert said == "**did not hold**" and measured.startswith("Inner product: 0.1000")


def test_a_peak_must_stand_above_both_ends(tmp_path):
    rows(tmp_path, figure3.EXPERIMENT, **{"ratio-0.1": 0.1, "ratio-0.7": 0.2, "ratio-1": 0.2})
    assert line(tmp_path, "near 0.7")[0] == "**did not hold**"
    rows(tmp_path, figure3.EXPERIMENT, **{"ratio-1": 0.1})
    assert line(tmp_path, "near 0.7")[0] == "**held**"


def test_a_speed_up_is_taken_seed_for_seed_and_names_other_data(tmp_path):
    for seed, slow in enumerate([10, 22, 36]):
        write(tmp_path, table5.EXPERIMENT, "full", 0.2, seed=seed, seconds=slow)
        write(tmp_path, table5.EXPERIMENT, "es", 0.2, seed=seed, seconds=seed + 1)
    said, where, measured, _ = line(tmp_path, "early stopping speeds")
    assert (said, measured) == ("**held**", "11.00 ± 1.00 times as fast")
    assert "not the paper's data" in where


@pytest.mark.slow
def test_the_tuned_claim_waits_for_the_tuning(tmp_path):
    budget = dataclasses.replace(budgets.SMOKE, seeds=1)
    for row in ("dot", "es"):
        write(tmp_path, table2.EXPERIMENT, row, 0.2, data="planted", budget=budget)
    assert line(tmp_path, "is tuned")[0] == "not tested"
    tuned.run(tmp_path, tmp_path / "runs", epochs=2, loss="bpr", rate=0.02, l2=0.01, progress=False)
    # Both made-up rows hold the dot product, so neither can lead.
    assert line(tmp_path, "is tuned")[0] == "**did not hold**"
    assert tuned.table(tmp_path).count("dot(u, v)") == 2
