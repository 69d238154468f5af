"""The experiments on the recipe and on time budgets, for real, on the demo."""

import json

import pytest

import smgjax
from experiments import deadlines, recipe
from experiments.core.cells import kept

pytestmark = pytest.mark.slow


def test_a_point_of_the_recipe_is_what_evaluate_validates(tmp_path):
    recipe.run(tmp_path, "demo/mf")
    recipe.run(tmp_path, "demo/mf", l2s=[0.03, 30.0])
    own, crushed = json.loads((tmp_path / "recipe" / "demo-mf.json").read_text())["points"]
    (direct,) = smgjax.evaluate("demo", encoder="mf", dimensions=64, test=False).results
    assert own["ndcg"] == pytest.approx(direct.validation["ndcg@20"], abs=1e-5)
    assert crushed["ndcg"] < own["ndcg"]
    assert recipe.table(tmp_path).count(f"{own['ndcg']:.4f} (rate 0.01, L2 0.03)") == 2


def test_a_timed_search_is_a_row_of_the_table(tmp_path):
    cell = kept(tmp_path / "deadlines" / "a.json", lambda: deadlines.timed("demo/mf", 30))
    assert cell["needed"] or cell["trainings"]["baseline"] >= 1
    assert f"| {cell['seconds'] / 30:.0%} " in deadlines.table(tmp_path)
