"""What a compiled training step takes under `vmap`, against that of the traced dot product.

The pairs are in one block, as on an accelerator. XLA counts a loop's body once, so a tape's bytes
are bounded for one instruction of each stage, and the passes of its loops are counted apart.
"""

import functools
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from smgjax.metrics import interpreter
from smgjax.metrics.language import PAPER, WIDE
from smgjax.metrics.parsing import parse
from smgjax.metrics.tracing import initial_params
from smgjax.models.scorer import FormulaScorer
from smgjax.training.fitting import to_spec
from smgjax.training.population import to_data
from tests.training import world

pytestmark = pytest.mark.slow
GROUP, BATCH, DIMENSIONS = 4, 512, 64
SIX = "l1_norm(add(hadamard(unit(u), v), project(u, scale(v, 2))))"


class Cost(NamedTuple):
    """In copies of the group's scored vectors."""

    temporary: float
    moved: float


@functools.cache
def cost(text, language=PAPER, traced=False):
    sizes = {"dimensions": DIMENSIONS, "batch_size": BATCH}
    setup = world.setup_for(world.ROUTES["vmap"], language, encoder="mf", loss="bpr", **sizes)
    job, data = world.job(parse(text)), to_data(setup, world.HOLDOUT)
    trainer = setup.trainer(job.candidate, traced=traced)
    specs = jax.tree.map(lambda leaf: np.stack([leaf] * GROUP), to_spec(trainer, job))

    def step(spec, state):
        return trainer.step(data, spec, state, trainer.draw(data, spec, state, jax.random.key(0)))

    states = jax.eval_shape(jax.vmap(functools.partial(trainer.init, data)), specs)
    with mock.patch.object(interpreter, "_CACHED_FLOATS", 2**30):
        compiled = jax.jit(jax.vmap(step)).lower(specs, states).compile()
    copy = 4 * GROUP * 2 * BATCH * DIMENSIONS
    temporary = compiled.memory_analysis().temp_size_in_bytes
    return Cost(temporary / copy, compiled.cost_analysis()["bytes accessed"] / copy)


def test_a_traced_formula_costs_little_more_than_the_dot_product():
    dot, six = cost("dot(u, v)", traced=True), cost(SIX, traced=True)
    assert dot.temporary < 5 and dot.moved < 20
    assert six.temporary < 2.2 * dot.temporary and six.moved < 3 * dot.moved


def test_a_tape_takes_two_register_files_and_a_bounded_pass_for_each_instruction():
    """XLA charges a write to one register as a pass over the file, so `moved` is an upper bound."""
    dot, tape = cost("dot(u, v)", traced=True), cost(SIX)
    assert tape.temporary < 2 * (PAPER.max_operations + 4) + 2.5 * dot.temporary
    assert tape.moved < 36 * dot.moved


def test_more_operators_in_the_table_cost_no_more():
    paper, wide = cost(SIX), cost(SIX, WIDE)
    assert wide.temporary < 1.1 * paper.temporary and wide.moved < 1.1 * paper.moved


@pytest.mark.parametrize(
    ("group", "passes"), [(["dot(u, v)", "cos(neg(u), scale(v, 2))"], 1), (["dot(u, v)", SIX], 5)]
)
def test_the_loops_run_once_for_each_instruction_of_the_longest_tape(group, passes, monkeypatch):
    counted, scorer = [], FormulaScorer(PAPER)

    def counting(function):
        def step(*arguments):
            jax.debug.callback(lambda: counted.append(function))
            return function(*arguments)

        return step

    steps = interpreter._step, interpreter._step_back
    for step in steps:
        monkeypatch.setattr(interpreter, step.__name__, counting(step))

    def total(u, tape):
        return scorer.score(tape, initial_params(3), u, u[None], u[None, :, :1]).sum()

    tapes = jax.tree.map(lambda *xs: np.stack(xs), *(scorer.encode(parse(x)) for x in group))
    jax.block_until_ready(jax.jit(jax.vmap(jax.grad(total), (None, 0)))(jnp.ones((2, 3)), tapes))
    jax.effects_barrier()
    assert [counted.count(step) for step in steps] == [passes, passes]
