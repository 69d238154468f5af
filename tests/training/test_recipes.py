"""The fast recipe follows the data, as docs/search.md has it."""

import pytest

from smgjax.training.recipes import fast


@pytest.mark.parametrize(
    ("pairs", "items", "graph", "rate", "l2"),
    [
        (100_000, 1000, False, 0.01, 0.03),
        (100_001, 1001, False, 0.005, 0.01),
        (800_000, 20_000, False, 0.005, 0.01),
        (800_000, 20_001, False, 0.005, 0.003),
        (8 * 8192, 5000, True, 0.05, 1e-3),
        (8 * 8192 + 1, 5000, True, 0.02, 1e-3),
        (800_000, 20_001, True, 0.02, 3e-4),
    ],
)
def test_the_rate_follows_the_pairs_and_the_l2_strength_the_items(pairs, items, graph, rate, l2):
    recipe = fast(pairs, items, graph)
    assert (recipe.rate, recipe.l2) == (rate, l2)


@pytest.mark.parametrize(("graph", "l2"), [(False, 0.03), (True, 1e-3)])
def test_the_first_revision_stays_for_the_searches_that_began_with_it(graph, l2):
    recipe = fast(800_000, 40_000, graph, revision=1)
    assert (recipe.rate, recipe.l2) == (0.02, l2)
