"""Other ways to combine the same array of signals, on a second holdout. No test pair is read.

Each gets the search's tuned signals and the winner's shortlist. So the gap to the search is what
the formulas' evolution adds, and nothing else.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experiments.blending import logs
from smgjax.blending.scoring import Fits, Scoring
from smgjax.blending.shortlists import Shortlist
from smgjax.blending.table import Table
from smgjax.blending.values import top
from smgjax.datasets.dataset import Dataset
from smgjax.deadlines import unhurried
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.blends import Term, signals_in, sum_of
from smgjax.metrics.tree import Tree
from smgjax.progress import Progress
from smgjax.ranking.measures import judged_users, measure
from smgjax.searching import loop
from smgjax.searching.blend.evolution import BlendEvolution, BlendFitness, to_member
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.blend.terms import plain_terms
from smgjax.searching.config import SearchConfig
from smgjax.searching.contracts import Equivalence, Method
from smgjax.searching.scheduler import Scheduler
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.population import make_fit
from smgjax.training.subsets import limit_eval_users
from smgjax.verdict.blend_selection import BlendSelection
from smgjax.verdict.intervals import estimate

_TIMED_USERS, _TIMED_GENERATIONS = 2000, 20


def selection_for(dataset: Dataset, budget: float) -> BlendSelection:
    asked = SearchConfig(method="blend", time_budget=budget)
    study = BlendStudy(asked, TrainingConfig(), ComputeConfig(), dataset.development())
    journal: Any = {}
    end, final = time.monotonic() + budget, dataset.final()
    scheduler = Scheduler(make_fit, journal.get, journal.__setitem__, Progress(False), budget, end)
    size = final.train.nnz, len(judged_users(final.held_out))
    return BlendSelection(study, scheduler, lambda trials: None, size)


def compared(name: str) -> dict[str, Any]:
    dataset = logs.with_second_holdout(name)
    selection, final = selection_for(dataset, logs.LOGS[name].budget), dataset.final()
    with sparse.kernels(selection.study.route.has_kernels):
        choice, signals = selection.run(), selection.rounds.pool()
        selection.fits.ticking = lambda: unhurried
        winner = choice.winner.formula
        tested = Scoring(Fits(final, selection.study.signals), final.held_out, selection.study.k)
        seen, unseen = (
            x.table(signals_in(winner)) for x in (selection.rounds.validation.scoring, tested)
        )
        every = [Term(0.0, term) for term in plain_terms(signals)]
        forward = _forward(seen, plain_terms(signals))
        scores = {
            "single": tested.alone(choice.single.leaf)[f"ndcg@{tested.k}"],
            "linear": _per_user(unseen, unseen.ranking(sum_of(_fitted(seen, every)[0]))),
            "forward": _per_user(unseen, unseen.ranking(sum_of(forward))),
            "lightgbm": _per_user(unseen, _by_trees(seen, unseen, signals)),
        }
        own = _per_user(unseen, unseen.ranking(winner))
    leads = {rival: estimate(np.atleast_2d(own - each)) for rival, each in scores.items()}
    facts = {"winner": str(winner), "signals": len(signals), "forward_terms": len(forward)}
    return {"log": name, "search": own.mean(), "leads": leads, **facts}


def _fitted(table: Table, terms: Sequence[Term]) -> tuple[list[Term], float]:
    (found,) = table.assess([terms])
    return [Term(w, term.tree) for w, term in zip(found.weights, terms, strict=True)], found.ndcg


def _forward(table: Table, terms: Sequence[Tree]) -> list[Term]:
    """Adds the term that raises the validation NDCG most, until none does."""
    chosen, best = list[Term](), 0.0
    while unused := [x for x in terms if x not in {term.tree for term in chosen}]:
        steps = [_fitted(table, [*chosen, Term(0.0, each)]) for each in unused]
        if (step := max(steps, key=lambda each: each[1]))[1] <= best:
            break
        chosen, best = step
    return chosen


def _by_trees(seen: Table, unseen: Table, signals: Sequence[Tree]) -> NDArray[np.int32]:
    """LambdaRank. A fifth of the users choose the trees' size and number, and then all train."""
    import lightgbm

    def features(table: Table) -> Any:
        leaves = [*map(op.Z, signals), op.HISTORY()]
        return np.stack([table.values(leaf) for leaf in leaves], axis=-1)

    x, wanted, listed = features(seen), seen.gains[seen.rows] > 0, seen.shortlist.listed[seen.rows]

    def part(rows: Any) -> Any:
        own = listed[rows]
        return lightgbm.Dataset(x[rows][own], wanted[rows][own], group=own.sum(axis=1))

    def train(leaves: int, data: Any, **more: Any) -> Any:
        settings = {"objective": "lambdarank", "eval_at": [seen.k], "learning_rate": 0.05}
        settings |= {"num_leaves": leaves, "min_data_in_leaf": 200, "max_bin": 63, "verbosity": -1}
        return lightgbm.train(settings, data, **more)

    stops, tried = np.arange(len(x)) % 5 == 0, []
    for leaves in (8, 32):
        stopping = [lightgbm.early_stopping(40, verbose=False)]
        checks = {"valid_sets": [part(stops)], "callbacks": stopping, "num_boost_round": 600}
        model = train(leaves, part(~stops), **checks)
        tried.append((model.best_score["valid_0"][f"ndcg@{seen.k}"], leaves, model.best_iteration))
    _, leaves, rounds = max(tried)
    model, x = train(leaves, part(slice(None)), num_boost_round=rounds), features(unseen)
    scores = model.predict(x.reshape(-1, x.shape[-1])).reshape(x.shape[:2])
    return top(scores, Shortlist(*(each[unseen.rows] for each in unseen.shortlist)), seen.k).items


def _per_user(table: Table, items: NDArray[np.int32]) -> NDArray[np.float64]:
    scores = np.zeros(len(table.gains))
    scores[table.rows] = measure(items, table.relevant[table.rows], table.k)[f"ndcg@{table.k}"]
    return scores


def throughput(name: str) -> dict[str, Any]:
    """Evolution by itself, proposals included, by the kernels and in pure JAX."""
    selection = selection_for(logs.dataset(name), 1e6)
    study, fits = selection.study, selection.fits
    held_out = limit_eval_users(study.development, _TIMED_USERS).held_out
    scoring, signals, rates = Scoring(fits, held_out, study.k), study.starts(fits), {}
    for route in ("native", "jax"):
        with sparse.kernels(True):
            table = scoring.table(signals)
            for each in signals:
                table.column(each)

        def members(sums: Any, table: Table = table) -> Any:
            found = zip(sums, table.assess(sums), strict=True)
            return [to_member(*each, selection.paces.price) for each in found]

        proposer = BlendEvolution(study.language, signals, *study.sizes)
        rounds = loop.generations(Method(proposer, BlendFitness(members), Equivalence()), 0)
        with sparse.kernels(route == "native"):
            began = time.perf_counter()
            count = sum(len(next(rounds).trials) for _ in range(_TIMED_GENERATIONS))
        rates[route] = 60 * count / (time.perf_counter() - began)
    return {"log": name, "users": len(scoring.users), "computed": len(table.rows), **rates}
