"""What follows the search loop. Every choice is made on validation before the test is opened."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from smgjax.commands.plan import MARGIN, TESTED, Plan, has_finals
from smgjax.commands.references import skipped, tested_reference, tuned_reference
from smgjax.commands.run_files import rankings
from smgjax.commands.study import Study
from smgjax.commands.workbench import Workbench
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.ranking.full import Model
from smgjax.ranking.measures import judged_users
from smgjax.runs.trec import Ranked
from smgjax.searching.contracts import Trial
from smgjax.training import references
from smgjax.training.jobs import Candidate
from smgjax.training.population import make_ranker
from smgjax.training.setup import Setup
from smgjax.training.subsets import limit_judged, sample_users
from smgjax.verdict import contenders, finals, sentences, tuning
from smgjax.verdict.breakdown import break_down
from smgjax.verdict.contenders import Field, Roles
from smgjax.verdict.finals import Entry
from smgjax.verdict.folds import Differences
from smgjax.verdict.judgement import judge
from smgjax.verdict.records import Evaluation, Verdict, ndcg

_TUNING, _FRESH = 1, 2
_LAST_MARGIN = MARGIN**2
"""Nothing can cut the last trainings once they have begun."""


@dataclasses.dataclass(frozen=True)
class Choices:
    """All that was settled on validation."""

    finalists: Sequence[Entry] = ()
    field: Field | None = None
    contenders: Sequence[Entry] = ()
    roles: Roles | None = None
    references: Sequence[Evaluation] = ()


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


def choose(bench: Workbench, study: Study, plan: Plan, trials: Sequence[Trial]) -> Choices:
    ranked = list(dict.fromkeys(trial.candidate for trial in study.definition.ranked(trials)))
    development = limit_judged(study.development, plan.thrift.judged)
    finalists: Sequence[Entry] = ()
    if has_finals(study.config):
        setup = study.search_setup(development, plan.thrift)
        candidates = [*ranked[: plan.thrift.finalists], setup.candidate(study.usual.baseline)]
        with bench.progress.stage("Training the finalists"):
            fit = bench.fit(setup, development, len(candidates) * len(_own_seeds(study)))
            finalists = finals.validate(setup, fit, candidates, _own_seeds(study))
        finalists = _marked(study.search_setup(development), plan, finalists)
    if not study.config.verdict:
        return Choices(finalists)
    field = contenders.assemble(
        study.probe, ranked, plan.thrift.finalists, study.against, study.earlier.winner, study.usual
    )
    hints = [] if study.definition.published else [*ranked[:1], *field.finalists]
    with bench.progress.stage("Tuning the finalists and the baselines"):
        entries = _tune(bench, study, plan, field, hints)
    with bench.progress.stage("Tuning the reference models"):
        names = references.suited(development)
        others = [_reference(bench, study, plan, name, development) for name in names]
    if plan.thrift.share < 1:
        with bench.progress.stage("Validating on all users"):
            entries = _on_all_users(bench, study, plan, entries, development)
    entries = _marked(study.verdict_setup(development), plan, entries)
    roles = contenders.assign(field, entries, servable=study.config.servable)
    return Choices(finalists, field, entries, roles, others)


def _marked(whole: Setup, plan: Plan, entries: Sequence[Entry]) -> list[Entry]:
    """Marks those that the budget stopped at their best epoch, short of what `whole` allows."""

    def cut_short(entry: Entry) -> bool:
        most = whole.shortened(whole.full_job(entry.candidate, 0)).epochs
        return plan.budget is not None and any(
            each.curve and each.epochs == each.curve[-1][0] < most for each in entry.validated
        )

    return [dataclasses.replace(entry, cut_short=cut_short(entry)) for entry in entries]


def _tune(
    bench: Workbench, study: Study, plan: Plan, field: Field, hints: Sequence[Candidate]
) -> list[Entry]:
    thrift, (seed,) = plan.thrift, _seeds(study, _TUNING, 1)
    sample = limit_judged(sample_users(study.development, thrift.share), thrift.judged)
    setup, at_once = study.verdict_setup(sample, thrift.on_sample()), 4 * len(field.formulas)
    starts = [
        tuning.starting_points(setup, study.probe, study.freedom, tree, hints)
        for tree in field.formulas
    ]
    # Rounds beyond the plan leave room for the reference models, where those can fit at all.
    whole = limit_judged(study.development, thrift.judged)
    costs = (references.cost(name, whole) for name in references.suited(sample))
    spare = sum(each for each in costs if each < plan.testing_seconds)
    began, done = bench.elapsed(), sum(map(len, starts))

    def go_on(number: int, trainings: int) -> bool:
        nonlocal done
        needed = trainings * (bench.elapsed() - began) / done
        done += trainings
        # After a sample, any time left belongs to the trainings on all users.
        if number > (tuning.ROUNDS if thrift.share >= 1 else thrift.rounds):
            return False
        needed += spare * (number > thrift.rounds)
        if not (allowed := _allows(bench, plan, f"tuning/{number}", needed)):
            bench.progress.notice(f"The time budget ended the tuning before its round {number}.")
        return allowed

    return tuning.tune(setup, bench.fit(setup, sample, at_once), study.freedom, starts, seed, go_on)


def _on_all_users(
    bench: Workbench, study: Study, plan: Plan, entries: Sequence[Entry], whole: Holdout
) -> list[Entry]:
    """Validates what was tuned on a sample, for as many epochs as the test can repeat."""
    setup, tuned = study.verdict_setup(whole, plan.thrift), [entry.candidate for entry in entries]
    if (budget := plan.budget) is not None:
        trainings = len(tuned) + _LAST_MARGIN * TESTED * len(_fresh_seeds(study, plan))
        left = bench.checkpoint.once(f"whole/{plan.generations}", lambda: budget - bench.elapsed())
        if (most := max(1, int(left / (trainings * plan.epoch_seconds)))) < setup.recipe.epochs:
            bench.progress.notice(f"The time budget ended trainings on all users at epoch {most}.")
            recipe = dataclasses.replace(setup.recipe, epochs=most)
            setup = dataclasses.replace(setup, recipe=recipe)
    fit = bench.fit(setup, whole, len(tuned))
    confirmed = finals.validate(setup, fit, tuned, _seeds(study, _TUNING, 1))
    return [
        dataclasses.replace(entry, validated=new.validated)
        for entry, new in zip(entries, confirmed, strict=True)
    ]


def _reference(
    bench: Workbench, study: Study, plan: Plan, name: str, development: Holdout
) -> Evaluation:
    if not _allows(bench, plan, name, references.cost(name, development)):
        return skipped(bench, name, "it does not fit in the time budget")
    return tuned_reference(bench, name, development, study.training.k)


def _allows(bench: Workbench, plan: Plan, name: str, seconds: float) -> bool:
    """Whether there is time for that, and for the last trainings after it."""
    budget, needed = plan.budget, MARGIN * (seconds + plan.testing_seconds)
    return budget is None or bench.checkpoint.once(
        f"allows/{plan.generations}/{name}", lambda: bench.elapsed() + needed <= budget
    )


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
            setup, seeds = study.search_setup(study.development), _own_seeds(study)
            wanted = [best.candidate] if best and not study.config.verdict else []
            fit = bench.fit(setup, final, len(finalists) * len(seeds))
            finalists = finals.retrain(fit, finalists, seeds, wanted)
        evaluations = tuple(entry.evaluation() for entry in finalists)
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
    seeds = _fresh_seeds(study, plan)
    if len(seeds) == 1:
        bench.progress.notice("With one seed, the interval covers the users but not the seeds.")
    needed = sorted({place for place in vars(roles).values() if place is not None})
    places, shortened = _affordable(bench, plan, entries, needed, choices.field, len(seeds))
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
    users = len(judged_users(final.held_out))
    reference = None if scores is None else (leader.metric, scores)
    verdict, evaluations = judge(entries, roles, reference, users, k)
    pair = [entries[place] for place in shown]
    cautions = _cautions(plan, verdict, baseline=pair[1])
    verdict = dataclasses.replace(verdict, sentences=(*verdict.sentences, *cautions))
    models = [model for entry in pair if (model := entry.tested[0].model) is not None]
    if roles.winner != roles.baseline and len(models) == 2:
        ranker = make_ranker(setup, final)
        tops = [ranker(e.candidate.metric, m).items for e, m in zip(pair, models, strict=True)]
        breakdown = break_down(final, [entry.per_user(users) for entry in pair], tops)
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
        return left / (_LAST_MARGIN * epochs * plan.epoch_seconds)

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


def _own_seeds(study: Study) -> range:
    return range(study.training.seed, study.training.seed + (study.training.seeds or 1))


def _fresh_seeds(study: Study, plan: Plan) -> list[int]:
    return _seeds(study, _FRESH, study.training.seeds or plan.thrift.seeds)


def _seeds(study: Study, purpose: int, count: int) -> list[int]:
    """Seeds that nothing was chosen on."""
    return np.random.SeedSequence([study.training.seed, purpose]).generate_state(count).tolist()
