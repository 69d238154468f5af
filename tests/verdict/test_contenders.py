import pytest

from smgjax.metrics.parsing import parse
from smgjax.training.jobs import Candidate, Outcome
from smgjax.verdict import contenders
from smgjax.verdict.finals import Entry


@pytest.mark.parametrize(("servable", "winner"), [(False, 2), (True, 1)])
def test_under_servable_a_formula_that_needs_reranking_cannot_win(servable, winner):
    trees = tuple(map(parse, ("dot(u, v)", "cos(u, v)", "-l1_distance(u, v)")))
    entries = [
        Entry(Candidate(tree, "bpr", 0.1, 0.1), [Outcome("ok", 1, {"ndcg@20": fitness}, "")])
        for tree, fitness in zip(trees, (0.1, 0.2, 0.3), strict=True)
    ]
    field = contenders.Field(trees, (), baseline=0, hand_made=(0, 1), previous=2)
    assert contenders.assign(field, entries, servable=servable).winner == winner
