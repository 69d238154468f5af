"""From the test scores of the contenders to a verdict."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.tree import Tree
from smgjax.verdict import sentences
from smgjax.verdict.contenders import Roles, by_merit
from smgjax.verdict.finals import Entry
from smgjax.verdict.records import Comparison, Evaluation, Verdict, compare

Reference = tuple[str, NDArray[np.float64]]
"""A reference model's name, and its test NDCG for each user."""


def judge(
    entries: Sequence[Entry],
    roles: Roles,
    reference: Reference | None,
    users: int,
    k: int,
    *,
    warm: NDArray[np.bool_] | None = None,
    twin: Tree | None = None,
) -> tuple[Verdict, list[Evaluation]]:
    """The verdict, and each entry beside the baseline. Every role's entry must have been tested.

    Args:
        warm: For each of the `users`, whether a formula serves them. By default, all.
        twin: The hand-made metric that the winner is in another form.
    """
    served = users if warm is None else int(warm.sum())
    scores = {place: entry.per_user(users) for place, entry in enumerate(entries) if entry.tested}

    def versus(place: int, other: int) -> Comparison | None:
        if place == other or place not in scores:
            return None
        names = entries[place].candidate.name, entries[other].candidate.name
        return compare(*names, scores[place] - scores[other], warm)

    evaluations = [
        dataclasses.replace(entry.evaluation(), comparison=versus(place, roles.baseline))
        for place, entry in enumerate(entries)
    ]
    baseline, measure = entries[roles.baseline].candidate, f"NDCG@{k}"
    itself = Comparison("no_difference", baseline.name, baseline.name, 0.0, (0.0, 0.0), 0.0)
    main = versus(roles.challenger, roles.baseline) or itself
    baseline_won = roles.winner == roles.baseline
    if baseline_won:
        lines = [_kept_line(entries, roles.baseline, main)]
        main = dataclasses.replace(itself, detectable=main.detectable)
    else:
        lines = [sentences.main_line(main, sentences.called(baseline.name), measure)]
    hand_made = versus(roles.winner, roles.hand_made)
    if twin is not None and not baseline_won:
        lines.append(sentences.twin_line(twin))
    elif hand_made or not baseline_won:
        lines.append(sentences.hand_made_line(hand_made, measure))
    if roles.previous is not None:
        name = entries[roles.previous].candidate.name
        lines.append(sentences.previous_line(name, versus(roles.winner, roles.previous), measure))
    if beaten := _beaten_by(reference, entries, scores, warm):
        lines.append(sentences.reference_line(beaten, measure))
    for role, place in {"winner": roles.winner, "baseline": roles.baseline}.items():
        if (lost := evaluations[place].collapsed) and not baseline_won:
            lines.append(sentences.unsteady_line(role, lost, evaluations[place].seeds))
    if not served:
        lines = [sentences.all_cold_line(sentences.called(baseline.name), users)]
    elif served < users:
        lines.append(sentences.cold_line(main, served, users - served))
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


def _kept_line(entries: Sequence[Entry], baseline: int, runner_up: Comparison) -> str:
    order, kept = by_merit(entries), entries[baseline]
    behind = order[order.index(baseline) + 1 :]
    return sentences.kept_line(
        runner_up,
        sentences.called(kept.candidate.name),
        passed_over=order[0] != baseline,
        tied=any(entries[place].fitness > kept.fitness for place in behind),
    )


def _beaten_by(
    reference: Reference | None,
    entries: Sequence[Entry],
    scores: Mapping[int, NDArray[np.float64]],
    warm: NDArray[np.bool_] | None,
) -> Comparison | None:
    if reference is None:
        return None
    best = max(scores, key=lambda place: scores[place].mean())
    names = reference[0], entries[best].candidate.name
    comparison = compare(*names, reference[1] - scores[best], warm)
    return comparison if comparison.gain > 0 else None
