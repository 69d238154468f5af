"""The benchmark of serving scores the very lists that a verdict did."""

import pandas as pd
import pytest

import smgjax
from experiments import serving
from experiments.owning import als
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from tests.serving import timed


def test_a_search_hides_the_test_pairs_and_its_copy_gives_the_verdicts_figure(tmp_path):
    timed.write(log := tmp_path / "log.csv")
    run, settings = tmp_path / "run", {"population": 4, "generations": 1, "progress": False}
    winner = smgjax.search(log, out=run, k_core=2, signals="graph,popularity", **settings).winner
    users, items = (dataset := load(log, DataConfig(k_core=2))).test.nonzero()
    test = pd.DataFrame({"user": dataset.user_ids[users], "item": dataset.item_ids[items]})

    def figure(folder):
        found = smgjax.recommend(folder, users=test["user"].unique().tolist(), k=20)
        return als.scored({each.user: each.items for each in found.recommendations}, test)

    copy = serving.before_the_test(run, tmp_path / "copy", dataset.test)
    assert figure(run) == 0 < figure(copy) == pytest.approx(winner.test["ndcg@20"])
