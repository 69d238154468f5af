import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from smgjax import SmgjaxError
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import to_text
from smgjax.metrics.separation import Separation, separate
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.tracing import FormulaParams, trace
from smgjax.serving import source
from tests.metrics import oracle
from tests.serving import own

RNG = np.random.default_rng(0)
U, V = (0.5 * RNG.normal(size=(2, 24, 6))).astype(np.float32)
U[:2], V[1:3], V[3] = 0, 0, U[3]
FEATURES = RNG.random((24, 1), np.float32)
PARAMS = FormulaParams(np.zeros(50, np.float32), RNG.normal(size=6).astype(np.float32))
PLAIN = separate(parse("dot(u, v)"))


def module(path, text):
    path.write_text(text)
    return runpy.run_path(path)


def jax_scores(tree, u, params):
    return trace(tree)(jnp.asarray(u), jnp.asarray(V), params, jnp.asarray(FEATURES))


def numpy_scores(path, tree):
    found = separate(frozen(tree))
    text = source.numpy_source(tree, PARAMS.weights, found if type(found) is Separation else PLAIN)
    with np.errstate(all="ignore"):
        return module(path, text)["score"](U, V, FEATURES[:, 0])


def torch_scores(path, tree):
    """The scores, the module, and the tensor of `U`."""
    torch = pytest.importorskip("torch")
    similarity = module(path, source.torch_source(tree, PARAMS.weights))["Similarity"]()
    u = torch.tensor(U, requires_grad=True)
    return similarity(u, torch.tensor(V), torch.tensor(FEATURES[:, 0])), similarity, u


def test_jax_numpy_and_torch_agree_on_random_trees(tmp_path):
    """To 1e-5, for every pair whose exact score is not itself that sensitive to float32."""
    compared = []
    for tree in oracle.random_trees(200, seed=3):
        assert parse(to_text(tree)) == tree
        exact, tolerance = oracle.with_tolerance(tree, U, V, PARAMS, FEATURES, rounding=6e-8)
        room = 1e-5 * np.maximum(1, np.abs(exact))
        compared.append(stable := np.isfinite(exact) & (tolerance <= 5 * room))
        expected = np.asarray(jax_scores(tree, U, PARAMS))
        from_torch = torch_scores(tmp_path / "t.py", tree)[0].detach().numpy()
        for found in numpy_scores(tmp_path / "n.py", tree), from_torch:
            assert found.dtype == np.float32
            assert (np.abs(found[stable] - expected[stable]) <= room[stable]).all(), to_text(tree)
    assert np.mean(compared) > 0.95
    assert np.mean(compared, axis=0)[:4].min() > 0.9


@pytest.mark.parametrize(
    "text",
    [
        "learned(4) * cos(hadamard(weights, u), v) + l2_distance(u, v) ** learned(1.5)",
        "symlog(dot(project(u, v), ones)) - softplus(l1_distance(unit(u), v)) / popularity",
        "score(blend(u, larger(u, scale(v, -1))), 2) + l2_norm(blend(v, v))",
    ],
)
def test_the_torch_module_has_jaxs_gradients(tmp_path, text):
    tree = parse(text, [own.LARGER, own.BLEND, own.PEAK])
    total = jax.jit(jax.value_and_grad(lambda u, p: jax_scores(tree, u, p).sum(), (0, 1)))
    value, (by_u, by_params) = jax.device_get(total(U, PARAMS))
    scores, similarity, u = torch_scores(tmp_path / "t.py", tree)
    scores.sum().backward()
    assert scores.sum().item() == pytest.approx(value, rel=1e-5)
    assert numpy_scores(tmp_path / "n.py", tree).sum() == pytest.approx(value, rel=1e-5)
    assert np.isfinite(u.grad.numpy()).all()
    np.testing.assert_allclose(u.grad[4:], by_u[4:], rtol=1e-3, atol=1e-4)
    learned = dict(similarity.named_parameters())
    assert set(learned) == ({"constants", "weights"} if "learned" in text else set())
    if learned:
        np.testing.assert_allclose(learned["constants"].grad, by_params.offsets[:2], rtol=1e-3)
        np.testing.assert_allclose(learned["weights"].grad, by_params.weights, rtol=1e-3)


def test_popularity_cannot_be_forgotten(tmp_path):
    text = source.numpy_source(parse("dot(u, v) + popularity"), PARAMS.weights, PLAIN)
    with pytest.raises(TypeError, match="popularity"):
        module(tmp_path / "n.py", text)["score"](U, V)


def test_an_operator_that_cannot_be_translated_is_named():
    with pytest.raises(SmgjaxError, match=r"in_order cannot be written without JAX.*sort"):
        source.torch_source(parse("dot(u, in_order(v))", [own.SORTED]), PARAMS.weights)
