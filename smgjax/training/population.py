"""Training any list of jobs on one holdout, by this machine's schedule."""

import collections
import functools
import threading
from collections.abc import Iterator, Sequence

from smgjax.datasets.holdout import Holdout
from smgjax.metrics.tape import Tape
from smgjax.models.interactions import to_interactions
from smgjax.training.content import to_content, tower_inputs
from smgjax.training.fitting import first_epoch, fit_group
from smgjax.training.jobs import Fit, Job, Outcome
from smgjax.training.judging import make_judge
from smgjax.training.resources import Workload, choose_schedule
from smgjax.training.setup import Setup
from smgjax.training.trainer import Data, Trainer

WORTH_TRACING = {"cpu": 2**27, "accelerator": 2**31}
"""The floats that one formula's jobs must score before its own compilation beats the tape."""


def make_fit(setup: Setup, holdout: Holdout, usual_jobs: int, *, traces: bool = True) -> Fit:
    """Refuses at once work that cannot fit. An accelerator is sized for `usual_jobs` at a time.

    Without `traces`, no formula is compiled by itself, so that one can be timed in place of many.
    """
    schedule = choose_schedule(setup.compute, setup.route, workload(setup, holdout), usual_jobs)
    judge = make_judge(setup, holdout)
    data = to_data(setup, holdout)

    def run(
        trainer: Trainer, jobs: Sequence[Job], indices: list[int], stop: threading.Event
    ) -> list[tuple[int, Outcome]]:
        group = [jobs[index] for index in indices]
        outcomes = fit_group(schedule, trainer, data, judge, group, stop)
        return list(zip(indices, outcomes, strict=True))

    def fit(jobs: Sequence[Job]) -> Iterator[tuple[int, Outcome]]:
        jobs = list(map(setup.shortened, jobs))
        alike, tasks = collections.defaultdict(list), []
        usual = (setup.trainer(job.candidate) for job in jobs)
        for index, trainer in enumerate(choose_trainers(setup, data, jobs) if traces else usual):
            alike[trainer, first_epoch(jobs[index])].append(index)
        for (trainer, _), indices in alike.items():
            if (size := schedule.group_size(len(indices), trainer)) > 1:
                indices.sort(key=lambda index: _length(trainer, jobs[index]), reverse=True)
            groups = (indices[first : first + size] for first in range(0, len(indices), size))
            tasks += [functools.partial(run, trainer, jobs, group) for group in groups]
        for finished in schedule.map(tasks):
            yield from finished

    return fit


def choose_trainers(setup: Setup, data: Data, jobs: Sequence[Job]) -> list[Trainer]:
    """In pure JAX, a formula that these jobs train for long enough is traced."""
    usual = [setup.trainer(job.candidate) for job in jobs]
    if setup.route.kernels == "native":
        return usual
    traced = [setup.trainer(job.candidate, traced=True) for job in jobs]
    floats = collections.Counter[Trainer]()
    for trainer, job in zip(traced, jobs, strict=True):
        epochs = min(job.epochs, 3 * job.stopping.patience) if job.stopping else job.epochs
        pairs = trainer.batch_size * (1 + trainer.sampler.candidates(trainer.loss.negatives))
        steps = (epochs - first_epoch(job)) * trainer.epoch_steps(data)
        floats[trainer] += steps * pairs * trainer.dimensions
    least = WORTH_TRACING.get(setup.route.backend, WORTH_TRACING["accelerator"])
    return [own if floats[own] >= least else tape for own, tape in zip(traced, usual, strict=True)]


def _length(trainer: Trainer, job: Job) -> tuple[int, ...]:
    """A group runs as many epochs as its longest job, and instructions as its longest tape."""
    program = trainer.scorer.encode(job.candidate.metric)
    return job.epochs, *(program.lengths.tolist() if isinstance(program, Tape) else ())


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
