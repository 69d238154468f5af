"""What a search's work costs on this machine, from short trials."""

import dataclasses
import functools
import math

import numpy as np

from smgjax.commands.plan import Market, Price, search_share
from smgjax.commands.study import Study
from smgjax.datasets.holdout import Holdout
from smgjax.ranking.measures import judged_users
from smgjax.training import recipes
from smgjax.training.limits import cores
from smgjax.training.pace import Pace, Size, measure_pace, size_of
from smgjax.training.population import make_fit, workload
from smgjax.training.resources import Workload
from smgjax.training.subsets import limit_judged, sample_users

_USUAL_EPOCHS = {"paper": 0.7, "fast": 0.3}
"""The share of a recipe's most epochs that a training runs before it stops."""

_TRIAL_JUDGED = 2000

_TRIAL_PAIRS = 200_000
LARGE_PAIRS = 3 * _TRIAL_PAIRS
"""Past this, the tables leave the processor's cache, and a small trial foretells too little."""


def survey(study: Study, at_once: int, *, on_all: bool = False) -> Market:
    """Times a short trial, and prices the rest of the work from it. `spent` is left at zero.

    With `on_all`, large work is priced from an epoch on all the data.
    """
    whole, pairs = study.development, study.development.train.nnz
    share = min(search_share(study.config, pairs), _TRIAL_PAIRS / pairs)
    small = large = _trial(study, sample_users(whole, share), at_once, epochs=4)
    divisible = not whole.has_content
    if on_all and divisible:
        large = _trial(study, limit_judged(whole, _TRIAL_JUDGED), at_once, epochs=1)
    setup = study.search_setup(whole)
    work, judged = workload(setup, whole), len(judged_users(whole.held_out))
    counts = [setup.losses[name].negatives for name in study.freedom.losses]
    mixed = float(np.mean(counts))

    def price(recipe_name: str, negatives: float, share: float, most: int | None) -> Price:
        config = dataclasses.replace(study.training, recipe=recipe_name)
        recipe = recipes.resolve(config, round(share * pairs), setup.encoder)
        part = _part(work, share, round(recipe.batch_size * (2 + negatives)))
        size = size_of(part, recipe, min(share * judged, most or judged))
        size = Size(*(each / setup.route.processes for each in size))
        free = dataclasses.replace(config, epochs=None)
        longest = recipes.resolve(free, round(share * pairs), setup.encoder).epochs
        usual = min(_USUAL_EPOCHS[recipe_name] * longest, recipe.epochs)
        pace = large if share * pairs > LARGE_PAIRS else small
        return Price(pace.seconds(size, 1, 0), pace.seconds(size, 0, 1), usual, recipe)

    in_search = setup.loss.negatives if study.definition.published else mixed
    return Market(
        search=functools.partial(price, study.training.recipe or "fast", in_search),
        verdict=functools.partial(price, "fast", mixed),
        chosen=functools.partial(price, "fast", max(counts)),
        pairs=pairs if divisible else 1,
        losses=len(counts),
        seeds=study.training.seeds,
        compilation=small.compilation,
        spent=0.0,
    )


def _trial(study: Study, holdout: Holdout, at_once: int, epochs: int) -> Pace:
    setup = study.search_setup(holdout)
    if setup.route.schedule == "cores":
        jobs = setup.compute.in_flight or cores()
    else:
        jobs = -(-at_once // setup.route.processes)
    batch_size = setup.recipe.batch_size
    work = _part(workload(setup, holdout), 1, batch_size * (2 + setup.loss.negatives))
    size = size_of(work, setup.recipe, len(judged_users(holdout.held_out)))
    fit = make_fit(setup, holdout, at_once, traces=False)
    return measure_pace(setup, fit, size, jobs, epochs)


def _part(work: Workload, share: float, rows: int) -> Workload:
    sizes = math.ceil(share * work.users), math.ceil(share * work.pairs)
    entries = math.ceil(share * work.entries)
    return dataclasses.replace(work, users=sizes[0], pairs=sizes[1], rows=rows, entries=entries)
