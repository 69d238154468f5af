"""Doing jobs: a group's training, with early stopping and pausing, or a signal's fit."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import DeadlineError, Tick, ticking
from smgjax.kernels import sparse
from smgjax.metrics import operators as op
from smgjax.metrics.printing import to_text
from smgjax.metrics.tracing import initial_weights
from smgjax.metrics.trained import with_trained_numbers
from smgjax.metrics.tree import Depends
from smgjax.models.frozen import Frozen
from smgjax.ranking.full import Model, signal_model
from smgjax.signals.contract import BLOCK_FLOATS, Observed, Size
from smgjax.signals.registry import reference_histories
from smgjax.training import resources
from smgjax.training.jobs import Job, Pace, Trial, scored
from smgjax.training.judging import Judge
from smgjax.training.schedules import Schedule
from smgjax.training.trainer import Data, Spec, State, Trainer


class Paused(NamedTuple):
    """A trial's `state`. `best` is what early stopping has seen so far."""

    step: int
    state: State
    best: Trial | None = None


def first_step(job: Job) -> int:
    """Where training can be taken up: where `job.start` stopped, if its state is at hand."""
    start = job.start
    if start is None or start.state is None:
        return 0
    shorter = job.stopping is None and start.epochs <= job.epochs
    return start.state.step if start.status == "unfinished" or shorter else 0


def fit_group(
    schedule: Schedule,
    trainer: Trainer,
    data: Data,
    judge: Judge,
    jobs: Sequence[Job],
    tick: Tick,
) -> list[Trial]:
    """The jobs must share a trainer and a `first_step`. They pause when `tick` raises."""
    step, epoch_steps = first_step(jobs[0]), trainer.epoch_steps(data)
    earlier = [job.start.state for job in jobs if job.start and step]
    best: list[Trial | None] = [each.best for each in earlier] or [None] * len(jobs)
    due = {index: _next_validation(job, best[index]) for index, job in enumerate(jobs)}
    began, calls, rankings = time.perf_counter(), list[tuple[int, float]](), list[float]()
    specs = [to_spec(trainer, job) for job in jobs]
    group = schedule.start(trainer, data, specs, [each.state for each in earlier])

    def validate(index: int) -> Trial:
        job, model = jobs[index], schedule.model(group, index)
        if model.users is None:
            model = Model(*trainer.encoder.apply(None, data.interactions), model.scorer_params)
        per_user, learned = judge(job, model, trainer.scorer, tick), job.candidate.metric
        if per_user is not None and Depends.LEARNED in learned.depends:
            frozen = isinstance(trainer.encoder, Frozen)
            learned = with_trained_numbers(learned, model.scorer_params, weights=frozen)
        return scored(job, due[index], model, per_user, to_text(learned))

    trials: dict[int, Trial] = {}
    with contextlib.suppress(DeadlineError):
        while due:
            epoch = min(due.values())
            while step < epoch * epoch_steps:
                tick(0)
                started, most = time.perf_counter(), _steps_in_a_call(calls)
                group, taken = schedule.advance(group, min(most, epoch * epoch_steps - step))
                step += taken
                calls.append((taken, time.perf_counter() - started))
            ready, started = [index for index in due if due[index] == epoch], time.perf_counter()
            for index, latest in zip(ready, schedule.each(validate, ready), strict=True):
                job = jobs[index]
                best[index] = trial = _better(best[index], latest)
                tired = job.stopping is not None and epoch - trial.epochs >= job.stopping.patience
                if epoch < job.epochs and latest.status == "ok" and not tired:
                    due[index] = _next_validation(job, trial)
                    continue
                del due[index]
                keeps = "state" in job.keep and trial.epochs == epoch
                state = Paused(step, schedule.state(group, index)) if keeps else None
                trials[index] = dataclasses.replace(trial, state=state)
            rankings += [(time.perf_counter() - started) / len(ready)] * len(ready)
    for index in due:
        state = Paused(step, schedule.state(group, index), best[index])
        trials[index] = Trial(jobs[index].candidate, "unfinished", state=state)
    pace = _pace(calls, rankings, time.perf_counter() - began, epoch_steps / len(jobs))
    return [dataclasses.replace(trials[index], pace=pace) for index in range(len(jobs))]


def fit_signal(holdout: Holdout, judge: Judge, job: Job, *, native: bool) -> Trial:
    """A signal that does not suit the data, or does not fit in the memory, is rejected."""
    candidate, signal = job.candidate, job.candidate.signal
    assert signal is not None
    settings = dict(candidate.settings)
    needed = signal.cost(Size.of(holdout.train), **settings).bytes + 40 * BLOCK_FLOATS
    if reason := signal.unsuited(holdout):
        return Trial(candidate, "rejected", note=reason)
    if needed > (usable := resources.usable_host_bytes()):
        return Trial(candidate, "rejected", note=f"it {resources.shortfall(needed, usable)}")
    try:
        began, tick = time.perf_counter(), ticking(job.deadline)
        tick(0)
        with sparse.kernels(native):
            arrays = signal.fit(Observed.of(holdout, tick), **settings)
        fitted = time.perf_counter()
        model = signal_model(arrays, reference_histories(signal, holdout), holdout.train.shape[1])
        per_user = judge(job, model, tick=ticking(job.deadline))
    except DeadlineError:
        return Trial(candidate, "unfinished")
    pace = Pace(epoch=fitted - began, ranking=time.perf_counter() - fitted)
    return dataclasses.replace(scored(job, 1, model, per_user, candidate.name), pace=pace)


def _steps_in_a_call(calls: Sequence[tuple[int, float]]) -> int:
    """A call cannot be interrupted, so calls are kept to about a quarter of a second."""
    return max(1, int(calls[-1][0] / (4 * calls[-1][1] + 1e-6))) if calls else 1


def _pace(
    calls: Sequence[tuple[int, float]], rankings: Sequence[float], seconds: float, steps: float
) -> Pace:
    """The first call and the first ranking may have compiled, so they count only if alone."""
    taken, training = np.sum(calls[1:] or calls or [(1, 0.0)], axis=0).tolist()
    ranking = float(np.mean(rankings[1:] or rankings or [0.0]))
    steady = sum(each for each, _ in calls) * training / taken + len(rankings) * ranking
    return Pace(steps * training / taken, ranking, max(0.0, seconds - steady))


def to_spec(trainer: Trainer, job: Job) -> Spec:
    candidate, weights = job.candidate, None
    if not op.is_named(tree := candidate.metric):
        weights = initial_weights(tree, trainer.dimensions), np.bool_(not tree.written_weights)
    return Spec(
        program=trainer.scorer.encode(candidate.metric),
        rate=np.float32(candidate.rate),
        l2=np.float32(candidate.l2),
        seed=np.uint32(job.seed),
        boost_epochs=np.int32(job.boost_epochs),
        weights=weights,
    )


def _next_validation(job: Job, best: Trial | None) -> int:
    last = best.curve[-1][0] if best else 0
    return job.epochs if job.stopping is None else min(job.epochs, last + job.stopping.every)


def _better(best: Trial | None, latest: Trial) -> Trial:
    """A candidate that diverges is a failure, however well it did before."""
    if best is None or latest.fitness is None or best.fitness is None:
        return latest
    winner = latest if latest.fitness > best.fitness else best
    return dataclasses.replace(winner, curve=best.curve + latest.curve)
