"""The end of a blend search: the last fits, and all that comes from the test pairs."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from smgjax.blending.caches import bytes_of
from smgjax.blending.model import Blend
from smgjax.blending.scoring import Fits, Scoring
from smgjax.datasets.holdout import Holdout
from smgjax.metrics.blends import label_of, signals_in, terms_of
from smgjax.ranking.cold import warm_among_judged
from smgjax.ranking.full import Ranking
from smgjax.ranking.measures import ndcg
from smgjax.searching.blend.singles import Validated
from smgjax.verdict import given_models, sentences
from smgjax.verdict.blend_selection import BlendSelection, Choice
from smgjax.verdict.blend_tests import Tested, Tests
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.folds import Differences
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
    """`rankings` are those of the test queries, by the names of their run files."""

    winner: Evaluation
    verdict: Verdict
    contenders: tuple[Evaluation, ...]
    references: tuple[Evaluation, ...]
    facts: BlendFacts
    model: Blend
    rankings: Mapping[str, Ranking]
    differences: Differences | None


def conclude(selection: BlendSelection, choice: Choice, final: Holdout) -> BlendConclusion:
    """Fits the signals anew on the test's training pairs, and scores the test pairs."""
    study, scheduler = selection.study, selection.scheduler
    winner, baseline, measure = choice.winner, choice.baseline, f"NDCG@{study.k}"
    scheduler.use_whole_budget()
    with scheduler.stage("Refitting for the test", float):
        tests = Tests(Scoring(Fits(final, study.signals), final.held_out, study.k))
        model = tests.scoring.fits.blend(winner.formula)
        others = _test_all(selection, choice, tests)
        leaks = list(given_models.leaks(selection.singles, tests))
    covered = given_models.covered(baseline and baseline.formula, tests.scoring)

    def versus(own: Validated, other: Validated | None) -> Comparison | None:
        if other is None or own.formula == other.formula or own.formula not in tests.done:
            return None
        names = str(own.formula), str(other.formula)
        differences = tests.of(own.formula).scores - tests.of(other.formula).scores
        if other == baseline and covered is not None:
            differences = differences[:, covered]
        return compare(*names, differences) if differences.size else unmeasured(*names)

    def evaluation(each: Validated) -> Evaluation:
        own = tests.done.get(each.formula)
        return Evaluation(
            str(each.formula),
            "ok",
            validation=each.measures,
            test=own and own.means,
            seeds=1,
            trainings=selection.singles.settings_tried(each.formula),
            comparison=versus(each, baseline),
        )

    warm = warm_among_judged(final) | final.has_given(final.train.shape[0])[tests.scoring.users]
    main, single = _main(choice, versus(choice.challenger, baseline)), versus(winner, choice.single)
    lines = list(_sentences(choice, main, single, versus(winner, choice.previous), measure))
    unsupervised = choice.unsupervised and evaluation(choice.unsupervised)
    if unsupervised:
        judged = (x.operator.name for x in signals_in(winner.formula) if study.is_supervised(x))
        called = sentences.called(main.baseline)
        lines.append(sentences.supervised_line(sorted({*judged}), unsupervised, called, measure))
    coverage = None
    if baseline is not None and covered is not None:
        coverage = given_models.coverage(winner.formula, baseline.formula, covered, tests)
        lines.append(sentences.coverage_line(coverage, len(covered), measure))
        lines += given_models.cautions(baseline.formula, covered, tests)
    for line in leaks:
        scheduler.progress.notice(line)
    cold = [sentences.strangers_line(int((~warm).sum()), len(warm))] * (not warm.all())
    verdict = Verdict(
        **vars(main),
        choice=evaluation(winner if main.outcome == "better" or baseline is None else baseline),
        sentences=(*lines, *leaks, *cold),
        seeds=1,
        single=single,
        warm_users=int(warm.sum()),
        cold_users=int((~warm).sum()),
        covered=coverage,
        unsupervised=unsupervised,
        leak=bool(leaks),
    )
    pair = [tests.of(each.formula) for each in (winner, baseline) if each]
    among = warm if covered is None else covered
    if baseline is not None and winner != baseline and among.any():
        tops = [each.top.items[:, : study.k] for each in pair]
        breakdown = break_down(final, [each.scores for each in pair], tops, among)
        verdict = dataclasses.replace(verdict, breakdown=breakdown)
    return BlendConclusion(
        evaluation(winner),
        verdict,
        tuple(map(evaluation, choice.contenders)),
        tuple(evaluation(each) for each in others),
        _facts(choice, model, tests.scoring, pair[0]),
        model,
        _rankings(selection, choice, tests) if final.by_query else {},
        {"baseline": pair[0].scores - pair[1].scores} if baseline else None,
    )


def _test_all(selection: BlendSelection, choice: Choice, tests: Tests) -> list[Validated]:
    """Gives the signals that are no contenders. What the user gave is tested whatever it costs."""
    for each in choice.contenders:
        tests.of(each.formula)
    others = [each for each in selection.singles.ranked if each.formula not in tests.done]
    given, scheduler = set(map(label_of, selection.study.given)), selection.scheduler
    for each in (x for x in others if label_of(x.leaf) in given):
        tests.of(each.formula)
    spare = min(_OTHERS * ((scheduler.budget or 0) - (left := scheduler.left())), left - 1)
    waiting = (each.formula for each in others if each.formula not in tests.done)
    costs = {formula: selection.timetable.testing([formula]) for formula in waiting}
    for formula in sorted(costs, key=costs.__getitem__):
        if (spare := spare - costs[formula]) > 0:
            tests.of(formula)
    return others


def _rankings(selection: BlendSelection, choice: Choice, tests: Tests) -> dict[str, Ranking]:
    named = {label_of(x.leaf).replace(" of ", "-"): x.formula for x in selection.singles.ranked}
    roles = ("winner", "baseline", "unsupervised")
    named |= {role: each.formula for role in roles if (each := getattr(choice, role))}
    others = {"bm25": named.pop("lexical", None), "rrf": selection.study.fusion}
    return {n: tests.of(x).top for n, x in (named | others).items() if x and x in tests.done}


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


def _facts(choice: Choice, model: Blend, scoring: Scoring, tested: Tested) -> BlendFacts:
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
