"""The surrogate. Nearly every test uses one small language, and so one compilation."""

import dataclasses
import itertools
import json

import jax
import numpy as np
import pytest
import scipy.stats

from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import WIDE
from smgjax.metrics.sampling import random_tree, random_tree_of_any_size
from smgjax.searching.surrogate import Predictor, Surrogate, cross_validate, ridge_predictions
from tests.searching.targets import (
    GATE,
    SMALL,
    Known,
    candidate,
    evolution,
    likeness,
    names,
    search,
    trials_of,
)


def load_predictor(arrays):
    params = dict(arrays)
    vocabulary = tuple(params.pop("vocabulary").tolist())
    length, mean, spread = (params.pop(name).item() for name in ("length", "mean", "spread"))
    return Predictor(vocabulary, length, params, mean, spread)


def surrogate(size, refit=0, function=likeness, seed=0, language=SMALL):
    return Surrogate(Known(function), language, size, refit, seed)


def run(fitness, count, population=12):
    return search(evolution(population, 8, fitness.language), fitness, count)


def having(status, trials):
    return [trial for trial in trials if trial.status == status]


def assessed(fitness, trees):
    return fitness.assess(fitness.init(), [candidate(tree) for tree in trees])


def some_trees(count, seed=0):
    rng = np.random.default_rng(seed)
    return [random_tree(rng, SMALL) for _ in range(count)]


def order(tree):
    """How much later `v` comes than `u`. Swapping the two negates it, and changes no count."""
    return 0.2 + 0.01 * (names(tree).index("v") - names(tree).index("u"))


def balanced_trees(count):
    """Trees with distinct tokens that read `u` and `v` once each."""
    rng, found = np.random.default_rng(0), {}
    while len(found) < count:
        tokens = names(tree := random_tree_of_any_size(rng, SMALL))
        if tokens.count("u") == tokens.count("v") == 1:
            found[tuple(tokens)] = tree
    return list(found.values())


def test_it_learns_a_function_of_token_order_that_counts_cannot_give():
    fitness, trees = surrogate(60, function=order), balanced_trees(200)
    state, scores = assessed(fitness, trees)
    predicted = np.array([score.fitness for score in scores[60:]])
    true = np.array([order(tree) for tree in trees[60:]])
    assert scipy.stats.spearmanr(predicted, true).statistic > 0.8
    assert np.mean((predicted - true) ** 2) < 0.35 * true.var()
    facts = fitness.findings(state).facts
    assert facts["labels"] == 60
    assert facts["rank_correlation"] > 0.7
    assert facts["ridge_rank_correlation"] < 0.25


def test_ridge_learns_a_function_of_counts():
    trees = balanced_trees(60)
    labels = [names(tree).count("add") - 0.3 * tree.size for tree in trees]
    assert cross_validate(SMALL, trees, labels, 0)[1] > 0.9


def test_noise_is_not_predicted_though_each_label_is_there_twice():
    noise = np.random.default_rng(0).random(60).tolist()
    assert max(cross_validate(SMALL, 2 * balanced_trees(60), 2 * noise, 0)) < 0.3


def test_ridge_agrees_with_the_normal_equations_and_leaving_each_label_out():
    rng = np.random.default_rng(0)
    features, queries = rng.poisson(1, (20, 8)), rng.poisson(1, (5, 8))
    labels = features @ rng.normal(size=8) + rng.normal(0, 2, 20)

    def solve(x, y, at, penalty):
        x, at = (np.c_[np.ones(len(each)), each] for each in (x, at))
        return at @ np.linalg.solve(x.T @ x + penalty * np.diag([0] + [1] * 8), x.T @ y)

    def error(penalty):
        guesses = [
            solve(features[~out], labels[~out], features[out], penalty)[0]
            for out in np.eye(20, dtype=bool)
        ]
        return np.sum((guesses - labels) ** 2)

    best = min(np.logspace(-2, 3, 11), key=error)
    assert 0.01 < best < 1000
    expected = solve(features, labels, queries, best)
    np.testing.assert_allclose(ridge_predictions(features, labels, queries), expected)


@pytest.mark.parametrize("size", [5, 12, 17])
def test_the_first_candidates_are_labels_and_the_rest_are_predicted(size):
    history = run(surrogate(size), 5)
    new = [trial for trial in trials_of(history) if trial.twin is None]
    assert len(new) > size
    labels = [(t.status, t.fitness, t.epochs) for t in new[:size]]
    assert labels == [("ok", likeness(t.tree), 1) for t in new[:size]]
    assert {(t.status, t.epochs) for t in new[size:]} == {("predicted", 0)}
    assert history[-1].fitness_state.truth == tuple(trial.candidate for trial in new[:size])


def unless_cosine(tree):
    return None if tree.operator in (op.COS, op.DOT) else likeness(tree)


def test_a_diverged_candidate_is_never_a_label():
    history = run(surrogate(12, function=unless_cosine), 5)
    trials, state = trials_of(history), history[-1].fitness_state
    assert having("diverged", history[0].trials)
    assert having("ok", history[1].trials)
    assert state.trees == tuple(trial.tree for trial in having("ok", trials))
    assert state.labels == tuple(map(unless_cosine, state.trees))
    assert len(state.labels) == 12
    assert having("predicted", trials)


def test_refitting_trains_each_generations_favourites_and_learns_from_them():
    history = run(surrogate(12, refit=2), 4)
    for before, generation in itertools.pairwise(history):
        old, new = before.fitness_state, generation.fitness_state
        trees = [trial.tree for trial in generation.trials if trial.twin is None]
        favourites = [trees[index] for index in np.argsort(-old.predictor(trees))[:2]]
        assert {trial.tree for trial in having("ok", generation.trials)} == set(favourites)
        assert new.labels == (*old.labels, *map(likeness, favourites))
        rest = having("predicted", generation.trials)
        scores, others = [trial.fitness for trial in rest], [trial.tree for trial in rest]
        np.testing.assert_allclose(scores, new.predictor(others), atol=1e-6)
        assert not np.allclose(scores, old.predictor(others), atol=1e-4)


def test_a_favourite_that_diverges_changes_nothing():
    state, _ = assessed(surrogate(6), some_trees(6))
    failing = surrogate(6, refit=1, function=lambda tree: None)
    after, scores = failing.assess(state, [candidate(tree) for tree in some_trees(3, seed=1)])
    assert sorted(score.status for score in scores) == ["diverged", "predicted", "predicted"]
    assert (after.labels, after.predictor) == (state.labels, state.predictor)
    assert failing.assess(state, []) == (state, [])


def test_the_seed_and_the_labels_decide_the_predictions():
    first, again, other = (
        [trial.describe() for trial in assessed(surrogate(8, seed=seed), some_trees(20))[1]]
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_scale_of_the_labels_makes_no_difference():
    large, small = (
        [score.fitness for score in assessed(surrogate(8, function=function), some_trees(20))[1]]
        for function in (likeness, lambda tree: 0.003 + likeness(tree) / 100)
    )
    np.testing.assert_allclose(100 * (np.array(small) - 0.003), large, atol=1e-3)


def test_a_new_generation_compiles_nothing(caplog):
    run(surrogate(3), 1)
    with jax.log_compiles():
        run(surrogate(31, refit=2), 3, population=70)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text


@pytest.mark.parametrize(
    ("size", "count", "function", "labels"),
    [
        (1, 3, likeness, 1),
        (50, 2, likeness, 2),
        (9, 9, lambda tree: 0.1, 9),
        (5, 5, lambda tree: None, 0),
    ],
)
def test_an_undefined_correlation_is_none(size, count, function, labels):
    fitness = surrogate(size, function=function)
    state, scores = assessed(fitness, some_trees(count))
    facts, arrays = fitness.findings(state)
    assert json.loads(json.dumps(facts, allow_nan=False)) == {
        "labels": labels,
        "rank_correlation": None,
        "ridge_rank_correlation": None,
    }
    assert all(s.fitness == state.labels[0] for s in scores if s.status == "predicted")
    assert np.isfinite(load_predictor(arrays)(some_trees(3))).all() if labels else not arrays


def test_saved_arrays_give_the_same_predictions_with_a_users_operator(tmp_path):
    fitness = surrogate(4, language=dataclasses.replace(WIDE, max_operations=4).extended([GATE]))
    rng = np.random.default_rng(0)
    trees = [random_tree_of_any_size(rng, fitness.language) for _ in range(40)]
    trees.append(op.DOT(op.U(), GATE(op.POPULARITY(), op.V())))
    state, scores = assessed(fitness, trees)
    np.savez(tmp_path / "surrogate.npz", **fitness.findings(state).arrays)
    with np.load(tmp_path / "surrogate.npz", allow_pickle=False) as saved:
        predictor = load_predictor(saved)
    assert predictor(trees[4:]).tolist() == [score.fitness for score in scores[4:]]
    assert np.ptp(predictor(trees[4:])) > 0
    assert predictor([]).shape == (0,)


def test_an_unknown_operator_is_named():
    arrays = assessed(surrogate(3), some_trees(3))[0].predictor.arrays()
    with pytest.raises(SmgjaxError, match="operator gate is not among"):
        load_predictor(arrays)([op.DOT(op.U(), GATE(op.L2_NORM(op.V()), op.V()))])
