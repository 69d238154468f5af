"""From the test scores of the contenders to a verdict."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.tree import Tree
from smgjax.training.jobs import Trial
from smgjax.verdict import finals, sentences
from smgjax.verdict.contenders import Roles, by_merit
from smgjax.verdict.finals import Seeds
from smgjax.verdict.records import Comparison, Evaluation, Verdict, compare, unmeasured


def judge(
    validated: Sequence[Trial],
    tested: Mapping[int, Seeds],
    roles: Roles,
    *,
    reference: Trial,
    warm: NDArray[np.bool_],
    k: int,
    twin: Tree | None = None,
    unfinished: Collection[int] = (),
) -> tuple[Verdict, list[Evaluation]]:
    """The verdict, and each contender beside the baseline. Every role must have been tested.

    Args:
        reference: The best reference model's test.
        warm: For each tested user, whether a formula serves them.
        twin: The hand-made metric that the winner is in another form.
        unfinished: The places of those whose tuning ended with settings still to try.
    """
    served, users, names = int(warm.sum()), len(warm), [each.candidate.name for each in validated]
    scores = {place: finals.per_user(own, users) for place, own in tested.items()}

    def versus(place: int, other: int) -> Comparison | None:
        if place == other or place not in scores:
            return None
        return compare(names[place], names[other], scores[place] - scores[other], warm)

    evaluations = [
        dataclasses.replace(
            finals.evaluation([trial], tested.get(place, ())),
            comparison=versus(place, roles.baseline),
        )
        for place, trial in enumerate(validated)
    ]
    baseline, measure = sentences.called(names[roles.baseline]), f"NDCG@{k}"
    itself = unmeasured(names[roles.baseline], names[roles.baseline])
    itself = dataclasses.replace(itself, interval=(0.0, 0.0))
    main = versus(roles.challenger, roles.baseline) or itself
    baseline_won = roles.winner == roles.baseline
    if main is itself:
        lines = [sentences.unopposed_line(baseline)]
    elif baseline_won:
        lines = [_kept_line(validated, roles.baseline, main, tuned=not unfinished)]
        main = dataclasses.replace(itself, detectable=main.detectable)
    else:
        lines = [sentences.main_line(main, baseline, measure)]
    hand_made = versus(roles.winner, roles.hand_made)
    if twin is not None and not baseline_won:
        lines.append(sentences.twin_line(twin))
    elif hand_made or not baseline_won:
        lines.append(sentences.hand_made_line(hand_made, measure))
    if (previous := roles.previous) is not None:
        lines.append(
            sentences.previous_line(names[previous], versus(roles.winner, previous), measure)
        )
    best = max(scores, key=lambda place: scores[place].mean())
    lead = finals.per_user([reference], users) - scores[best]
    compared = compare(reference.candidate.name, names[best], lead, warm)
    if beaten := compared if compared.gain > 0 else None:
        lines.append(sentences.reference_line(beaten, measure))
    for role, place in {"winner": roles.winner, "baseline": roles.baseline}.items():
        if (lost := evaluations[place].collapsed) and not baseline_won:
            lines.append(sentences.unsteady_line(role, lost, evaluations[place].seeds))
    if not served:
        lines = [sentences.all_cold_line(baseline, users)]
    elif served < users:
        lines.append(sentences.cold_line(main, served, users - served))
    if main.outcome == "better" and roles.baseline in unfinished:
        lines.append(sentences.CLIMBING)
    verdict = Verdict(
        **vars(main),
        choice=evaluations[roles.winner if main.outcome == "better" else roles.baseline],
        sentences=tuple(lines),
        seeds=len(scores[roles.baseline]),
        hand_made=hand_made,
        reference=beaten,
        warm_users=served,
        cold_users=users - served,
    )
    return verdict, evaluations


def without_formulas(
    winner: Evaluation, baseline: str, reason: str, warm: NDArray[np.bool_]
) -> Verdict:
    """The verdict where only reference models were tested."""
    return Verdict(
        **vars(unmeasured(winner.metric, baseline)),
        choice=winner,
        sentences=(reason, sentences.stand_in_line(winner)),
        seeds=1,
        warm_users=int(warm.sum()),
        cold_users=int((~warm).sum()),
    )


def _kept_line(trials: Sequence[Trial], baseline: int, runner_up: Comparison, tuned: bool) -> str:
    order, kept = by_merit(trials), trials[baseline]
    behind = order[order.index(baseline) + 1 :]
    return sentences.kept_line(
        runner_up,
        sentences.called(kept.candidate.name),
        passed_over=order[0] != baseline,
        tied=any((trials[place].fitness or 0) > (kept.fitness or 0) for place in behind),
        tuned=tuned,
    )
