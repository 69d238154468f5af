"""The accelerator's program, checked without an accelerator."""

import re

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

from smgjax.metrics.tree import Tree
from smgjax.models.interactions import to_interactions
from smgjax.training.fitting import to_spec
from smgjax.training.population import to_data
from smgjax.training.schedules import Devices, mapped_epoch, mapped_init
from tests.training import world


def primitives(jaxpr):
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in jaxprs_in_params(equation.params):
            yield from primitives(inner)


@pytest.mark.parametrize(
    ("encoder", "metric", "products"),
    [
        ("lightgcn", world.FORMULAS[1], "dense"),
        ("lightgcn", "transcf", "edges"),
        ("ncf", "mlp", "dense"),
    ],
)
def test_an_epoch_lowers_for_cuda_and_tpu_with_no_branch_or_callback(encoder, metric, products):
    setup, job = world.setup_for(world.ROUTES["vmap"], encoder=encoder), world.job(metric)
    trainer, mesh = setup.trainer(job.candidate), Devices(tuple(jax.devices()[:1]), (3,)).mesh
    train = world.HOLDOUT.train
    data = to_data(setup, world.HOLDOUT)._replace(interactions=to_interactions(train, products))
    spec = jax.tree.map(lambda leaf: np.stack([leaf] * 3), to_spec(trainer, job))
    state = jax.eval_shape(mapped_init(trainer, mesh), data, spec)
    layout = jax.tree.structure((data, spec, state))

    @jax.jit
    def epoch(*leaves):
        return jax.tree.leaves(mapped_epoch(trainer, mesh)(*layout.unflatten(leaves)))

    leaves = jax.tree.leaves((data, spec, state))
    used = set(primitives(epoch.trace(*leaves).jaxpr.jaxpr))
    assert {"shard_map", "scan", "random_bits"} <= used
    assert not {each for each in used if re.search("^(cond|psum|all_)|callback|ffi", each)}
    assert ("while" in used) == isinstance(metric, Tree), "Only a tape has a loop."
    for platform in ("cuda", "tpu"):
        exported = jax.export.export(epoch, platforms=[platform])(*leaves)
        assert exported.platforms == (platform,)
        assert not re.search(
            r"stablehlo\.(case|if)\b|custom_call @\S*callback", exported.mlir_module()
        )
