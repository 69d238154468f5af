"""A faulty component is refused by name, before any data is read or any file is written."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import csr_array

import smgjax
from smgjax import Kind, Loss, Operator
from smgjax.metrics import operators as op
from smgjax.models.ncf import Ncf
from smgjax.models.tables import Tables
from smgjax.training import recipes
from smgjax.training.components import with_components
from smgjax.training.config import TrainingConfig

VECTOR, SCALAR = Kind.VECTOR, Kind.SCALAR


def operator(apply=op.DOT.apply, inputs=(VECTOR, VECTOR), output=SCALAR, **more):
    return {"operators": [Operator("mine", inputs, output, apply, **more)]}


@dataclasses.dataclass(frozen=True)
class Mine(smgjax.Encoder):
    finish: object = lambda users, items: (users, items)

    def init(self, key, data, dimensions):
        return jnp.ones((data.users, dimensions)), jnp.ones((data.items, dimensions))

    def apply(self, params, data):
        return self.finish(*params)


class OneItemEach(Mine):
    def lookup(self, params, data, batch):
        whole = super().lookup(params, data, batch)
        return whole._replace(v=whole.v[0])


class PenaltyForEachUser(Mine):
    def lookup(self, params, data, batch):
        whole = super().lookup(params, data, batch)
        return whole._replace(penalty=whole.u.sum(axis=-1))


class Unfinished(smgjax.Encoder):
    def init(self, key, data, dimensions):
        return None


def halving(a):
    return jax.lax.while_loop(lambda x: x.max() > 1, lambda x: x / 2, a)


MISTAKES = [
    (operator(lambda a, b: jnp.sum(a * b)), r"mine.* must give float32\[2, 3\], not float32\[\]"),
    (operator(lambda a, b: jnp.sum(a * b, axis=1)), r"not float32\[2, 8\].*axis=-1"),
    (operator(output=VECTOR), r"must give float32\[2, 3, 8\]"),
    (operator(lambda a, b: (a > b).any(axis=-1)), r"not bool\[2, 3\]"),
    (operator(lambda a, b: None), "not None"),
    (operator(lambda a, b: a @ b), "mine.*failed: TypeError"),
    (operator(lambda a, b: np.asarray(a)), "TracerArrayConversionError"),
    (operator(halving, (VECTOR,), VECTOR), "has no gradient"),
    (operator(expand=lambda gate, a, b: gate("inner", a, b)), "Unknown operator 'inner'"),
    (operator(latex=r"\mathrm{mine}({}, {})"), "`latex`"),
    (operator(expand=lambda gate, a, b: gate("cos", a, b)), "other values than its `apply`"),
    (
        {"loss": Loss("gap", lambda a, b: b - a, 4)},
        r"gap.* must give float32\[\], not float32\[4\]",
    ),
    ({"loss": Loss("gap", lambda a, b: b.sum() - a, -1)}, "whole number of negatives"),
    ({"loss": Loss("", lambda a, b: a)}, "name must be a word"),
    ({"loss": lambda a, b: a}, "Expected a smgjax.Loss"),
    (
        {"encoder": Mine(lambda u, v: (v, u))},
        r"Mine.apply, for 5 users and 7 items, must give \(float32\[5, 8\], float32\[7, 8\]\)",
    ),
    ({"encoder": Mine(lambda u, v: (u[1:], v))}, r"not \(float32\[4, 8\]"),
    ({"encoder": Mine(lambda u, v: (u, v[:, :4]))}, r"float32\[7, 4\]\)"),
    ({"encoder": Mine(lambda u, v: jnp.concatenate([u, v]))}, r"not float32\[12, 8\]"),
    ({"encoder": Mine(lambda u, v: (u.nothing, v))}, "Mine failed: AttributeError"),
    ({"encoder": OneItemEach()}, r"OneItemEach.lookup.*float32\[2, 3, 8\]"),
    ({"encoder": PenaltyForEachUser()}, r"PenaltyForEachUser.lookup.*float32\[3\]\)"),
    ({"encoder": Mine([])}, "frozen=True, and eq=False"),
    ({"encoder": Unfinished}, "abstract.*apply"),
    ({"encoder": "mine.py"}, "Expected FILE.py:NAME"),
]


@pytest.mark.parametrize(("settings", "message"), MISTAKES)
def test_a_mistake_is_named(settings, message, tmp_path):
    with pytest.raises(smgjax.SmgjaxError, match=message) as caught:
        smgjax.search("missing.csv", out=tmp_path / "run", dimensions=8, **settings)
    assert len(str(caught.value)) < 500
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("inputs", [VECTOR, ("vector", "vector"), [VECTOR]])
def test_inputs_are_a_tuple_of_kinds(inputs):
    with pytest.raises(smgjax.SmgjaxError, match=r"tuple of smgjax\.Kind"):
        operator(inputs=inputs)


def test_a_field_named_layers_does_not_make_a_graph():
    deep = dataclasses.make_dataclass("Deep", [("layers", int, 2)], bases=(Mine,), frozen=True)
    train = csr_array(np.ones((100, 100)))
    assert recipes.resolve(TrainingConfig(), train, deep()) == recipes.fast(10**4, 100, False)


def test_sound_components_pass():
    side = np.ones((40, 8), np.float32)
    bound_to_their_data = Mine(lambda u, v: (u, side)), Mine(lambda u, v: (u, v + side))
    renamed = [
        dataclasses.replace(each, name=f"own_{each.name}") for each in (op.SCALE, op.PROJECT)
    ]
    for encoder in (Tables(2), Ncf(), *bound_to_their_data):
        config = TrainingConfig(encoder=encoder, operators=renamed, dimensions=8)
        assert with_components(config) == config


def test_a_file_is_run_once_for_each_content(tmp_path):
    path = tmp_path / "mine.py"

    def load(text):
        path.write_text(f"import smgjax\n{text}\n")
        return with_components(TrainingConfig(loss=f"{path}:LOSS")).loss

    text = "LOSS = smgjax.Loss('gap', lambda a, b: b.sum() - a, 2)"
    assert load(text) is load(text)
    assert load(text.replace("2", "3")).negatives == 3
    with pytest.raises(smgjax.SmgjaxError, match=r"mine.py failed: SyntaxError"):
        load("LOSS = (")
    with pytest.raises(smgjax.SmgjaxError, match="does not define 'LOSS'"):
        load("")
