"""All that a search settles on validation: what is done next, and for how long.

The cheapest useful work comes first. Each stage may take a share of the time that is free, which is
what is left less what the test would cost now, by the times measured so far. A training that its
stage stops is paused. One that never ends is left out.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from smgjax.metrics import operators as op
from smgjax.metrics.printing import abridged
from smgjax.metrics.tree import Depends, Tree, two_digits
from smgjax.ranking.measures import judged_users
from smgjax.searching.contracts import steps
from smgjax.searching.scheduler import MARGIN, Scheduler
from smgjax.searching.search import Search, ranked
from smgjax.searching.study import Study
from smgjax.searching.tuning import Climbs, Tuning
from smgjax.signals.contract import Size
from smgjax.signals.registry import REFERENCES
from smgjax.training.jobs import Candidate, Fit, Job, Trial, fit_all
from smgjax.verdict import contenders, finals
from smgjax.verdict.contenders import Field, Roles
from smgjax.verdict.finals import Seeds

SEEDS = 5
"""Of a verdict's last trainings, unless the user has set them."""

_REFERENCES, _FIRST_TRAINING, _BASELINE, _SEARCH, _FINALISTS = 0.15, 0.6, 0.45, 0.4, 0.3
"""The stages' shares of the free time."""
_TEST, _TEST_OF_GIVEN_SEEDS = 0.25, 0.5
"""The share of the budget that is set aside, at most, for more than the test's first seed."""
_LEAST_PASS = 0.03
"""The share of the budget that another pass of searching and tuning needs."""
_TUNING_JOBS = 32
_TUNING, _FRESH = 1, 2


@dataclasses.dataclass
class Selection:
    """It sees the training and validation pairs only. `run` fills it in.

    Attributes:
        test_size: The test's training pairs and users, which its cost is estimated from.
        folds: How many searches share the user's budget.
        references: The tuning of each signal.
        climbs: The tuning of each formula of the `field`.
        finalists: With `study.has_finals`, the best of the search and then the baseline, untuned.
    """

    study: Study
    scheduler: Scheduler
    search: Search
    test_size: tuple[int, int]
    folds: int = 1
    references: Climbs = dataclasses.field(default_factory=dict)
    climbs: Climbs = dataclasses.field(default_factory=dict)
    finalists: Sequence[Seeds] = ()
    field: Field = dataclasses.field(init=False)
    contenders: Sequence[Trial] = ()
    _first: Trial | None = None
    _leading: Sequence[Candidate] = ()
    _left_at_start: float = 0.0

    def run(self) -> None:
        study, budget = self.study, self.scheduler.budget
        self._left_at_start = self.scheduler.left()
        self.field = self._assembled(())
        if study.config.verdict or budget:
            self._tune_references(_REFERENCES)
            self._train_baseline(_FIRST_TRAINING)
        if self._first is not None and self._first.status == "unfinished":
            self._tune_references(1.0)
            self._train_baseline(1.0)
        if self._first is not None and self._first.status == "unfinished":
            return
        if study.config.verdict:
            self._tune("Tuning the baseline", _BASELINE)
        while True:
            self._search()
            if study.has_finals:
                self._train_finalists(_FINALISTS if study.config.verdict else 1.0)
            if study.config.verdict:
                self._enter_challengers()
                self._tune("Tuning the contenders", 1.0)
                self._tune_references(1.0)
            if self.search.ended or self._free() < _LEAST_PASS * (budget or 0):
                break
        if study.config.verdict:
            self._write_numbers()
        for line in self._limits():
            self.scheduler.progress.notice(abridged(line))

    @property
    def roles(self) -> Roles:
        return contenders.assign(self.field, self.contenders, servable=self.study.config.servable)

    @property
    def baseline(self) -> Trial:
        return self.contenders[self.field.baseline] if self.contenders else self.finalists[-1][0]

    @property
    def best_finalist(self) -> Seeds | None:
        """The baseline stands in only if the budget has left out every other."""
        *found, baseline = self.finalists or [()]
        if sound := list(filter(finals.is_sound, found)):
            return max(sound, key=finals.mean_fitness)
        return baseline if baseline and not found and finals.is_sound(baseline) else None

    @property
    def seeds(self) -> list[int]:
        """Those of the last trainings. A verdict's are seeds that nothing was chosen on."""
        training = self.study.training
        if not self.study.config.verdict:
            return list(training.own_seeds)
        return _seeds(training.seed, _FRESH, training.seeds or SEEDS)

    def budget_needed(self) -> float | None:
        """A budget in which the baseline is trained for all of the recipe's epochs, and tested."""
        if self._first is None or not (pace := self._first.pace).epoch:
            return None
        recipe, seconds = self.study.setup.recipe, self._first.seconds
        budget = self.scheduler.budget or 0.0
        if self._first.status == "unfinished":
            seconds = recipe.epochs * (pace.epoch + pace.ranking / recipe.validate_every)
        training = (seconds + pace.compilation) / _FIRST_TRAINING / (1 - _REFERENCES)
        spent = max(0.0, budget - self._left_at_start)
        return math.ceil(two_digits(self.folds * max(MARGIN * (spent + training), 1.5 * budget)))

    @property
    def half_tuned(self) -> list[Tree]:
        climbs = {**self.climbs, **self.references}
        return [tree for tree, climb in climbs.items() if climb.tried and climb.waiting]

    def _limits(self) -> Iterator[str]:
        study, search = self.study, self.search
        if search.generation < 0:
            yield "The time budget left no time to search. Only hand-made metrics took part."
        elif not search.ended and not study.open_ended:
            yield f"The time budget ended the search after generation {search.generation}."
        if self.half_tuned:
            yield f"The time budget ended the tuning of {'; '.join(map(str, self.half_tuned))}."
        if 0 < len(self.finalists) <= min(len(self._leading), study.config.finalists):
            yield "The time budget left out finalists that could not be trained to their end."
        if search.generation >= 0 and study.sample_share < 1:
            yield f"The search loop trains on {study.sample_share:.0%} of the users."
        if study.validation is not study.development:
            yield f"Validation ranks for {self._eval_users:,} of the users, and the test for all."

    def ranking_seconds(self, trial: Trial) -> float:
        """For ranking the tested users."""
        return trial.pace.ranking * self.test_size[1] / self._eval_users

    # The stages.

    def _tune_references(self, share: float) -> None:
        study, tuning = self.study, dataclasses.replace(self._tuning, baseline=None)
        if not self.references:
            self.references = tuning.enter({}, op.named("popularity"))
            unlimited = self.scheduler.make_fit(self.study.setup, study.validation, 1)
            self.references = next(steps(tuning, self.references, unlimited))
            size = Size.of(study.validation.train)
            for each in sorted(REFERENCES.values(), key=lambda x: x.cost(size, **x.defaults).fit):
                if study.config.verdict and not each.unsuited(study.validation):
                    self.references = tuning.enter(self.references, op.named(each.name))
        if tuning.ask(self.references):
            with self._stage("Tuning the reference models", share):
                for climbs in steps(tuning, self.references, self._testable):
                    self.references = climbs
                    self._show_best()

    def _train_baseline(self, share: float) -> None:
        """Alone, so that one model converges as soon as one can."""
        baseline = self.field.formulas[self.field.baseline]
        with self._stage("Training the baseline", share):
            if not self.study.config.verdict:
                self.finalists = self._untuned(())
                self._first = max(self.finalists[0], key=lambda each: each.status == "unfinished")
                return
            self.climbs = self._tuning.enter(self.climbs, baseline)
            (self._first,) = fit_all(self._fit, self._tuning.ask(self.climbs)[:1])
            self._update(self._tuning.tell(self.climbs, [self._first]))

    def _search(self) -> None:
        """It also gets whatever the stages after it are not expected to need."""
        if self.search.ended or (free := self._free()) <= 0:
            return
        count = self.study.config.finalists + len(self.field.hand_made) * self.study.config.verdict
        tried = [trial for climb in self.climbs.values() for trial in climb.tried.values()]
        tuned = sum(each.seconds for each in tried) / max(1, len(self.climbs))
        expected = MARGIN * count * (tuned + (self._first.seconds if self._first else 0))
        share = max(_SEARCH, 1 - expected / free)
        bar = None if self.scheduler.budget else self.study.last_generation + 1
        with self.search.timing(), self._stage("Searching", share, bar) as left:
            self.search.run(left)

    def _train_finalists(self, share: float) -> None:
        with self._stage("Training the finalists", share):
            leading = ranked(self.study, self.search.trials)[: self.study.config.finalists]
            self._leading = list(dict.fromkeys([*leading, *self._leading]))
            *found, baseline = self._untuned(self._leading)
            done = [each for each in found if all(trial.trained for trial in each)]
            self.finalists = [*done[: self.study.config.finalists], baseline]

    def _enter_challengers(self) -> None:
        """Each starts from the baseline's settings, and the baseline from the finalists'."""
        found = ranked(self.study, self.search.trials)
        self.field = field = self._assembled(found)
        raced, leader = ({}, []) if self.study.config.published else (field.finalists, found[:1])
        baseline, climbs = field.formulas[field.baseline], self.climbs
        tuned = climbs[baseline].best_of_each_loss
        for place in [*field.finalists, *range(len(field.formulas))]:
            if (metric := field.formulas[place]) not in climbs:
                firsts = [raced[place]] if place in raced else leader
                climbs = self._tuning.enter(climbs, metric, [*firsts, *tuned])
        self._update(self._tuning.enter(climbs, baseline, [*leader, *raced.values(), *tuned]))

    def _tune(self, title: str, share: float) -> None:
        with self._stage(title, share):
            for climbs in steps(self._tuning, self.climbs, self._testable):
                self._update(climbs)

    def _testable(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Trial]]:
        """A training that ended too late for its test is left out, as one that did not end."""
        trials, left = fit_all(self._fit, jobs), self.scheduler.left()
        for index, trial in enumerate(trials):
            if trial.candidate.signal:
                test = self._first_seed(self.to_be_tested()[0]) + self._signals(trial)
            else:
                test = self._first_seed([trial, self.baseline]) + self._signals()
            yield index, Trial(trial.candidate, "unfinished") if test > left else trial

    def _write_numbers(self) -> None:
        with self.scheduler.stage("Writing in the numbers", lambda: self._reserve(writing=False)):
            validated = [[each] for each in self.contenders]
            written = finals.with_numbers_written(
                self.study.setup, self._fit, validated, [self._tuning.seed]
            )
        self.contenders = [each[0] for each in written]
        self.field = contenders.with_twins(self.field, self.contenders, self.study.twin_of)

    # Time.

    @contextlib.contextmanager
    def _stage(
        self, title: str, share: float, steps: int | None = None
    ) -> Iterator[Callable[[], float]]:
        """Gives a function for the seconds that the stage has left."""
        clock = self.scheduler
        rest = 0.0 if clock.budget is None else self._reserve() + (1 - share) * self._free()
        with clock.stage(title, lambda: max(rest, self._reserve()), steps):
            yield lambda: clock.left() - rest

    def _free(self) -> float:
        return self.scheduler.left() - self._reserve()

    def _reserve(self, *, writing: bool = True) -> float:
        """Seconds for the test: its first seed for certain, and the others up to a share."""
        if (budget := self.scheduler.budget) is None:
            return 0.0
        needed, others = self.to_be_tested()
        pending = needed * (len(self.climbs) > len(needed) == 1)  # A challenger is yet to end.
        tried = [trial for climb in self.climbs.values() for trial in climb.tried.values()]
        compilation = max((each.pace.compilation for each in (*tried, *needed)), default=0)
        numbers = sum(x.seconds for x in needed if writing and Depends.LEARNED in x.tree.depends)
        first = self._first_seed(needed + pending)
        least = MARGIN * (first + self._signals() + 2 * compilation + numbers)
        more = (len(self.seeds) - 1) * (needed + pending) + len(self.seeds) * others
        whole = least + sum(map(self._retraining, more))
        most = budget * (_TEST_OF_GIVEN_SEEDS if self.study.training.seeds else _TEST)
        return max(least, min(whole, most))

    def to_be_tested(self) -> tuple[list[Trial], list[Trial]]:
        """Those that the answer needs, and those that are tested if there is time."""
        untuned = [each[0] for each in self.finalists]
        if not self.study.config.verdict:
            return list((self.best_finalist or ())[:1]), untuned[1:]
        if not self.contenders or self.contenders[self.field.baseline].status != "ok":
            return [], []
        places = self.roles.places
        plain = [self.contenders[place] for place in self.field.plain if place not in places]
        return [self.contenders[place] for place in places], [*plain, *untuned]

    def _first_seed(self, trials: Sequence[Trial]) -> float:
        """Side by side they take as long as the longest. The breakdown ranks once more."""
        longest = max((self._retraining(x) * x.pace.at_once for x in trials), default=0)
        together = max(longest, sum(map(self._retraining, trials)))
        return together + sum(map(self.ranking_seconds, trials))

    def _signals(self, *more: Trial) -> float:
        tried = [trial for climb in self.references.values() for trial in climb.tried.values()]
        slowest = {each.tree: each for each in sorted([*tried, *more], key=self._retraining)}
        return sum(map(self._retraining, slowest.values()))

    def _retraining(self, trial: Trial) -> float:
        growth = self.test_size[0] / max(1, self.study.development.train.nnz)
        return growth * trial.epochs * trial.pace.epoch + self.ranking_seconds(trial)

    # What the stages share.

    @functools.cached_property
    def _tuning(self) -> Tuning:
        study, baseline = self.study, self.field.formulas[self.field.baseline]
        return Tuning(study.setup, study.space, study.probe, tuning_seed(study.seed), baseline)

    @functools.cached_property
    def _fit(self) -> Fit:
        return self.scheduler.fit(self.study.setup, self.study.validation, _TUNING_JOBS)

    @functools.cached_property
    def _eval_users(self) -> int:
        return max(1, len(judged_users(self.study.validation.held_out)))

    def _untuned(self, candidates: Sequence[Candidate]) -> list[Seeds]:
        """What an earlier pass has trained comes from the checkpoint."""
        study, setup, seeds = self.study, self.study.search_setup, self.study.training.own_seeds
        candidates = [*candidates, setup.candidate(study.hand_made.baseline)]
        fit = self.scheduler.fit(setup, study.validation, len(candidates) * len(seeds))
        validated = finals.validate(setup, fit, candidates, seeds)
        return finals.with_numbers_written(setup, fit, validated, seeds)

    def _assembled(self, found: Sequence[Candidate]) -> Field:
        study, earlier = self.study, [*self.field.finalists.values()] if found else ()
        given: Any = {name: getattr(study, name) for name in ("against", "previous", "hand_made")}
        return contenders.assemble(study.probe, found, study.config.finalists, earlier, **given)

    def _update(self, climbs: Climbs) -> None:
        self.climbs = climbs
        self.contenders = [
            climbs[tree].best if tree in climbs else Trial(Candidate(tree), "unfinished")
            for tree in self.field.formulas
        ]
        self._show_best()

    def _show_best(self) -> None:
        trials = [each.best for each in (*self.references.values(), *self.climbs.values())]
        best = max(trials, key=lambda trial: trial.fitness or 0)
        self.scheduler.progress.lead(abridged(best.printed), best.fitness or 0)


def tuning_seed(seed: int) -> int:
    return _seeds(seed, _TUNING, 1)[0]


def _seeds(seed: int, purpose: int, count: int) -> list[int]:
    return np.random.SeedSequence([seed, purpose]).generate_state(count).tolist()
