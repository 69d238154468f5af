"""irspack's iALS, RP3β and EASE on the same splits, each tuned by its own Optuna search.

The next trial goes to the model that has had the least time. Validation has the same users as a
blend search's. The best so far is then fitted on the training and validation pairs, and tested.
"""

import logging
import time
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from experiments.blending import logs
from smgjax.datasets.holdout import Holdout
from smgjax.kernels.sparse import runs
from smgjax.ranking.measures import judged_users, measure
from smgjax.training.subsets import limit_eval_users
from smgjax.verdict.blend_selection import SEARCH_USERS

MOMENTS = (10, 20, 40, 80, 160, 300, 600)
"""The seconds of tuning after which the best so far is tested."""

_K = 20
_MOST_ITEMS_FOR_EASE = 20_000
"""With Gowalla's 41,000, one trial of its dense EASE would take longer than the whole search."""


def tuned(name: str) -> dict[str, Any]:
    import irspack
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    (logger := logging.getLogger(__name__)).setLevel(logging.ERROR)
    dataset = logs.dataset(name)
    data = limit_eval_users(dataset.development(), SEARCH_USERS)
    judged = judged_users(data.held_out)
    order = np.r_[judged, np.setdiff1d(np.arange(data.train.shape[0]), judged)]
    wanted, hidden = csr_matrix(data.held_out[judged]), csr_matrix(data.excluded[judged])
    evaluator = irspack.Evaluator(wanted, cutoff=_K, masked_interactions=hidden)
    models: list[Any] = [irspack.RP3betaRecommender, irspack.IALSRecommender]
    models += [irspack.DenseSLIMRecommender] * (data.train.shape[1] <= _MOST_ITEMS_FOR_EASE)
    studies = {
        model: optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=0),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=10),
        )
        for model in models
    }
    train, spent = csr_matrix(data.train[order]), dict.fromkeys(models, 0.0)
    leaders: list[Any] = []
    while sum(spent.values()) < MOMENTS[-1]:
        model, began = min(spent, key=spent.__getitem__), time.perf_counter()
        settings, _ = model.tune(train, evaluator, study=studies[model], n_trials=1, logger=logger)
        spent[model] += time.perf_counter() - began
        if (score := -studies[model].best_value) > max((x[1] for x in leaders), default=0):
            leaders.append((sum(spent.values()), score, model, settings))
    in_time = [[each for each in leaders if each[0] <= moment] for moment in MOMENTS]
    points = []
    for seconds, score, model, settings in {x[-1][0]: x[-1] for x in in_time if x}.values():
        began = time.perf_counter()
        test = _tested(model, settings, dataset.final())
        found = {"model": model.__name__, "settings": settings, "validation": score, "test": test}
        points.append(found | {"tuning": seconds, "testing": time.perf_counter() - began})
    trials = {model.__name__: len(study.trials) for model, study in studies.items()}
    return {"log": name, "version": irspack.__version__, "trials": trials, "points": points}


def _tested(model: Any, settings: dict[str, Any], final: Holdout) -> float:
    """A user with no history gets the popular items."""
    fitted, users = model(csr_matrix(final.train), **settings).learn(), judged_users(final.held_out)
    popularity, hidden, tops = final.train.sum(axis=0), final.excluded, []
    for rows in runs(len(users), 256):
        scores = np.array(fitted.get_score(users[rows]))
        scores[np.diff(final.train[users[rows]].indptr) == 0] = popularity
        scores[hidden[users[rows]].nonzero()] = -np.inf
        best = np.argpartition(-scores, _K)[:, :_K]
        tops.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1))
    return float(measure(np.vstack(tops), final.held_out[users], _K)[f"ndcg@{_K}"].mean())
