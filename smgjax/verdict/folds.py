"""Cross-validation by query: what the folds found, taken together."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from smgjax.ranking.measures import Measures
from smgjax.verdict import sentences
from smgjax.verdict.records import Evaluation, Verdict, compare

Differences = Mapping[str, Any]
"""The winner's test NDCG less the `baseline`'s, and any best `hand_made`'s: seeds × queries."""


def averaged(folds: Sequence[Evaluation], queries: Sequence[int]) -> Evaluation:
    """The first fold's evaluation, with means over the folds, weighted by their test queries."""
    if failed := [each for each in folds if each.status != "ok"]:
        return failed[0]

    def mean(parts: list[Any]) -> Measures | None:
        names = parts[0] or ()
        means = {n: float(np.average([each[n] for each in parts], weights=queries)) for n in names}
        return means or None

    fields = ("validation", "test", "test_spread")
    means: Any = {name: mean([getattr(each, name) for each in folds]) for name in fields}
    means["collapsed"] = max(each.collapsed for each in folds)
    return dataclasses.replace(folds[0], **means) if len(folds) > 1 else folds[0]


def pooled(
    first: Verdict, winner: Evaluation, baseline: Evaluation, folds: Sequence[Differences], k: int
) -> Verdict:
    """The first fold's verdict, on the evidence of every fold.

    Each fold has its own winner, so the gain is that of searching, and `winner` is one outcome.
    """
    seeds = min(len(each["baseline"]) for each in folds)
    over = {name: np.hstack([each[name][:seeds] for each in folds]) for name in folds[0]}
    over_baseline, how = over["baseline"], ", tuned alike," * ("hand_made" in over)
    main, measure = compare(winner.metric, baseline.metric, over_baseline), f"NDCG@{k}"
    line = sentences.folds_line(main, len(folds), over_baseline.shape[1], measure)
    first = dataclasses.replace(first, warm_users=over_baseline.shape[1])
    if winner.metric == baseline.metric:
        return dataclasses.replace(first, sentences=(*first.sentences, line), pooled=main)
    rival = first.hand_made
    hand_made = rival and compare(winner.metric, rival.baseline, over["hand_made"])
    lines = (
        sentences.main_line(main, sentences.called(baseline.metric), measure, how),
        sentences.hand_made_line(hand_made, measure) if hand_made else first.sentences[1],
    )
    return dataclasses.replace(
        first,
        **vars(main),
        choice=winner if main.outcome == "better" else baseline,
        sentences=(*lines, line, *first.sentences[2:]),
        hand_made=hand_made,
        pooled=main,
    )
