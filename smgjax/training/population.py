"""Training any list of jobs on one holdout, by this machine's schedule."""

import collections
import dataclasses
import functools
import threading
import time
from collections.abc import Iterator, Sequence

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import DeadlineError
from smgjax.metrics.tape import Tape
from smgjax.models.interactions import to_interactions
from smgjax.training.content import to_content, tower_inputs
from smgjax.training.fitting import first_step, fit_group, fit_signal
from smgjax.training.jobs import Fit, Job, Pace, Trial
from smgjax.training.judging import make_judge
from smgjax.training.resources import Workload, choose_schedule
from smgjax.training.schedules import Schedule
from smgjax.training.setup import Setup
from smgjax.training.trainer import Data, Trainer

WORTH_TRACING = {"cpu": 2**27, "accelerator": 2**31}
"""The floats that one formula's jobs must score before its own compilation beats the tape."""


def make_fit(setup: Setup, holdout: Holdout, usual_jobs: int) -> Fit:
    """An accelerator is sized for `usual_jobs` at a time. Signals alone put no data on it."""
    signal_judge = functools.cache(lambda: make_judge(setup, holdout, of_signals=True))
    train = functools.cache(lambda: _make_train(setup, holdout, usual_jobs))

    def fit(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        trained = [index for index, job in enumerate(jobs) if not job.candidate.signal]
        for index, job in enumerate(jobs):
            if job.candidate.signal:
                yield (
                    index,
                    fit_signal(holdout, signal_judge(), job, native=setup.route.has_kernels),
                )
        for place, trial in train()([jobs[index] for index in trained]) if trained else ():
            yield trained[place], trial

    return fit


def plan_memory(setup: Setup, holdout: Holdout, usual_jobs: int) -> Schedule:
    """Refuses work that cannot fit."""
    return choose_schedule(setup.compute, setup.route, workload(setup, holdout), usual_jobs)


def _make_train(setup: Setup, holdout: Holdout, usual_jobs: int) -> Fit:
    schedule = plan_memory(setup, holdout, usual_jobs)
    judge, data = make_judge(setup, holdout), to_data(setup, holdout)

    def run(
        trainer: Trainer, jobs: Sequence[Job], indices: list[int], stop: threading.Event
    ) -> list[tuple[int, Trial]]:
        group = [jobs[index] for index in indices]

        def tick(done: float) -> None:
            if stop.is_set() or (done < 1 and time.monotonic() > group[0].deadline):
                raise DeadlineError

        if time.monotonic() > group[0].deadline:
            return [(index, Trial(jobs[index].candidate, "unfinished")) for index in indices]
        trials = fit_group(schedule, trainer, data, judge, group, tick)
        return list(zip(indices, trials, strict=True))

    def fit(jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        jobs = list(map(setup.shortened, jobs))
        alike, groups = collections.defaultdict(list), []
        for index, trainer in enumerate(choose_trainers(setup, data, jobs)):
            alike[trainer, first_step(jobs[index])].append(index)
        for (trainer, _), indices in alike.items():
            if (size := schedule.group_size(len(indices), trainer)) > 1:
                indices.sort(key=lambda index: _length(trainer, jobs[index]), reverse=True)
            groups += [(trainer, indices[at : at + size]) for at in range(0, len(indices), size)]
        groups.sort(key=lambda group: min(group[1]))  # A deadline then cuts the last jobs.
        tasks = [functools.partial(run, trainer, jobs, indices) for trainer, indices in groups]
        at_once = min(schedule.workers, len(tasks))
        for finished in schedule.map(tasks):
            for index, trial in finished:
                epoch, ranking, compilation, _ = trial.pace
                pace = Pace(epoch / at_once, ranking / at_once, compilation, at_once)
                yield index, dataclasses.replace(trial, pace=pace)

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
        steps = max(0, epochs * trainer.epoch_steps(data) - first_step(job))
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
