"""Many formulas, each trained from scratch, to an array of their fitness."""

import dataclasses
import time
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from smgjax.commands.inputs import open_data, start_jax, suited
from smgjax.datasets.config import DataConfig
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.progress import Progress
from smgjax.research.arguments import (
    Formula,
    is_key,
    language_of,
    to_generator,
    to_trees,
    whole_number,
)
from smgjax.runs.run import open_run, run_config
from smgjax.settings import distribute
from smgjax.training import hosts
from smgjax.training.components import load_operators, with_components
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Job, fit_all
from smgjax.training.setup import set_up

_MOST_SEEDS, _LARGEST_SEED = 1000, 2**32 - 1


def train_population(
    data: Any,
    formulas: Iterable[Formula],
    *,
    seeds: int | Sequence[int] | jax.Array | None = None,
    epochs: int | None = None,
    **settings: Any,
) -> NDArray[np.float64]:
    """Trains an encoder from scratch under each formula and seed, and scores it on validation.

    All are trained as one population: over the cores of a CPU, or in step on an accelerator. The
    test pairs are never used. Queries that are split into folds are scored on the first fold.

    Args:
        data: Whatever `evaluate` takes: a name, a path, a frame or a SciPy matrix.
        formulas: Trees, or text.
        seeds: A list of seeds, or how many to count up from `seed`. Default: one. A
            `jax.random.key`, or an array of them, gives a seed for each key.
        epochs: Train for exactly this many, and score once. Left out, each training goes on until
            validation stops improving, and its best epoch counts. With `patience` or
            `validate_every` it does so too, for at most `epochs`.
        **settings: The flags of `smgjax evaluate` for the data, the training and the machine,
            such as `encoder`, `loss`, `recipe`, `kernels` and `schedule`, with its defaults.

    Returns:
        The validation NDCG@K, as an array of formulas × seeds. It is NaN where training diverged.

    Example:
        >>> formulas = ["-l2_distance(u, v)", "l2_distance(u, v)"]
        >>> fitness = train_population("demo", formulas, seeds=3, epochs=10, progress=False)
        >>> fitness.shape
        (2, 3)
        >>> bool(fitness[0].min() > fitness[1].max())
        True
    """
    began = time.monotonic()
    configs = distribute(settings | {"epochs": epochs}, DataConfig, TrainingConfig, ComputeConfig)
    reading, training, compute = configs
    chosen_seeds = _seeds(seeds, settings.get("seed"))
    start_jax(compute)
    operators = load_operators(training.operators)
    trees = to_trees(formulas, operators)
    spoken = language_of(trees)
    in_trees = [each for each in spoken.operators if each not in (*op.TABLE, *operators)]
    training = dataclasses.replace(
        training, recipe=training.recipe or "fast", operators=(*operators, *in_trees)
    )
    training = with_components(training)
    progress = Progress(compute.progress and hosts.is_leader())
    dataset = open_data(data, reading, progress)
    training, development = suited(training, settings, dataset), dataset.development()
    setup = set_up(development, training, compute, spoken)
    stops_early = training.patience or training.validate_every
    jobs = [
        setup.full_job(candidate, seed)
        if epochs is None or stops_early
        else Job(candidate, seed, setup.recipe.epochs)
        for candidate in map(setup.candidate, trees)
        for seed in chosen_seeds
    ]
    described = run_config("train_population", data, dataset, reading, {})
    with open_run(described, None, compute, progress, began) as run:
        progress.say(f"Running on {setup.route.describe()}.")
        with progress.stage(f"Training {len(jobs):,} models"):
            trials = fit_all(run.fit(setup, development, len(jobs)), jobs)
    fitness = np.array([trial.fitness for trial in trials], np.float64)
    return fitness.reshape(len(trees), len(chosen_seeds))


def _seeds(seeds: Any, first: int | None) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        count = 1 if seeds is None else whole_number("seeds", seeds, 1, _MOST_SEEDS)
        return [(first or 0) + number for number in range(count)]
    if first is not None:
        raise SmgjaxError("With a list of seeds, leave out seed.")
    if is_key(seeds):
        seeds = list(seeds.ravel()[: _MOST_SEEDS + 1])
    elif isinstance(seeds, jax.Array) and (seeds.dtype, seeds.shape) == (np.uint32, (2,)):
        raise SmgjaxError("seeds looks like a PRNGKey. Give a jax.random.key, or a list of seeds.")
    listed = seeds.tolist() if hasattr(seeds, "tolist") else seeds
    if not isinstance(listed, Sequence) or not 0 < len(listed) <= _MOST_SEEDS:
        raise SmgjaxError(f"seeds must be a number, or a list of 1 to {_MOST_SEEDS:,} seeds.")
    drawn = [to_generator(seed).integers(2**31) if is_key(seed) else seed for seed in listed]
    return [whole_number("A seed", seed, 0, _LARGEST_SEED) for seed in drawn]
