"""Training any list of jobs on one holdout, by this machine's schedule."""

import collections
import functools
import threading
from collections.abc import Callable, Iterator, Sequence

from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics.tree import Tree
from smgjax.models.interactions import item_features, to_interactions
from smgjax.ranking import cold
from smgjax.ranking.full import Model, Ranking, rank, to_catalogue
from smgjax.ranking.measures import PerUser, ideal_gains, judged_users, measure
from smgjax.training.content import to_content, tower_inputs
from smgjax.training.fitting import Judge, first_epoch, fit_group
from smgjax.training.jobs import Fit, Job, Outcome
from smgjax.training.resources import Workload, choose_schedule
from smgjax.training.setup import Setup
from smgjax.training.trainer import Data


def make_fit(setup: Setup, holdout: Holdout, usual_jobs: int) -> Fit:
    """Refuses at once work that cannot fit. An accelerator is sized for `usual_jobs` at a time."""
    schedule = choose_schedule(setup.compute, setup.route, workload(setup, holdout), usual_jobs)
    judge = make_judge(setup, holdout)
    data = to_data(setup, holdout)

    def run(
        jobs: Sequence[Job], indices: list[int], stop: threading.Event
    ) -> list[tuple[int, Outcome]]:
        group = [jobs[index] for index in indices]
        outcomes = fit_group(schedule, setup.trainer(group[0].candidate), data, judge, group, stop)
        return list(zip(indices, outcomes, strict=True))

    def fit(jobs: Sequence[Job]) -> Iterator[tuple[int, Outcome]]:
        jobs = list(map(setup.shortened, jobs))
        alike = collections.defaultdict(list)
        for index, job in enumerate(jobs):
            alike[setup.trainer(job.candidate), first_epoch(job), job.rush].append(index)
        tasks = [
            functools.partial(run, jobs, indices[first : first + schedule.group_size])
            for indices in alike.values()
            for first in range(0, len(indices), schedule.group_size)
        ]
        for finished in schedule.map(tasks):
            yield from finished

    return fit


def to_data(setup: Setup, holdout: Holdout) -> Data:
    """A frozen formula learns from the top of the rankings, even where it ranks every document."""
    train, listed = holdout.train, holdout.shortlist if setup.frozen else holdout.ranked
    urn, products = setup.sampler.urn(train, listed), setup.route.products(*train.shape)
    return Data(to_interactions(train, products, to_content(setup, holdout)), urn)


def workload(setup: Setup, holdout: Holdout) -> Workload:
    return Workload(
        users=holdout.train.shape[0],
        items=holdout.train.shape[1],
        pairs=holdout.train.nnz,
        dimensions=setup.dimensions,
        rows=setup.recipe.batch_size * (2 + setup.most_negatives),
        operations=setup.language.max_operations,
        propagates=setup.propagates,
        k=setup.k,
        frozen=setup.frozen,
        reranks=bool(holdout.pool),
        entries=sum(rows.nnz for rows in tower_inputs(setup.encoder, holdout).values()),
    )


def make_ranker(
    setup: Setup, holdout: Holdout, k: int | None = None
) -> Callable[[Tree | str, Model], Ranking]:
    """The top K of each user who has a held-out item, as they would be served."""
    k = k or setup.k
    as_served = cold.as_served(holdout, setup.encoder, k)
    lexical = holdout.lexical if setup.reads_lexical else None
    features = item_features(holdout.train)
    catalogue = to_catalogue(holdout.excluded, features, holdout.ranked, lexical, holdout.copies)

    def ranker(metric: Tree | str, model: Model) -> Ranking:
        _, scorer = setup.model(metric)
        blocks = setup.route.blocks()
        return as_served(lambda users: rank(scorer, metric, model, catalogue, users, k, blocks))

    return ranker


def make_judge(setup: Setup, holdout: Holdout) -> Judge:
    users = judged_users(holdout.held_out)
    if not len(users):
        raise SmgjaxError("No pair is held out, so nothing can be scored. The data is too small.")
    relevant = holdout.held_out[users]
    ideal = ideal_gains(relevant, setup.k)
    ranker, mrr = make_ranker(setup, holdout), holdout.by_query

    def judge(job: Job, model: Model) -> PerUser | None:
        top = ranker(job.candidate.metric, model)
        return measure(top.items, relevant, setup.k, ideal, mrr=mrr) if top.finite else None

    return judge
