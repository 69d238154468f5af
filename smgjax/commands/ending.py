"""The end of a search: the last trainings, and all that comes from the test pairs."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

from smgjax.commands.choosing import Choices, fresh_seeds, own_seeds
from smgjax.commands.plan import LAST_MARGIN, Plan
from smgjax.commands.references import tested_reference
from smgjax.commands.run_files import rankings
from smgjax.commands.study import Study
from smgjax.commands.workbench import Workbench
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.ranking.cold import warm_among_judged
from smgjax.ranking.full import Model
from smgjax.runs.trec import Ranked
from smgjax.training.judging import make_ranker
from smgjax.training.subsets import limit_judged
from smgjax.verdict import finals, sentences
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.contenders import Field
from smgjax.verdict.finals import Entry
from smgjax.verdict.folds import Differences
from smgjax.verdict.judgement import judge
from smgjax.verdict.records import Evaluation, Verdict, ndcg


@dataclasses.dataclass(frozen=True)
class Ending:
    """The parts of a result that come from the test pairs. `model` is the winner's.

    Attributes:
        ranked: On queries, the rankings that get a run file, by its name.
    """

    winner: Evaluation
    model: Model | None
    verdict: Verdict | None = None
    finalists: tuple[Evaluation, ...] = ()
    contenders: tuple[Evaluation, ...] = ()
    references: tuple[Evaluation, ...] = ()
    differences: Differences | None = None
    ranked: Mapping[str, Ranked] = dataclasses.field(default_factory=dict)


def conclude(
    bench: Workbench, study: Study, plan: Plan, choices: Choices, final: Holdout
) -> Ending:
    """Retrains on the training and validation pairs, and scores the test pairs."""
    final, finalists = limit_judged(final, plan.thrift.judged), choices.finalists
    with bench.progress.stage("Retraining for the test"):
        if finalists:
            found = [each for each in finalists[:-1] if not each.failed]
            best = max(found, key=lambda entry: entry.fitness, default=None)
            if best is None and not study.config.verdict:
                raise SmgjaxError("Every finalist diverged. A lower --rate may help.")
            setup, seeds = study.search_setup(study.development), own_seeds(study)
            wanted = [best.candidate] if best and not study.config.verdict else []
            fit = bench.fit(setup, final, len(finalists) * len(seeds))
            finalists = finals.retrain(fit, finalists, seeds, wanted)
        evaluations = tuple(entry.evaluation() for entry in finalists)
        bench.report_collapses(evaluations)
        if study.config.verdict:
            ending = _verdict(bench, study, plan, choices, final)
            return dataclasses.replace(ending, finalists=evaluations)
        winner = next(entry for entry in finalists if entry.candidate in wanted)
        ranked = dict(zip(["winner"], rankings(setup, final, [winner], ()).values(), strict=False))
        model = winner.tested[0].model
        return Ending(winner.evaluation(), model, finalists=evaluations, ranked=ranked)


def _verdict(
    bench: Workbench, study: Study, plan: Plan, choices: Choices, final: Holdout
) -> Ending:
    roles, entries, k = choices.roles, list(choices.contenders), study.training.k
    assert roles is not None and choices.field is not None
    seeds = fresh_seeds(study, plan)
    if len(seeds) == 1:
        bench.progress.notice("With one seed, the interval covers the users but not the seeds.")
    places, shortened = _affordable(bench, plan, entries, roles.places, choices.field, len(seeds))
    setup, shown = study.verdict_setup(study.development), (roles.winner, roles.baseline)
    tested = finals.retrain(
        bench.fit(setup, final, len(places) * len(seeds)),
        [shortened(entries[place]) for place in places],
        seeds,
        [entries[place].candidate for place in shown],
    )
    for place, entry in zip(places, tested, strict=True):
        entries[place] = entry
        if lost := sum(outcome.status != "ok" for outcome in entry.tested):
            bench.progress.notice(f"{entry.candidate.name} diverged on {lost} seeds, scored as 0.")
    others = [tested_reference(bench, each, final, k) for each in choices.references]
    leader, scores = max(others, key=lambda other: ndcg(other[0].validation))
    warm, twin = warm_among_judged(final, setup.encoder), choices.field.twins.get(roles.winner)
    users = len(warm)
    reference = None if scores is None else (leader.metric, scores)
    verdict, evaluations = judge(entries, roles, reference, users, k, warm=warm, twin=twin)
    bench.report_collapses(evaluations)
    pair = [entries[place] for place in shown]
    cautions = _cautions(plan, verdict, baseline=pair[1]) if warm.any() else []
    verdict = dataclasses.replace(verdict, sentences=(*verdict.sentences, *cautions))
    models = [model for entry in pair if (model := entry.tested[0].model) is not None]
    if roles.winner != roles.baseline and len(models) == 2 and warm.any():
        ranker = make_ranker(setup, final)
        tops = [ranker(e.candidate.metric, m).items for e, m in zip(pair, models, strict=True)]
        breakdown = break_down(final, [entry.per_user(users) for entry in pair], tops, warm)
        verdict = dataclasses.replace(verdict, breakdown=breakdown)
    ranked = rankings(setup, final, pair, [each for each, _ in others])
    names = {pair[1].candidate.name: "baseline", pair[0].candidate.name: "winner"}
    gains = {
        name: pair[0].per_user(users) - entries[place].per_user(users)
        for name, place in (("baseline", roles.baseline), ("hand_made", roles.hand_made))
    }
    return Ending(
        *(evaluations[roles.winner], pair[0].tested[0].model, verdict),
        contenders=tuple(evaluations),
        references=tuple(each for each, _ in others),
        differences=gains,
        ranked={names.get(name, name): each for name, each in ranked.items()},
    )


def _cautions(plan: Plan, verdict: Verdict, baseline: Entry) -> list[str]:
    """The graver way, if any, in which the budget may have sold the baseline short."""
    if baseline.cut_short:
        return [sentences.cut_short_line(baseline.validated[0].epochs)]
    if baseline.climbing and plan.budget is not None and verdict.outcome == "better":
        return [sentences.climbing_line()]
    return []


def _affordable(
    bench: Workbench,
    plan: Plan,
    entries: Sequence[Entry],
    needed: list[int],
    field: Field,
    seeds: int,
) -> tuple[list[int], Callable[[Entry], Entry]]:
    """Which entries are tested, and a function that cuts their epochs alike if time is short."""
    everyone = sorted({*needed, *field.plain})
    if (budget := plan.budget) is None:
        return everyone, lambda entry: entry
    left = bench.checkpoint.once(f"left/{plan.generations}", lambda: budget - bench.elapsed())

    def share(places: list[int]) -> float:
        epochs = seeds * sum(entries[place].validated[0].epochs for place in places)
        return left / (LAST_MARGIN * epochs * plan.epoch_seconds)

    if share(needed) >= 1:
        return everyone if share(everyone) >= 1 else needed, lambda entry: entry
    kept = max(share(needed), 0)
    bench.progress.notice(f"The time budget cut the last trainings to {kept:.0%} of their epochs.")

    def shortened(entry: Entry) -> Entry:
        (outcome,) = entry.validated
        cut = dataclasses.replace(outcome, epochs=max(1, math.floor(kept * outcome.epochs)))
        shorter = entry.cut_short or cut.epochs < outcome.epochs
        return dataclasses.replace(entry, validated=[cut], cut_short=shorter)

    return needed, shortened
