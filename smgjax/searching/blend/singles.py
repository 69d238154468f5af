"""Each signal by itself: tried, tuned and ranked on validation."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from smgjax.blending.encoders import encoder_leaf
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, label_of, signals_in, with_settings
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import Measures, ndcg
from smgjax.searching.blend.climbing import climb
from smgjax.searching.blend.study import BlendStudy
from smgjax.searching.blend.timing import Timetable
from smgjax.searching.blend.validation import Validation
from smgjax.searching.contracts import last_state
from smgjax.searching.study import Study
from smgjax.searching.tuning import Tuning
from smgjax.training.jobs import Candidate, Trial, fit_all

_WITHIN_REACH, _MOST_TUNED = 0.8, 3
"""A signal is tuned alone if it scores this share of the best one, and is among so many."""
_TRAININGS, _WITHOUT_KERNELS = 3, 10
"""An encoder costs about so many usual trainings, and in pure JAX so many times that."""
_JOBS_AT_ONCE = 32
_NOT_TUNED_AMONG_THE_BEST = (*op.EMBEDDING_SIGNALS, "today", "run", "lexical")
"""The dot product has its own turn, and what the user gave stays as it is."""


class Validated(NamedTuple):
    """A formula as it would be served, and its measures on validation."""

    formula: Tree
    measures: Measures

    @property
    def leaf(self) -> Tree:
        """Of a signal alone."""
        return with_settings(signals_in(self.formula)[0], {METRIC: None})


@dataclasses.dataclass(eq=False)
class Singles:
    """Each method that does work does it within the timetable's present stage.

    Attributes:
        tuned: The signals that were tuned to the end. Those `half_tuned` were cut short.
    """

    study: BlendStudy
    validation: Validation
    timetable: Timetable
    record: Callable[[Sequence[Trial]], None]
    tuned: set[str] = dataclasses.field(default_factory=set)
    half_tuned: set[str] = dataclasses.field(default_factory=set)

    @property
    def ranked(self) -> list[Validated]:
        """Each signal at its best settings, the best first."""
        best, scored = dict[str, Tree](), self.validation.alone
        for leaf in sorted(scored, key=lambda each: -ndcg(scored[each])):
            best.setdefault(label_of(leaf), leaf)
        return list(map(self.validated, best.values()))

    def validated(self, leaf: Tree) -> Validated:
        return Validated(self._as_formula(leaf), self.validation.alone[leaf])

    @property
    def best(self) -> Validated:
        """Of those that the search may use."""
        return next((x for x in self.ranked if self.study.allows(x.leaf)), self.ranked[0])

    @property
    def dot(self) -> Validated | None:
        """The best dot product."""
        return next((x for x in self.ranked if x.leaf.operator.name in op.DOT_SIGNALS), None)

    @property
    def untried(self) -> list[str]:
        tried = {x.operator.name for x in (*self.validation.alone, *self.validation.refused)}
        return sorted({each.name for each in self.study.chosen} - tried)

    def settings_tried(self, formula: Tree) -> int:
        labels = list(map(label_of, signals_in(formula)))
        return max(1, sum([label_of(leaf)] == labels for leaf in self.validation.alone))

    def score(self, leaf: Tree, *, sure: bool = False) -> float | None:
        """None if there is no time for it, and 0 if it cannot be had."""
        validation = self.validation
        if leaf not in validation.alone:
            in_time = sure or self.timetable.can_try(leaf, validation.users)
            if not in_time or not (measures := validation.single(leaf)):
                return 0.0 if leaf in validation.refused else None
            self.record([Trial(Candidate(self._as_formula(leaf)), "ok", ndcg(measures))])
        return ndcg(validation.alone[leaf])

    def try_each(self) -> None:
        for leaf in self.study.starts(self.validation.scoring.fits):
            self.score(leaf)

    def tune_dot(self) -> None:
        if (first := self.study.first_dot) is None:
            return
        self.score(first)
        for each in self.ranked:
            if each.formula.operator is first.operator:
                self._climb(each, thorough=True)

    def tune_best(self) -> None:
        """The cheapest first."""
        bar = _WITHIN_REACH * ndcg(self.best.measures)
        others = (x for x in self.ranked if x.leaf.operator.name not in _NOT_TUNED_AMONG_THE_BEST)
        near = [each for each in others if ndcg(each.measures) >= bar][:_MOST_TUNED]
        for each in sorted(near, key=lambda each: self.timetable.paces.price([each.leaf])):
            self._climb(each, thorough=False)

    def trained_encoder(self, study: Study) -> Tree | None:
        """Its leaf. One that was not named is trained if that is quick, and tuned if it leads."""
        named, usual = self.study.named_encoder, encoder_leaf(study.training)
        trainings = _TRAININGS * (1 if self.study.route.has_kernels else _WITHOUT_KERNELS)
        if not named and trainings * self.timetable.paces.of(usual).fit > self.timetable.left():
            return None
        fit = self.timetable.scheduler.fit(study.setup, study.validation, _JOBS_AT_ONCE)
        tuning = Tuning(study.setup, study.space, study.probe, study.seed)
        state = tuning.enter(tuning.init(), DOT)
        (best,) = fit_all(fit, tuning.ask(state)[:1])
        bar = ndcg(self.dot.measures) if self.dot else 0
        if best.trained and (named or (best.fitness or 0) > bar):
            tuned = last_state(tuning, tuning.tell(state, [best]), fit)[DOT]
            best = tuned.best
            (self.half_tuned if tuned.waiting else self.tuned).add(usual.operator.name)
        return encoder_leaf(study.training, best) if best.status == "ok" else None

    def limits(self) -> Iterator[str]:
        yield from (f"Left out: {x}" for x in dict.fromkeys(self.validation.refused.values()))
        if self.untried:
            yield f"The time budget left out these signals: {', '.join(self.untried)}."
        if self.half_tuned:
            yield f"The time budget ended the tuning of {', '.join(sorted(self.half_tuned))}."

    def _climb(self, single: Validated, *, thorough: bool) -> None:
        leaf = self.validation.scoring.fits.leaf(single.leaf)
        if (name := label_of(leaf.tree)) in self.tuned:
            return
        data, most = self.study.development, self.timetable.most_work
        if climb(leaf, data, self.score, most_work=most, thorough=thorough).finished:
            self.tuned.add(name)
        (self.half_tuned.discard if name in self.tuned else self.half_tuned.add)(name)

    def _as_formula(self, leaf: Tree) -> Tree:
        """A bare name would be a baseline's, which is tuned anew where it is given."""
        if leaf.operator.name in op.EMBEDDING_SIGNALS:
            metric = self.validation.scoring.fits.leaf(leaf).usual_metric
            return with_settings(leaf, {METRIC: metric})
        return op.Z(leaf) if op.is_named(leaf) or leaf.operator in op.FEATURES else leaf
