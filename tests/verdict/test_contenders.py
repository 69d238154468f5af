import pytest

from smgjax.metrics.parsing import parse
from smgjax.training.jobs import Candidate, Trial
from smgjax.verdict import contenders


@pytest.mark.parametrize(("servable", "winner"), [(False, 2), (True, 1)])
def test_under_servable_a_formula_that_needs_reranking_cannot_win(servable, winner):
    trees = tuple(map(parse, ("dot(u, v)", "cos(u, v)", "-l1_distance(u, v)")))
    trials = [
        Trial(Candidate(tree, "bpr", 0.1, 0.1), "ok", fitness)
        for tree, fitness in zip(trees, (0.1, 0.2, 0.3), strict=True)
    ]
    field = contenders.Field(trees, {}, baseline=0, hand_made=(0, 1), previous=2)
    assert contenders.assign(field, trials, servable=servable).winner == winner
