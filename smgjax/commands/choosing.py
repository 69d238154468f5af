"""What is settled on validation after the search loop, before the test is opened."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from smgjax.commands.plan import LAST_MARGIN, MARGIN, TESTED, Plan, has_finals
from smgjax.commands.references import skipped, tuned_reference
from smgjax.commands.study import Study
from smgjax.commands.workbench import Workbench
from smgjax.datasets.holdout import Holdout
from smgjax.searching.contracts import Trial
from smgjax.training import references
from smgjax.training.freedom import Freedom, for_all_users
from smgjax.training.jobs import Candidate
from smgjax.training.setup import Setup
from smgjax.training.subsets import limit_judged, sample_users
from smgjax.verdict import contenders, finals, tuning
from smgjax.verdict.contenders import Field, Roles
from smgjax.verdict.finals import Entry
from smgjax.verdict.records import Evaluation

_TUNING, _FRESH = 1, 2


@dataclasses.dataclass(frozen=True)
class Choices:
    """All that was settled on validation."""

    finalists: Sequence[Entry] = ()
    field: Field | None = None
    contenders: Sequence[Entry] = ()
    roles: Roles | None = None
    references: Sequence[Evaluation] = ()


def choose(bench: Workbench, study: Study, plan: Plan, trials: Sequence[Trial]) -> Choices:
    ranked = list(dict.fromkeys(trial.candidate for trial in study.definition.ranked(trials)))
    development = limit_judged(study.development, plan.thrift.judged)
    finalists: Sequence[Entry] = ()
    bench.check_validation(study.search_setup(development), development)
    if has_finals(study.config):
        setup = study.search_setup(development, plan.thrift)
        candidates = [*ranked[: plan.thrift.finalists], setup.candidate(study.usual.baseline)]
        with bench.progress.stage("Training the finalists"):
            fit = bench.fit(setup, development, len(candidates) * len(own_seeds(study)))
            finalists = finals.validate(setup, fit, candidates, own_seeds(study))
            finalists = finals.with_numbers_written(setup, fit, finalists, own_seeds(study))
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
            entries = _on_all_users(bench, study, plan, field, entries, development)
    setup = study.verdict_setup(development)
    entries = _marked(setup, plan, entries)
    twin_of = functools.partial(study.usual.twin_of, study.probe, frozen=setup.frozen)
    field = contenders.with_twins(field, entries, twin_of)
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
    thrift, seed = plan.thrift, tuning_seed(study.training.seed)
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

    fit = bench.fit(setup, sample, at_once)
    tuned = tuning.tune(setup, fit, study.freedom, starts, seed, go_on)
    return finals.with_numbers_written(setup, fit, tuned, [seed])


def _on_all_users(
    bench: Workbench,
    study: Study,
    plan: Plan,
    field: Field,
    entries: Sequence[Entry],
    whole: Holdout,
) -> list[Entry]:
    """Validates what was tuned on a sample. Those to be tested then climb along the L2 strength."""
    last = LAST_MARGIN * TESTED * len(fresh_seeds(study, plan))
    setup = _repeatable(bench, plan, study.verdict_setup(whole, plan.thrift), len(entries) + last)
    fit, seed = bench.fit(setup, whole, len(entries)), tuning_seed(study.training.seed)
    freedom = Freedom((), tuple(axis for axis in study.freedom.axes if axis == "l2"))
    carried = [for_all_users(each.candidate, setup, freedom, plan.thrift.share) for each in entries]
    confirmed = finals.validate(setup, fit, carried, [seed])

    def go_on(number: int, trainings: int) -> bool:
        seconds = (MARGIN * trainings + last) * setup.recipe.epochs * plan.epoch_seconds
        return number <= tuning.ROUNDS and _has_time(bench, plan, f"whole/{number}", seconds)

    places = contenders.assign(field, confirmed, servable=study.config.servable).places
    tried = [{carried[place]: confirmed[place].validated[0]} for place in places]
    climbed = dict(zip(places, tuning.climb(setup, fit, freedom, tried, seed, go_on), strict=True))
    return [climbed.get(place, new).after(entries[place]) for place, new in enumerate(confirmed)]


def _repeatable(bench: Workbench, plan: Plan, setup: Setup, trainings: float) -> Setup:
    """The setup with no more epochs than the time left allows for that many trainings."""
    if (budget := plan.budget) is None:
        return setup
    left = bench.checkpoint.once(f"whole/{plan.generations}", lambda: budget - bench.elapsed())
    if (most := max(1, int(left / (trainings * plan.epoch_seconds)))) >= setup.recipe.epochs:
        return setup
    bench.progress.notice(f"The time budget ended trainings on all users at epoch {most}.")
    return dataclasses.replace(setup, recipe=dataclasses.replace(setup.recipe, epochs=most))


def _reference(
    bench: Workbench, study: Study, plan: Plan, name: str, development: Holdout
) -> Evaluation:
    if not _allows(bench, plan, name, references.cost(name, development)):
        return skipped(bench, name, "it does not fit in the time budget")
    return tuned_reference(bench, name, development, study.training.k)


def _allows(bench: Workbench, plan: Plan, name: str, seconds: float) -> bool:
    """Whether there is time for that, and for the last trainings after it."""
    return _has_time(bench, plan, name, MARGIN * (seconds + plan.testing_seconds))


def _has_time(bench: Workbench, plan: Plan, name: str, seconds: float) -> bool:
    budget = plan.budget
    return budget is None or bench.checkpoint.once(
        f"allows/{plan.generations}/{name}", lambda: bench.elapsed() + seconds <= budget
    )


def own_seeds(study: Study) -> range:
    return range(study.training.seed, study.training.seed + (study.training.seeds or 1))


def fresh_seeds(study: Study, plan: Plan) -> list[int]:
    return _seeds(study.training.seed, _FRESH, study.training.seeds or plan.thrift.seeds)


def tuning_seed(seed: int) -> int:
    return _seeds(seed, _TUNING, 1)[0]


def _seeds(seed: int, purpose: int, count: int) -> list[int]:
    """Seeds that nothing was chosen on."""
    return np.random.SeedSequence([seed, purpose]).generate_state(count).tolist()
