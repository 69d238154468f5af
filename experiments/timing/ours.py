"""smgjax: random formulas, a whole search, and steps on generated data of a given size."""

import dataclasses
import tempfile
import time
import unittest.mock
from typing import Any

import jax
import numpy as np

import smgjax
from experiments.core.generated import power_law
from experiments.core.machine import this_machine
from smgjax.datasets.load import load
from smgjax.metrics import language
from smgjax.metrics.parsing import parse
from smgjax.metrics.sampling import random_tree
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Tree
from smgjax.training import population
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, Trial, fit_all
from smgjax.training.population import make_fit
from smgjax.training.schedules import Devices
from smgjax.training.setup import Setup, set_up
from smgjax.training.subsets import limit_eval_users

_LANGUAGES = {"paper": language.PAPER, "wide": language.WIDE}
_CHECKED = (
    "dot(u, v)",
    "cos(add(u, scale(v, 2)), hadamard(v, sub(ones, u)))",
    "l2_distance(neg(u), v)",
    "l1_norm(add(u, v))",
    "dot(unit(u), add(project(u, v), v))",
)
"""Between them they use every instruction of the paper's language."""


def _setup(holdout: Any, layers: int, spoken: str = "paper", **compute: Any) -> Setup:
    config = TrainingConfig("lightgcn", layers=layers, recipe="paper")
    return set_up(holdout, config, ComputeConfig(**compute), _LANGUAGES[spoken])


def _trees(spoken: str, count: int) -> list[Tree]:
    rng = np.random.default_rng(0)
    return [random_tree(rng, _LANGUAGES[spoken], levels=3) for _ in range(count)]


def candidates(
    data: str,
    layers: int,
    epochs: int,
    count: int,
    compute: dict[str, str],
    spoken: str = "paper",
    again: bool = False,
) -> dict[str, Any]:
    """Seconds for a random formula, with XLA's compilation. Every one is trained and ranked.

    With `again`, as many more formulas are then timed, with nothing left to compile.
    """
    holdout = load(data).development()
    setup = _setup(holdout, layers, spoken, **compute)
    fit, trees = make_fit(setup, holdout, count), _trees(spoken, 2 * count)

    def timed(trees: list[Tree]) -> tuple[float, list[Trial]]:
        began = time.perf_counter()
        trials = fit_all(fit, [Job(setup.candidate(tree), 0, epochs) for tree in trees])
        return (time.perf_counter() - began) / len(trees), trials

    seconds, trials = timed(trees[:count])
    return {
        "seconds": seconds,
        **({"compiled_seconds": timed(trees[count:])[0]} if again else {}),
        "ndcg": timed([DOT])[1][0].fitness,
        "best_ndcg": max(trial.fitness or 0 for trial in trials),
        "machine": dataclasses.asdict(this_machine(setup.route)),
        "backend": setup.route.backend,
    }


def seeds(data: str, formula: str, epochs: int, count: int) -> dict[str, Any]:
    """One formula on plain tables with several seeds under `vmap`, and the time before ranking."""
    holdout, tree, ranked = load(data).development(), parse(formula), []
    config = TrainingConfig("mf", recipe="paper")
    setup = set_up(holdout, config, ComputeConfig(schedule="vmap"), language.covering([tree]))
    fit, model = make_fit(setup, holdout, count), Devices.model

    def noting_the_time(*arguments: Any) -> Any:
        ranked.append(time.perf_counter())
        return model(*arguments)

    with unittest.mock.patch.object(Devices, "model", noting_the_time):
        began = time.perf_counter()
        trials = fit_all(fit, [Job(setup.candidate(tree), seed, epochs) for seed in range(count)])
    return {
        "training_seconds": ranked[0] - began,
        "seconds": time.perf_counter() - began,
        "ndcg": float(np.mean([trial.fitness or 0 for trial in trials])),
    }


def trained(data: str, platform: str | None) -> dict[str, Any]:
    """The vectors and the NDCG of a few formulas after ten epochs of LightGCN, on that platform.

    The last is trained twice: on the tape, and traced.
    """
    if platform:
        jax.config.update("jax_platforms", platform)
    holdout = load(data).development()
    setup = _setup(holdout, 3)
    jobs = [
        Job(setup.candidate(parse(text)), 0, 10, keep=frozenset({"model"})) for text in _CHECKED
    ]
    fit = make_fit(setup, holdout, len(jobs))
    trials = fit_all(fit, jobs)
    with unittest.mock.patch.dict(population.WORTH_TRACING, cpu=0, accelerator=0):
        trials += fit_all(fit, jobs[-1:])
    return {
        "tables": [np.vstack(trial.model[:2]) for trial in trials if trial.model],
        "ndcg": [trial.fitness for trial in trials],
        "backend": setup.route.backend,
    }


def search(data: str, generations: int, settings: dict[str, Any]) -> dict[str, Any]:
    """The loop of the paper's search with LightGCN. What follows it is untimed, and cut short."""
    loop = {"method": "es", "encoder": "lightgcn", "generations": generations}
    after = {"finalists": 1, "epochs": 10, "verdict": False}
    with tempfile.TemporaryDirectory() as out:
        result = smgjax.search(data, out=out, **(loop | after | settings))
    return {
        "seconds": result.seconds.search / result.trained,
        "search_seconds": result.seconds.search,
        "trained": result.trained,
        "machine": dataclasses.asdict(this_machine(result.route)),
        "backend": result.route.backend,
    }


def growth(users: int, items: int, pairs: int, steps: int, ranked: int) -> dict[str, Any]:
    """Seconds for some steps and for a ranking, for each of the usual candidates in flight."""
    from smgjax.training.fitting import to_spec
    from smgjax.training.judging import make_judge
    from smgjax.training.population import to_data, workload
    from smgjax.training.resources import choose_schedule

    holdout = limit_eval_users(power_law(users, items, pairs).development(), ranked)
    setup = _setup(holdout, layers=3)
    schedule = choose_schedule(setup.compute, setup.route, workload(setup, holdout), 35)
    data, judge = to_data(setup, holdout), make_judge(setup, holdout)
    trainer = setup.trainer(setup.candidate(DOT))
    init, model = jax.jit(trainer.init), jax.jit(trainer.model)
    advance = jax.jit(trainer.advance, donate_argnums=2)

    def one(tree: Tree) -> tuple[float, float]:
        job = Job(setup.candidate(tree), 0, 0)
        spec = to_spec(trainer, job)
        state = jax.block_until_ready(advance(data, spec, init(data, spec), 1))
        began = time.perf_counter()
        state = jax.block_until_ready(advance(data, spec, state, steps))
        trained = time.perf_counter()
        judge(job, model(data, state))
        return trained - began, time.perf_counter() - trained

    count = getattr(schedule, "workers", 1)
    times = np.array(list(schedule.map([lambda _, t=t: one(t) for t in _trees("paper", count)])))
    return {
        "pairs": pairs,
        "in_flight": count,
        "steps_seconds": float(times[:, 0].mean()),
        "ranking_seconds": float(times[:, 1].mean()),
    }
