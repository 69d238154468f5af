"""One whole step against NumPy: the objective by finite differences, and Adam written out."""

import jax
import numpy as np
import pytest

from smgjax.kernels import build
from smgjax.models.adam import Learning
from smgjax.models.interactions import Batch, item_features, to_interactions
from smgjax.models.losses import LOSSES
from smgjax.models.registry import BASELINES, ENCODERS
from smgjax.models.sampler import Sampler
from smgjax.models.scorer import FormulaScorer
from smgjax.training.trainer import Data, Spec, State, Trainer
from tests.metrics.oracle import evaluate
from tests.models import oracle
from tests.training.world import FORMULAS, LANGUAGE

pytestmark = pytest.mark.usefixtures("unoptimised")

MATRIX = oracle.small_matrix()
LAYERS, SIZE, RATE, L2, STEP = 2, 8, 0.01, 0.3, 1
"""A batch has fewer rows than the table, except under the softmax."""


def objective(params, encoder, metric, loss, data, batch):
    (table, head), scorer = params
    rows = table[np.asarray(data.user_rows)], table[np.asarray(data.item_rows)]
    total = L2 * (np.sum(rows[0][batch.users] ** 2) + np.sum(rows[1][batch.items] ** 2)) / 2 / SIZE
    users, items = oracle.lightgcn(MATRIX, *rows, LAYERS) if encoder == "lightgcn" else rows
    if encoder == "ncf":
        users, items = oracle.tower(head["user"], users), oracle.tower(head["item"], items)
    u, v = users[batch.users], items[batch.items]
    if metric == "mlp":
        scores = oracle.perceptron(scorer, u, v)
    elif metric == "transcf":
        n, m = oracle.neighbour_means(MATRIX, users, items)
        n, m = n[batch.users], m[batch.items]
        scores = -np.sum((u + n * m - v) ** 2, axis=-1)
        total += 0.01 * (np.sum((u - n) ** 2) + np.sum((v - m)[0] ** 2) - scores[0].sum()) / SIZE
    else:
        features = item_features(oracle.sparse(MATRIX))[batch.items]
        scores = evaluate(metric, u, v, scorer, features, extra={"cube": lambda a: a**3})
    return total + oracle.LOSSES[loss](scores).mean()


@pytest.mark.parametrize(
    ("encoder", "metric", "loss", "products"),
    [
        ("mf", FORMULAS[2], "hinge", "native"),
        ("lightgcn", FORMULAS[1], "softmax", "native"),
        ("ncf", FORMULAS[3], "bpr", "native"),
        ("ncf", FORMULAS[2], "softmax", "native"),
        ("lightgcn", FORMULAS[1], "bpr", "csr"),
        ("mf", "mlp", "bpr", "csr"),
        ("lightgcn", "mlp", "hinge", "native"),
        ("ncf", "mlp", "softmax", "dense"),
        ("mf", "transcf", "hinge", "edges"),
        ("lightgcn", "transcf", "bpr", "native"),
        ("ncf", "transcf", "softmax", "csr"),
    ],
)
def test_a_step_is_adam_on_the_objective(encoder, metric, loss, products):
    if products == "native" and (reason := build.unavailable()):
        pytest.skip(reason)
    base, train, rng = ENCODERS[encoder](LAYERS), oracle.sparse(MATRIX), np.random.default_rng(0)
    formula = base, FormulaScorer(LANGUAGE, native=products == "native")
    model = BASELINES[metric](base) if isinstance(metric, str) else formula
    trainer = Trainer(*model, LOSSES[loss], Sampler(), oracle.DIMENSIONS, SIZE)
    data = Data(to_interactions(train, products), Sampler().urn(train))
    assert (STEP + 1) % trainer.epoch_steps(data), "TransCF would clip its rows."
    spec = Spec(trainer.scorer.encode(metric), np.float32(RATE), np.float32(L2), np.uint32(0))
    choices = 1 + trainer.loss.negatives, SIZE
    batch = Batch(rng.integers(oracle.USERS, size=SIZE), rng.integers(oracle.ITEMS, size=choices))

    def filled(tree, low, high):
        return jax.tree.map(lambda x: rng.uniform(low, high, x.shape).astype(np.float32), tree)

    _, *shapes = jax.eval_shape(trainer.init, data, spec)
    before = [
        Learning(filled(part, -0.5, 0.5), filled(part, -1e-4, 1e-4), filled(part, 1e-5, 1e-4))
        for part, _, _ in shapes
    ]
    step, *after = jax.jit(trainer.step)(data, spec, State(np.int32(STEP), *before), batch)
    assert step == STEP + 1

    point, layout = jax.tree.flatten(oracle.doubles([each.params for each in before]))
    old, new = (
        zip(*map(jax.tree.leaves, zip(*oracle.doubles(state), strict=True)), strict=True)
        for state in (before, after)
    )
    for index, ((params, mean, square), found) in enumerate(zip(old, new, strict=True)):

        def of_this_array(array, index=index):
            tree = layout.unflatten([*point[:index], array, *point[index + 1 :]])
            return objective(tree, encoder, metric, loss, data.interactions, batch)

        gradient, direction = (found[1] - 0.9 * mean) / 0.1, rng.standard_normal(params.shape)
        slope = oracle.slope_along(of_this_array, params, direction)
        assert np.sum(gradient * direction) == pytest.approx(slope, rel=1e-3, abs=1e-6)
        square = 0.999 * square + 0.001 * gradient**2
        spread = np.sqrt(square / (1 - 0.999 ** (STEP + 1))) + 1e-8
        moved = params - RATE * found[1] / (1 - 0.9 ** (STEP + 1)) / spread
        np.testing.assert_allclose(found[2], square, rtol=1e-4)
        np.testing.assert_allclose(found[0], moved, atol=1e-6)
