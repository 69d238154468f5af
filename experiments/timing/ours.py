"""smgjax: random formulas, a whole search, and steps on generated data of a given size."""

import dataclasses
import tempfile
import time
from typing import Any

import jax
import numpy as np

import smgjax
from experiments.core.machine import this_machine
from smgjax.datasets.load import load
from smgjax.datasets.planted import power_law
from smgjax.metrics import language
from smgjax.metrics.sampling import random_tree
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Tree
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, fit_all
from smgjax.training.population import make_fit
from smgjax.training.setup import Setup, set_up
from smgjax.training.subsets import limit_judged

_LANGUAGES = {"paper": language.PAPER, "wide": language.WIDE}


def _setup(holdout: Any, layers: int, spoken: str = "paper", kernels: str = "auto") -> Setup:
    config = TrainingConfig("lightgcn", layers=layers, recipe="paper")
    return set_up(holdout, config, ComputeConfig(kernels=kernels), _LANGUAGES[spoken])


def _trees(spoken: str, count: int) -> list[Tree]:
    rng = np.random.default_rng(0)
    return [random_tree(rng, _LANGUAGES[spoken], levels=3) for _ in range(count)]


def candidates(
    data: str, layers: int, epochs: int, count: int, spoken: str, kernels: str
) -> dict[str, Any]:
    """Seconds for a random formula, with XLA's compilation. Every one is trained and ranked."""
    holdout = load(data).development()
    setup = _setup(holdout, layers, spoken, kernels)
    fit = make_fit(setup, holdout, count)
    began = time.perf_counter()
    outcomes = fit_all(
        fit, [Job(setup.candidate(tree), 0, epochs) for tree in _trees(spoken, count)]
    )
    seconds = (time.perf_counter() - began) / count
    (dot,) = fit_all(fit, [Job(setup.candidate(DOT), 0, epochs)])
    return {
        "seconds": seconds,
        "ndcg": dot.fitness,
        "best_ndcg": max(outcome.fitness or 0 for outcome in outcomes),
        "machine": dataclasses.asdict(this_machine(setup.route)),
        "backend": setup.route.backend,
    }


def search(data: str, generations: int, settings: dict[str, Any]) -> dict[str, Any]:
    """The paper's search with LightGCN, and its finalists."""
    with tempfile.TemporaryDirectory() as out:
        asked = {"method": "es", "encoder": "lightgcn", "generations": generations, **settings}
        result = smgjax.search(data, out=out, verdict=False, **asked)
    return {
        "seconds": result.seconds.search / result.trained,
        "search_seconds": result.seconds.search,
        "trained": result.trained,
        "finalists": [dataclasses.asdict(each) for each in result.finalists],
        "machine": dataclasses.asdict(this_machine(result.route)),
        "backend": result.route.backend,
    }


def growth(users: int, items: int, pairs: int, steps: int, ranked: int) -> dict[str, Any]:
    """Seconds for some steps and for a ranking, for each of the usual candidates in flight."""
    from smgjax.training.fitting import to_spec
    from smgjax.training.population import make_judge, to_data, workload
    from smgjax.training.resources import choose_schedule

    holdout = limit_judged(power_law(users, items, pairs).development(), ranked)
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

    count = getattr(schedule, "workers", schedule.group_size)
    times = np.array(list(schedule.map([lambda _, t=t: one(t) for t in _trees("paper", count)])))
    return {
        "pairs": pairs,
        "in_flight": count,
        "steps_seconds": float(times[:, 0].mean()),
        "ranking_seconds": float(times[:, 1].mean()),
    }
