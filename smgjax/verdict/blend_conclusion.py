"""The end of a blend search: the last fits, and all that comes from the test pairs."""

import dataclasses
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from smgjax.blending.caches import bytes_of
from smgjax.blending.model import Blend
from smgjax.blending.scoring import Fits, Scoring
from smgjax.datasets.holdout import Holdout
from smgjax.metrics.blends import signals_in, terms_of
from smgjax.metrics.tree import Tree
from smgjax.ranking.cold import warm_among_judged
from smgjax.ranking.measures import Measures, PerUser, ndcg
from smgjax.searching.blend.singles import Validated
from smgjax.verdict import sentences
from smgjax.verdict.blend_selection import BlendSelection, Choice
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.records import (
    BlendFacts,
    Comparison,
    Evaluation,
    TermShare,
    Verdict,
    compare,
    unmeasured,
)

_OTHERS = 0.15
"""Signals that the verdict does not need are tested for this share of the time spent so far."""


class BlendConclusion(NamedTuple):
    winner: Evaluation
    verdict: Verdict
    contenders: tuple[Evaluation, ...]
    references: tuple[Evaluation, ...]
    facts: BlendFacts
    model: Blend


class _Tested(NamedTuple):
    items: NDArray[np.int32]
    per_user: PerUser
    seconds: float

    @property
    def means(self) -> Measures:
        return {name: float(values.mean()) for name, values in self.per_user.items()}

    @property
    def scores(self) -> NDArray[np.float64]:
        """As one seed × users."""
        return np.atleast_2d(ndcg(self.per_user))  # type: ignore[arg-type]


def conclude(selection: BlendSelection, choice: Choice, final: Holdout) -> BlendConclusion:
    """Fits the signals anew on the training and validation pairs, and scores the test pairs."""
    study, scheduler = selection.study, selection.scheduler
    scheduler.use_whole_budget()
    with scheduler.stage("Refitting for the test", float):
        scoring = Scoring(Fits(final, study.signals), final.held_out, study.k)
        model = scoring.fits.blend(choice.winner.formula)
        tested = {each.formula: _test(scoring, each.formula) for each in choice.contenders}
        others = [each for each in selection.singles.ranked if each.formula not in tested]
        spare = min(_OTHERS * ((scheduler.budget or 0) - (left := scheduler.left())), left - 1)
        costs = {x.formula: selection.timetable.testing([x.formula]) for x in others}
        for formula in sorted(costs, key=costs.__getitem__):
            if (spare := spare - costs[formula]) > 0:
                tested[formula] = _test(scoring, formula)

    def versus(own: Validated, other: Validated | None) -> Comparison | None:
        if other is None or own.formula == other.formula or own.formula not in tested:
            return None
        differences = tested[own.formula].scores - tested[other.formula].scores
        return compare(str(own.formula), str(other.formula), differences)

    def evaluation(each: Validated) -> Evaluation:
        own = tested.get(each.formula)
        return Evaluation(
            str(each.formula),
            "ok",
            validation=each.measures,
            test=own and own.means,
            seeds=1,
            trainings=selection.singles.settings_tried(each.formula),
            comparison=versus(each, choice.baseline),
        )

    winner, baseline, warm = choice.winner, choice.baseline, warm_among_judged(final)
    main = _main(choice, versus(choice.challenger, baseline))
    single = versus(winner, choice.single)
    lines = _sentences(choice, main, single, versus(winner, choice.previous), f"NDCG@{study.k}")
    cold = [sentences.strangers_line(int((~warm).sum()), len(warm))] * (not warm.all())
    verdict = Verdict(
        **vars(main),
        choice=evaluation(winner if main.outcome == "better" or baseline is None else baseline),
        sentences=(*lines, *cold),
        seeds=1,
        single=single,
        warm_users=int(warm.sum()),
        cold_users=int((~warm).sum()),
    )
    if baseline is not None and winner != baseline and warm.any():
        pair = tested[winner.formula], tested[baseline.formula]
        breakdown = break_down(final, [x.scores for x in pair], [x.items for x in pair], warm)
        verdict = dataclasses.replace(verdict, breakdown=breakdown)
    return BlendConclusion(
        evaluation(winner),
        verdict,
        tuple(map(evaluation, choice.contenders)),
        tuple(evaluation(each) for each in others),
        _facts(choice, model, scoring, tested[winner.formula]),
        model,
    )


def _test(scoring: Scoring, formula: Tree) -> _Tested:
    blend = scoring.fits.blend(formula)
    began, items = time.perf_counter(), scoring.top(blend).items
    seconds = time.perf_counter() - began
    return _Tested(items, scoring.measures(items), seconds)


def _main(choice: Choice, challenger: Comparison | None) -> Comparison:
    """If the baseline won, the gain is 0, and the runner-up shows what could have been told."""
    if choice.baseline is None:
        return unmeasured(str(choice.winner.formula), "dot(u, v)")
    if choice.winner != choice.baseline and challenger:
        return challenger
    itself = unmeasured(*[str(choice.baseline.formula)] * 2)
    detectable = (challenger or itself).detectable
    return dataclasses.replace(itself, interval=(0.0, 0.0), detectable=detectable)


def _sentences(
    choice: Choice,
    main: Comparison,
    single: Comparison | None,
    previous: Comparison | None,
    measure: str,
) -> Iterator[str]:
    if choice.baseline is None:
        yield sentences.no_dot_line(str(choice.winner.formula))
        return
    baseline = sentences.called(main.baseline)
    if choice.winner == choice.baseline:
        tied = ndcg(choice.challenger.measures) > ndcg(choice.baseline.measures)
        yield sentences.kept_line(main, baseline, passed_over=False, tied=tied, tuned=choice.tuned)
    else:
        yield sentences.main_line(main, baseline, measure, how="")
        yield sentences.single_line(single, measure, is_baseline=choice.single == choice.baseline)
    if choice.previous is not None:
        yield sentences.previous_line(str(choice.previous.formula), previous, measure)
    if main.outcome == "better" and not choice.tuned:
        yield sentences.DOT_CLIMBING


def _facts(choice: Choice, model: Blend, scoring: Scoring, tested: _Tested) -> BlendFacts:
    formula, fits = choice.winner.formula, scoring.fits
    fitted = {fits.leaf(each).fitted_as: model.fitted[each].arrays for each in signals_in(formula)}
    return BlendFacts(
        terms=tuple(
            TermShare(str(x), weight, choice.adds.get(x)) for weight, x in terms_of(formula)
        ),
        fit_seconds=sum(fits.seconds[each] for each in fitted),
        users_per_second=len(scoring.users) / tested.seconds,
        megabytes=bytes_of(list(fitted.values())) / 1e6,
        converged=choice.converged,
    )
