"""Last trainings that have not learned their own pairs."""

import numpy as np
import pytest

import smgjax
from smgjax.verdict.collapse import has_collapsed
from tests.commands import small

STALLED = {"rate": 1e-9}


@pytest.mark.parametrize(
    ("found", "chance", "popular", "collapsed"),
    [
        (0.57, 0.05, 0.38, False),
        (0.25, 0.05, 0.38, False),
        (0.15, 0.05, 0.38, True),
        (0.30, 0.25, 0.25, False),
        (0.26, 0.25, 0.25, True),
    ],
)
def test_a_model_must_be_clear_of_chance_and_half_way_to_popularity(
    found, chance, popular, collapsed
):
    noise = np.resize([-0.1, 0.1], 100)
    assert has_collapsed(found + noise, np.full(100, chance), np.full(100, popular)) == collapsed


def test_where_every_order_is_right_nothing_has_collapsed():
    assert not has_collapsed(*np.ones((3, 5)))


def test_evaluate_reports_each_collapse_and_again_on_resuming(log, tmp_path):
    asked = small.TRAINING | {"metric": ["dot(u, v)", "0 * dot(u, v)"], "seeds": 2, "out": tmp_path}
    for result in (smgjax.evaluate(log, **asked) for _ in range(2)):
        assert [each.collapsed for each in result.results] == [0, 2]
        assert result.notices[-1].startswith("2 of the 2 last trainings of 0 * dot(u, v) collapsed")
        assert "collapsed on 2 of 2 seeds" in result.describe()


def test_a_fit_never_replaces_a_sound_model_with_a_collapsed_one(log, tmp_path):
    settings = small.TRAINING | {"out": tmp_path, "replace": True}
    for _ in range(2):
        stalled = smgjax.fit(log, **settings, **STALLED)
        assert stalled.collapsed and "Do not serve" in stalled.notices[0]
    assert "collapsed" in smgjax.recommend(tmp_path, users="u0").notices[0]
    sound = smgjax.fit(log, **settings)
    assert sound.replaced and not sound.collapsed and not sound.notices
    before = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
    with pytest.raises(smgjax.SmgjaxError, match=r"collapsed.*was left as it is"):
        smgjax.fit(log, **settings, **STALLED)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


def test_a_formula_that_validates_well_and_then_collapses_on_ml_100k(real_data):
    metrics = ["l2_norm(hadamard(hadamard(u, v), u))", "dot(u, v)"]
    settings = {"epochs": 40, "rate": 0.02, "l2": 0.03, "progress": False}
    odd, dot = smgjax.evaluate("ml-100k", metric=metrics, **settings).results
    assert odd.validation["ndcg@20"] > 0.1 and odd.test["ndcg@20"] < 0.02
    assert (odd.collapsed, dot.collapsed) == (1, 0)
