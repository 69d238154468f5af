"""Training a group of jobs to the end: validation, early stopping and outcomes."""

import dataclasses
import threading
import time
from collections.abc import Sequence

import jax
import numpy as np

from smgjax.metrics.printing import to_text
from smgjax.metrics.tracing import initial_weights
from smgjax.metrics.trained import with_trained_numbers
from smgjax.metrics.tree import Depends, Tree
from smgjax.models.frozen import Frozen
from smgjax.ranking.full import Model
from smgjax.ranking.measures import PerUser
from smgjax.training.jobs import Job, Outcome
from smgjax.training.judging import Judge
from smgjax.training.schedules import Schedule
from smgjax.training.trainer import Data, Spec, Trainer


def first_epoch(job: Job) -> int:
    """Where training can be taken up: at the end of `job.start`, if its state is at hand."""
    start = job.start
    usable = start is not None and start.state is not None and job.stopping is None
    return start.epochs if start is not None and usable and start.epochs <= job.epochs else 0


def fit_group(
    schedule: Schedule,
    trainer: Trainer,
    data: Data,
    judge: Judge,
    jobs: Sequence[Job],
    stop: threading.Event,
) -> list[Outcome]:
    """The jobs must share a trainer and a `first_epoch`."""
    began, epoch = time.perf_counter(), first_epoch(jobs[0])
    states = [job.start.state for job in jobs if job.start] if epoch else None
    group = schedule.start(trainer, data, [to_spec(trainer, job) for job in jobs], states)
    outcomes: dict[int, Outcome] = {}
    due = {index: _next_validation(job, epoch) for index, job in enumerate(jobs)}

    def validate(index: int) -> Outcome:
        model = schedule.model(group, index)
        if model.users is None:
            model = Model(*trainer.encoder.apply(None, data.interactions), model.scorer_params)
        frozen = isinstance(trainer.encoder, Frozen)
        per_user = judge(jobs[index], model, trainer.scorer)
        return _outcome(jobs[index], epoch, model, per_user, frozen)

    while due:
        group, epoch = schedule.advance(group, min(due.values()) - epoch, stop), min(due.values())
        ready = [index for index in due if due[index] == epoch]
        for index, latest in zip(ready, schedule.each(validate, ready), strict=True):
            job = jobs[index]
            outcomes[index] = best = _better(outcomes.get(index), latest)
            tired = job.stopping is not None and epoch - best.epochs >= job.stopping.patience
            if epoch < job.epochs and latest.status == "ok" and not tired:
                due[index] = _next_validation(job, epoch)
                continue
            del due[index]
            if "state" in job.keep and best.epochs == epoch:
                outcomes[index] = dataclasses.replace(best, state=schedule.state(group, index))
    seconds = (time.perf_counter() - began) / len(jobs)
    return [dataclasses.replace(outcomes[index], seconds=seconds) for index in range(len(jobs))]


def to_spec(trainer: Trainer, job: Job) -> Spec:
    candidate, weights = job.candidate, None
    if isinstance(tree := candidate.metric, Tree):
        weights = initial_weights(tree, trainer.dimensions), np.bool_(not tree.written_weights)
    return Spec(
        program=trainer.scorer.encode(candidate.metric),
        rate=np.float32(candidate.rate),
        l2=np.float32(candidate.l2),
        seed=np.uint32(job.seed),
        rush=np.int32(job.rush),
        weights=weights,
    )


def _next_validation(job: Job, epoch: int) -> int:
    return job.epochs if job.stopping is None else min(job.epochs, epoch + job.stopping.every)


def _outcome(job: Job, epoch: int, model: Model, per_user: PerUser | None, frozen: bool) -> Outcome:
    metric = job.candidate.metric
    if per_user is None:
        return Outcome("diverged", epoch, None, job.candidate.name)
    learns = isinstance(metric, Tree) and Depends.LEARNED in metric.depends
    outcome = Outcome(
        "ok",
        epoch,
        {name: float(values.mean()) for name, values in per_user.items()},
        to_text(with_trained_numbers(metric, model.scorer_params, weights=frozen))
        if isinstance(metric, Tree) and learns
        else job.candidate.name,
        per_user=per_user if "per_user" in job.keep else None,
        model=jax.device_get(model) if "model" in job.keep else None,
    )
    return dataclasses.replace(outcome, curve=((epoch, outcome.fitness or 0.0),))


def _better(best: Outcome | None, latest: Outcome) -> Outcome:
    """A candidate that diverges is a failure, however well it did before."""
    if best is None or latest.fitness is None or best.fitness is None:
        return latest
    winner = latest if latest.fitness > best.fitness else best
    return dataclasses.replace(winner, curve=best.curve + latest.curve)
