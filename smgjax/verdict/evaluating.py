"""Scoring metrics that the user names: validate each, and then train it anew for the test."""

import dataclasses
from collections.abc import Callable, Sequence

from smgjax.blending.encoders import all_signals
from smgjax.blending.jobs import with_blends
from smgjax.blending.leaves import Signals
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.tree import Tree
from smgjax.progress import Progress
from smgjax.ranking.cold import warm_among_judged
from smgjax.searching.screening import with_gradient
from smgjax.searching.tuning import Tuning, tune
from smgjax.training.config import TrainingConfig
from smgjax.training.jobs import Fit, Trial, fit_all, signal_of
from smgjax.training.search_space import search_space
from smgjax.training.setup import Setup
from smgjax.verdict import finals, sentences
from smgjax.verdict.finals import Seeds


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """A reference model is always tuned, a blend never, and a trained formula if that is asked."""

    setup: Setup
    training: TrainingConfig
    make_training: Callable[[Setup, Holdout, int], Fit]
    progress: Progress

    @property
    def signals(self) -> Signals:
        return all_signals(self.training, self.setup.compute)

    def make_fit(self, setup: Setup, holdout: Holdout, usual_jobs: int) -> Fit:
        fit = self.make_training(setup, holdout, usual_jobs)
        return with_blends(fit, setup, holdout, self.signals)

    def validate(self, development: Holdout, metrics: Sequence[Tree], tuned: bool) -> list[Seeds]:
        setup, seeds = self.setup, self.training.own_seeds
        if not all(map(is_blend, metrics)):
            check_validation(setup, development, self.progress)
        fit = self.make_fit(setup, development, len(metrics) * len(seeds))
        probe = make_probe(setup.language, setup.dimensions)
        candidates = {x: dataclasses.replace(setup.candidate(x), metric=x) for x in metrics}
        blends = [metric for metric in metrics if is_blend(metric)]
        if blends and tuned:
            self.progress.notice("--tune leaves a formula of signals as it is. A search tunes one.")
        for metric, candidate in candidates.items():
            if metric in blends:
                continue
            if isinstance(reason := op.is_named(metric) or with_gradient(probe)(candidate), str):
                self.progress.notice(f"{candidate.name} cannot learn: {reason}.")
        best: dict[Tree, Trial] = {}
        if climbing := [
            metric for metric in metrics if (tuned and metric not in blends) or signal_of(metric)
        ]:
            tuning = Tuning(setup, search_space(self.training, setup, development), probe, seeds[0])
            with self.progress.stage("Tuning"):
                best = dict(zip(climbing, tune(tuning, fit, climbing), strict=True))
            candidates |= {metric: trial.candidate for metric, trial in best.items()}
        if blends:
            with self.progress.stage("Fitting the signals"):
                jobs = [setup.full_job(candidates[metric], 0) for metric in blends]
                best |= dict(zip(blends, fit_all(fit, jobs), strict=True))
        trained = [metric for metric in metrics if not candidates[metric].untrained]
        with self.progress.stage("Training"):
            validated = finals.validate(setup, fit, [candidates[x] for x in trained], seeds)
        found: dict[Tree, Seeds] = {metric: [trial] for metric, trial in best.items()}
        for metric, own in zip(trained, validated, strict=True):
            count = best[metric].trainings if metric in best else 1
            found[metric] = [dataclasses.replace(trial, trainings=count) for trial in own]
        return [found[metric] for metric in metrics]

    def test(self, dataset: Dataset, validated: Sequence[Seeds]) -> list[Seeds]:
        """On queries, each keeps its first model, for a run file."""
        seeds = self.training.own_seeds
        jobs = [finals.final_jobs(each, seeds, keeps_model=dataset.by_query) for each in validated]
        with self.progress.stage("Retraining for the test"):
            fit = self.make_fit(self.setup, dataset.final(), sum(map(len, jobs)))
            return finals.fit_each(fit, jobs)


def check_validation(setup: Setup, development: Holdout, progress: Progress) -> None:
    if not warm_among_judged(development, setup.encoder).any():
        progress.notice(sentences.ALL_COLD_ON_VALIDATION)
