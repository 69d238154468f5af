import jax
import numpy as np
import pytest

import smgjax
from smgjax import Kind, Operator, SmgjaxError
from smgjax.research import parse, random_formulas, train_population
from smgjax.runs import run
from tests.commands import small

FORMULAS = ["dot(u, v)", "cos(u, v)", "l1_distance(u, neg(v))"]
FULL = {name: value for name, value in small.TRAINING.items() if name != "epochs"}


def validation(log, formulas, **settings):
    found = smgjax.evaluate(log, metric=formulas, test=False, **settings)
    return [each.validation["ndcg@5"] for each in found.results]


def test_each_place_is_that_formula_trained_alone_with_that_seed(log):
    fitness = train_population(log, FORMULAS, seeds=[7, 2], **small.TRAINING)
    assert fitness.shape == (3, 2) and len(np.unique(fitness)) == 6
    for column, seed in enumerate([7, 2]):
        alone = validation(log, FORMULAS, seed=seed, validate_every=6, **small.TRAINING)
        assert fitness[:, column] == pytest.approx(alone)


def test_a_number_of_seeds_counts_up_from_the_seed(log):
    counted = train_population(log, FORMULAS, seeds=2, seed=4, **small.TRAINING)
    listed = train_population(log, map(parse, FORMULAS), seeds=np.arange(4, 6), **small.TRAINING)
    assert np.array_equal(counted, listed)


def test_each_key_is_a_seed_wherever_it_stands(log):
    keys = jax.random.split(jax.random.key(0))
    both, listed, last = (
        train_population(log, FORMULAS, seeds=seeds, **small.TRAINING)
        for seeds in (keys, list(keys), keys[1])
    )
    assert np.array_equal(both, listed) and len(np.unique(both)) == 6
    assert last == pytest.approx(both[:, 1:])
    with pytest.raises(SmgjaxError, match="looks like a PRNGKey"):
        train_population(log, FORMULAS, seeds=jax.random.PRNGKey(5))


@pytest.mark.parametrize("stopping", [{}, {"epochs": 40, "validate_every": 1, "patience": 3}])
def test_a_full_training_is_that_of_evaluate(log, stopping):
    fitness = train_population(log, FORMULAS, **FULL, **stopping)
    assert fitness[:, 0] == pytest.approx(validation(log, FORMULAS, **FULL, **stopping))


def test_all_jobs_go_to_one_fit(log, monkeypatch):
    calls, make_fit = [], run.make_fit

    def counting(setup, holdout, usual_jobs):
        fit = make_fit(setup, holdout, usual_jobs)
        return lambda jobs: calls.append((usual_jobs, len(jobs))) or fit(jobs)

    monkeypatch.setattr(run, "make_fit", counting)
    train_population(log, random_formulas(0, 7), seeds=3, **small.TRAINING)
    assert calls == [(21, 21)]


def test_other_formulas_compile_nothing_more(log, compilations):
    train_population(log, random_formulas(0, 12), **small.TRAINING)
    compilations.clear()
    train_population(log, random_formulas(0, 12)[::-1], seed=1, **small.TRAINING)
    assert not compilations


def test_the_test_pairs_change_nothing(log, tmp_path):
    header, *rows = log.read_text().splitlines()
    found, fingerprints = [], set()
    for first in (0, 5):
        (folder := tmp_path / str(first)).mkdir()
        train = [row for place, row in enumerate(rows) if place % 5]
        (folder / "train.csv").write_text("\n".join([header, *train]))
        (folder / "test.csv").write_text("\n".join([header, *rows[first::10]]))
        found.append(train_population(folder, FORMULAS, **small.TRAINING))
        fingerprints.add(smgjax.data(folder).fingerprint)
    assert len(fingerprints) == 2 and np.array_equal(*found)


def test_a_formula_that_diverges_is_nan_and_holds_up_no_other(log):
    formulas = ["dot(u, v)", "dot(scale(scale(u, 1e30), 1e30), v)"]
    fitness = train_population(log, formulas, **small.TRAINING)
    assert np.isnan(fitness).tolist() == [[False], [True]]


def test_a_tree_brings_its_own_operators(log):
    same = Operator("same", (Kind.VECTOR,), Kind.VECTOR, lambda a: a, expand=lambda gate, a: a)
    tree = parse("dot(same(u), v)", operators=[same])
    own, dot = train_population(log, [tree, "dot(u, v)"], **small.TRAINING)
    assert own == pytest.approx(dot)


def test_no_formulas_give_an_empty_array(log):
    assert train_population(log, [], seeds=2, **small.TRAINING).shape == (0, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": 0}, "seeds must be from 1"),
        ({"seeds": []}, "a list of 1 to"),
        ({"seeds": {1, 2}}, "a list of 1 to"),
        ({"seeds": [0.5]}, "A seed must be a whole number"),
        ({"seeds": [1], "seed": 2}, "leave out seed"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"encodre": "mf"}, "Did you mean encoder"),
        ({"formulas": ["dot(u, v) + lexical"]}, "this data has no text"),
    ],
)
def test_mistakes_get_a_message(log, settings, message):
    with pytest.raises(SmgjaxError, match=message):
        train_population(log, **{"formulas": FORMULAS} | small.TRAINING | settings)
