import dataclasses
import gc
import itertools
import os
import subprocess
import sys
import types

import jax
import numpy as np
import psutil
import pytest

from smgjax.metrics.language import covering
from smgjax.metrics.parsing import parse
from smgjax.metrics.sampling import random_tree_of_any_size
from smgjax.models.scorer import FormulaScorer, TracedScorer
from smgjax.training import population as training
from smgjax.training.fitting import to_spec
from smgjax.training.jobs import Stopping, fit_all
from smgjax.training.population import choose_trainers, make_fit, to_data
from smgjax.training.schedules import Devices
from smgjax.training.serializing import from_bytes
from tests.training import world
from tests.training.world import FORMULAS, HOLDOUT, ROUTES, assert_agree, fit_for, job, population

every_route = pytest.mark.parametrize("route", ROUTES)
DOT = FORMULAS[0]


def distinct_formulas(count):
    rng, trees = np.random.default_rng(0), {}
    while len(trees) < count:
        trees[random_tree_of_any_size(rng, world.LANGUAGE)] = None
    return list(trees)


@pytest.mark.parametrize("route", ["native", "vmap"])
def test_each_route_agrees_with_pure_jax_on_one_candidate_at_a_time(route):
    assert_agree(fit_all(fit_for(route), population()), fit_all(fit_for("jax"), population()))


@pytest.mark.slow
def test_an_operator_with_no_kernel_runs_in_jax_beside_the_native_tables():
    plain = dataclasses.replace(world.CUBE, expand=None)
    formula = parse(job(FORMULAS[3]).candidate.name, [plain])
    setup = world.setup_for(ROUTES["native"], covering([formula]))
    assert (setup.route.kernels, setup.route.reason) == ("mixed", "cube has no kernel")
    found = fit_all(make_fit(setup, HOLDOUT, 1), [job(formula)])
    assert_agree(found, fit_all(fit_for("native"), [job(FORMULAS[3])]))


@pytest.fixture
def always_traced(monkeypatch):
    monkeypatch.setitem(training.WORTH_TRACING, "cpu", 0)


@pytest.mark.parametrize("route", ["jax", "vmap"])
def test_a_traced_formula_trains_as_its_tape_does_and_its_numbers_are_data(
    route, request, compilations
):
    def jobs(scale):
        text = f"learned(3) * cos(u, hadamard(weights, v)) - l1_distance(u, scale(v, {scale}))"
        return [job(parse(text), seed) for seed in range(2)]

    taped = [fit_all(fit_for(route), jobs(scale)) for scale in (0.5, 2)]
    request.getfixturevalue("always_traced")
    compilations.clear()
    assert_agree(fit_all(fit_for(route), jobs(0.5)), taped[0])
    assert compilations
    compilations.clear()
    assert_agree(fit_all(fit_for(route), jobs(2)), taped[1])
    assert not compilations


@every_route
def test_only_what_is_trained_for_long_is_traced_and_never_beside_the_kernels(route):
    setup = world.setup_for(ROUTES[route])
    long = [job(parse(f"dot(u, scale(v, {n + 2}))"), n, epochs=4000) for n in range(50)]
    stops = job(FORMULAS[2], epochs=10**6, stopping=Stopping(2, 6))
    trainers = choose_trainers(setup, to_data(setup, HOLDOUT), [job(DOT), stops, *long])
    kinds = [type(trainer.scorer) for trainer in trainers]
    assert (
        kinds == [FormulaScorer] * 2 + [FormulaScorer if route == "native" else TracedScorer] * 50
    )
    assert len(set(trainers[2:])) == 1


@pytest.mark.parametrize(("jobs", "padded"), [(1, 2), (3, 4), (4, 4), (5, 8)])
def test_a_group_is_padded_to_the_next_bucket(jobs, padded):
    setup, schedule = world.setup_for(ROUTES["vmap"]), Devices(tuple(jax.devices()[:1]), (2, 4, 8))
    data = to_data(setup, HOLDOUT)
    for traced, size in (False, padded), (True, jobs):
        trainer = setup.trainer(job(DOT).candidate, traced=traced)
        state = jax.eval_shape(trainer.init, data, spec := to_spec(trainer, job(DOT)))
        states = [jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state)] * jobs
        assert schedule.start(trainer, data, [spec] * jobs, states).state.step.shape == (size,)


def test_under_vmap_a_state_stays_on_the_device_and_the_device_measures_as_the_host_does():
    lean = [dataclasses.replace(each, keep=frozenset({"state"})) for each in population()]
    on_device, on_host = (fit_all(fit_for("vmap"), jobs) for jobs in (lean, population()))
    for found, expected in zip(on_device, on_host, strict=True):
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(found.state.state))
        assert found.measures == pytest.approx(expected.measures, abs=1e-6)


FOUR_DEVICES = """
import pathlib, sys, jax
from smgjax.training.config import ComputeConfig
from smgjax.training.jobs import fit_all
from smgjax.training.serializing import to_bytes
from smgjax.training.population import make_fit
from tests.training import world

setup = world.setup_for(ComputeConfig())
assert (setup.route.schedule, setup.route.devices) == ("vmap", 4)
for index, outcome in enumerate(fit_all(make_fit(setup, world.HOLDOUT, 5), world.population())):
    pathlib.Path(sys.argv[1], str(index)).write_bytes(to_bytes(outcome))
"""


@pytest.mark.slow
def test_four_devices_agree_with_one(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FOUR_DEVICES, tmp_path],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"},
        cwd=world.ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    paths = zip(population(), sorted(tmp_path.iterdir()), strict=True)
    found = [from_bytes(job.candidate, path.read_bytes()) for job, path in paths]
    assert_agree(found, fit_all(fit_for("vmap"), population()))


@every_route
def test_a_result_depends_on_the_seed_and_not_on_the_place_in_the_population(route):
    fit = fit_for(route)
    assert_agree(fit_all(fit, population()[::-1])[::-1], fit_all(fit, population()), 1e-6)
    first, second = fit_all(fit, [job(DOT, seed=0), job(DOT, seed=1)])
    assert np.abs(first.model.users - second.model.users).max() > 0.01


@every_route
def test_a_candidate_that_becomes_nan_is_marked_and_leaves_its_neighbours_unchanged(route):
    jobs = population()
    healthy = fit_all(fit_for(route), jobs)
    wild = dataclasses.replace(job(DOT).candidate, rate=1e30)
    jobs[1] = dataclasses.replace(jobs[1], candidate=wild)
    outcomes = fit_all(fit_for(route), jobs)
    failed, _ = outcomes.pop(1), healthy.pop(1)
    assert (failed.status, failed.fitness, failed.model) == ("diverged", None, None)
    assert_agree(outcomes, healthy, tolerance=0)


@every_route
def test_new_formulas_and_settings_compile_nothing(route, compilations):
    fit, drawn = fit_for(route), distinct_formulas(40)
    earlier, formulas = drawn[:20], drawn[20:]
    assert any(node.operator is world.CUBE for tree in formulas for _, node in tree.walk())
    fit_all(fit, [job(tree, epochs=1) for tree in earlier])  # The ranker compiles what it needs.
    jobs = [job(tree, seed, epochs=seed % 3) for seed, tree in enumerate(formulas)]
    jobs.append(
        dataclasses.replace(jobs[1], candidate=dataclasses.replace(jobs[1].candidate, l2=0))
    )
    compilations.clear()
    fit_all(fit, jobs)
    assert compilations == []
    jax.jit(lambda x: x + 1)(1)
    assert len(compilations) == 1


@pytest.mark.slow
def test_memory_levels_off_over_a_thousand_formulas():
    fit, formulas, sizes = fit_for("native"), distinct_formulas(1000), []
    for part in (formulas[:300], formulas[300:]):
        fit_all(fit, [job(tree, epochs=1, keep=frozenset()) for tree in part])
        gc.collect()
        sizes.append((psutil.Process().memory_info().rss, len(jax.live_arrays())))
    assert sizes[1][0] - sizes[0][0] < 20 * 2**20
    assert sizes[1][1] <= sizes[0][1]


@every_route
def test_early_stopping_gives_the_best_epoch_and_stops_when_patience_ends(route):
    fit, stopping = fit_for(route), Stopping(every=2, patience=6)
    outcomes = fit_all(fit, [job(each, epochs=200, stopping=stopping) for each in FORMULAS[:3]])
    for outcome in outcomes:
        epochs, values = zip(*outcome.curve, strict=True)
        assert epochs == tuple(range(2, outcome.epochs + 7, 2))
        assert (outcome.epochs, outcome.fitness) == (epochs[np.argmax(values)], max(values))
    assert len({each.epochs for each in outcomes}) > 1
    straight = [
        job(tree, epochs=each.epochs) for tree, each in zip(FORMULAS, outcomes, strict=False)
    ]
    assert_agree(outcomes, fit_all(fit, straight), tolerance=0)


@every_route
def test_the_last_epoch_is_validated_even_between_the_usual_ones(route):
    (outcome,) = fit_all(fit_for(route), [job(DOT, epochs=5, stopping=Stopping(2, 100))])
    assert [epoch for epoch, _ in outcome.curve] == [2, 4, 5]


@every_route
def test_continuing_from_a_state_equals_training_from_the_beginning(route):
    fit, jobs = fit_for(route), population()
    early = [dataclasses.replace(each, epochs=1, keep=frozenset({"state"})) for each in jobs]
    starts, expected = fit_all(fit, early), fit_all(fit, jobs)
    later = [dataclasses.replace(each, start=x) for each, x in zip(jobs, starts, strict=True)]
    for _ in range(2):  # A state is not used up.
        assert_agree(fit_all(fit, later), expected, tolerance=0)
    (borrowed,) = fit_all(fit, [dataclasses.replace(jobs[0], start=starts[1])])
    assert not np.allclose(borrowed.model.users, expected[0].model.users), "The state is ignored."


@pytest.mark.parametrize("route", ["native", "vmap"])
def test_a_boost_doubles_the_rate_of_the_first_epochs_alone(route):
    fit, usual = fit_for(route), job(DOT)
    doubled = dataclasses.replace(usual.candidate, rate=2 * usual.candidate.rate)
    first = dataclasses.replace(usual, candidate=doubled, epochs=1, keep=frozenset({"state"}))
    (start,) = fit_all(fit, [first])
    expected = fit_all(fit, [dataclasses.replace(usual, start=start)])
    for boosted in job(DOT, boost_epochs=1), job(DOT, boost_epochs=1, start=start):
        assert_agree(fit_all(fit, [boosted]), expected, tolerance=0)
    assert not np.allclose(fit_all(fit, [usual])[0].model.users, expected[0].model.users)


@every_route
@pytest.mark.parametrize("stopping", [None, Stopping(every=2, patience=4)])
def test_a_training_paused_again_and_again_ends_as_an_unbroken_one(route, stopping, monkeypatch):
    fit, whole = fit_for(route), job(DOT, epochs=9, stopping=stopping)
    (expected,), trial, pauses = fit_all(fit, [whole]), None, 0
    monkeypatch.setattr("smgjax.training.fitting._steps_in_a_call", lambda calls: 1)
    while trial is None or trial.status == "unfinished":
        clock = types.SimpleNamespace(monotonic=itertools.count().__next__)
        monkeypatch.setattr("smgjax.training.population.time", clock)
        (trial,) = fit_all(fit, [dataclasses.replace(whole, start=trial, deadline=3)])
        pauses += 1
    assert pauses > 2 and trial.curve == expected.curve
    assert_agree([trial], [expected], tolerance=0)


def test_jobs_that_are_no_longer_wanted_are_stopped():
    outcomes = fit_for("jax")([job(DOT, epochs=1), job(DOT, epochs=10**8)])
    assert next(outcomes)[0] == 0
    outcomes.close()  # This waits for the workers, so it would take hours if they went on.


@pytest.mark.parametrize(
    ("encoder", "metric"), [("mf", DOT), ("lightgcn", DOT), ("ncf", "mlp"), ("mf", "transcf")]
)
@pytest.mark.slow
def test_models_learn_what_popularity_cannot_tell(encoder, metric):
    """By chance, 5 of a user's 42 unseen items recall 0.12. Knowing the group gives 0.83."""
    setup = world.setup_for(ROUTES["native"], encoder=encoder)
    usual = job(metric, epochs=40)
    trained = dataclasses.replace(usual, candidate=setup.candidate(usual.candidate.metric))
    (outcome,) = fit_all(make_fit(setup, HOLDOUT, 1), [trained])
    assert outcome.measures["recall@5"] > 0.5
