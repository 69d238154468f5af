"""The controller's formulas, rewards and updates. `test_known_target` shows that it learns."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
import scipy.special

from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import signature
from smgjax.metrics.language import PAPER, WIDE
from smgjax.searching import lstm
from smgjax.searching.contracts import Equivalence
from smgjax.searching.evolution import DRAWS_PER_PLACE
from smgjax.searching.reinforce import Reinforce, objective, rewards
from smgjax.searching.tokens import Grammar, encode, vocabulary
from smgjax.training.jobs import Trial
from tests.searching.targets import GATE, TARGET, Known, candidate, likeness, search, trials_of

DOT, COS, L1, L2 = (
    candidate(operator(op.U(), op.V()))
    for operator in (op.DOT, op.COS, op.L1_DISTANCE, op.L2_DISTANCE)
)


def controller(language=PAPER, seed=0):
    return Reinforce(language, candidate, 12, 8, seed)


def trained(history):
    return [sum(trial.trained for trial in generation.trials) for generation in history]


def formulas(history):
    return [trial.candidate for trial in trials_of(history)]


@pytest.mark.parametrize("language", [PAPER, WIDE.extended([GATE])])
def test_every_formula_is_admitted_and_every_operator_is_used(language):
    proposer = controller(language)
    trees = list(itertools.islice(proposer.sample(proposer.init(), np.random.default_rng(0)), 200))
    nodes = [node for tree in trees for _, node in tree.walk()]
    assert all(language.admits(tree) for tree in trees)
    assert {node.operator for node in nodes} == set(language.operators)
    assert len({node.constant for node in nodes}) > 10


def test_generations_are_as_large_as_evolutions():
    def admit(candidate):
        return "no" if candidate.metric.operator is op.DOT else candidate

    history = search(controller(), Known(likeness), 4, rule=Equivalence(admit))
    assert any(trial.status == "rejected" for trial in trials_of(history))
    assert trained(history) == [12, 8, 8, 8]
    assert trained(search(controller(), Known(likeness), 9, trainings=23)) == [12, 8, 3]


def test_redraws_are_bounded_when_nothing_is_new():
    all_alike = Equivalence(signature=lambda candidate: signature(np.ones(2)))
    history = search(controller(), Known(likeness), 3, rule=all_alike)
    assert trained(history) == [1, 0, 0]
    assert [len(each.trials) / DRAWS_PER_PLACE for each in history] == [12, 8, 8]


def test_twins_share_a_reward_and_failures_get_the_lowest():
    proposer = controller()
    state = proposer.tell(proposer.init(), [Trial(DOT, "ok", 0.1, 1)])
    other = candidate(TARGET)
    trials = [
        Trial(COS, "ok", 0.3, 1),
        Trial(L1, "diverged", None, 1),
        Trial(L2, "rejected", note="no"),
        *(Trial(other, "equivalent", twin=twin) for twin in (COS, L1)),
    ]
    state = proposer.tell(state, trials)
    assert rewards(state.fitness, trials).tolist() == [0.3, 0.1, 0.1, 0.3, 0.1]
    later = [Trial(other, "equivalent", twin=COS)]
    assert rewards(proposer.tell(state, later).fitness, later).tolist() == [0.3]


@pytest.mark.parametrize("value", [None, 0.0, 0.1])
def test_rewards_that_are_all_alike_teach_nothing(value):
    history = search(controller(), Known(lambda tree: value), 3)
    assert trained(history) == ([12, 12, 12] if value is None else [12, 8, 8])
    state = controller().tell(controller().init(), history[0].trials)
    assert all(np.isfinite(each).all() for each in state.params.values())
    if value:
        at_zero = [dataclasses.replace(t, fitness=0.0) for t in history[0].trials]
        np.testing.assert_equal(
            state.params, controller().tell(controller().init(), at_zero).params
        )


def test_the_scale_of_the_rewards_makes_no_difference():
    large, small, opposite = (
        formulas(search(controller(), Known(function), 8))
        for function in (likeness, lambda t: 0.003 + likeness(t) / 100, lambda t: -likeness(t))
    )
    assert large == small != opposite


def test_a_formula_repaired_out_of_the_language_is_passed_over():
    proposer, trials = controller(), [Trial(DOT, "ok", 0.1, 1)]
    results = [
        proposer.tell(proposer.init(), [*trials, Trial(candidate(tree), "ok", 0.2, 1)])
        for tree in (op.NEGATE(L2.metric), op.TANH(COS.metric))
    ]
    np.testing.assert_equal(results[0].params, results[1].params)
    assert results[0].params["head.bias"][PAPER.operators.index(op.DOT) + 1] < 0


def test_the_objective_agrees_with_an_lstm_in_numpy():
    rng, widths, grammar = np.random.default_rng(0), lstm.Widths(17, 3, 4, 17), Grammar(PAPER)
    params = {k: rng.normal(size=v).astype(np.float32) for k, v in lstm.shapes(widths).items()}
    rows = encode(vocabulary(PAPER), [TARGET, DOT.metric], 10)
    masks, advantages = np.array([grammar.masks(row) for row in rows]), np.float32([0.7, -2])
    expected, sigmoid = 0.0, scipy.special.expit
    for row, allowed, advantage in zip(rows, masks, advantages, strict=True):
        cell = hidden = np.zeros(4)
        for previous, token, mask in zip([0, *row], row, allowed, strict=False):
            gates = params["embed.embedding"][previous] @ params["cell.dense_i.kernel"]
            gates = gates + hidden @ params["cell.dense_h.kernel"] + params["cell.dense_h.bias"]
            enter, forget, new, leave = np.split(gates, 4)
            cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(new)
            hidden = sigmoid(leave) * np.tanh(cell)
            odds = mask * np.exp(hidden @ params["head.kernel"] + params["head.bias"])
            chances = odds / odds.sum()
            expected += advantage * np.log(chances[token]) + 0.3 * scipy.special.entr(chances).sum()
    found = jax.jit(objective, static_argnums=0)(widths, params, rows, masks, advantages, 0.3)
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_seed_decides_the_history():
    first, again, other = (
        formulas(search(controller(seed=seed), Known(likeness), 8)) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_asking_and_telling_leave_the_state_alone():
    proposer = controller()
    state = proposer.init()
    proposer.tell(state, search(proposer, Known(likeness), 1)[0].trials)
    np.testing.assert_equal(jax.tree.leaves(state), jax.tree.leaves(proposer.init()))
    assert proposer.tell(state, []) is state


def test_a_new_generation_compiles_nothing(caplog):
    search(controller(), Known(likeness), 1)
    with jax.log_compiles():
        search(Reinforce(PAPER, candidate, 70, 35, seed=1), Known(likeness), 3)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text
