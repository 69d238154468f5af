"""Where the winner differs from the baseline: among which users, and on which items."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smgjax.datasets.holdout import Holdout
from smgjax.ranking.measures import judged_users
from smgjax.verdict.intervals import estimate
from smgjax.verdict.records import Breakdown, Slice

_GROUPS = 4


def break_down(
    final: Holdout,
    scores: Sequence[NDArray[np.float64]],
    tops: Sequence[NDArray[np.int32]],
    warm: NDArray[np.bool_] | None = None,
) -> Breakdown:
    """`scores` (seeds × users) and `tops` (users × K) are the winner's and then the baseline's.

    Only the `warm` users count, if those are given.
    """
    users, items = judged_users(final.held_out), final.train.shape[1]
    if warm is not None:
        users, scores, tops = users[warm], [s[:, warm] for s in scores], [t[warm] for t in tops]

    def gain_among(label: str, members: NDArray[np.bool_]) -> Slice:
        winner, baseline = (each[:, members] for each in scores)
        gain, margin = estimate(winner - baseline)
        means = float(winner.mean()), float(baseline.mean())
        return Slice(label, int(members.sum()), *means, (gain - margin, gain + margin))

    by_activity, by_rarity = [], []
    if not final.by_query:
        by_activity = [gain_among(*g) for g in _groups(np.diff(final.train.indptr)[users], "items")]
    if final.texts is not None:
        rare = final.texts.bm25.has_rare_term()[users]
        groups = ("a rare term", rare), ("no rare term", ~rare)
        by_rarity = [gain_among(label, members) for label, members in groups if members.any()]
    rows, wanted = final.held_out[users].nonzero()
    places = np.arange(len(users), dtype=np.int64)[:, None] * items
    found = [np.isin(places[rows, 0] + wanted, (places + top)[top >= 0]) for top in tops]
    popularity = np.bincount(final.train.indices, minlength=items)[wanted]
    by_popularity = [
        Slice(
            label,
            int(members.sum()),
            float(found[0][members].mean()),
            float(found[1][members].mean()),
        )
        for label, members in _groups(popularity, "queries" if final.by_query else "users")
    ]
    shown = [len(np.unique(top[top >= 0])) / items for top in tops]
    coverage = Slice("catalogue", items, shown[0], shown[1])
    return Breakdown(tuple(by_activity), tuple(by_popularity), coverage, tuple(by_rarity))


def _groups(counts: NDArray[Any], unit: str) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Groups of about equal size, in which equal counts stay together."""
    bounds = np.unique(np.quantile(counts, np.arange(1, _GROUPS) / _GROUPS, method="lower"))
    numbers = np.searchsorted(bounds, counts)
    for number in np.unique(numbers):
        low, high = counts[numbers == number].min(), counts[numbers == number].max()
        yield (f"{low:,} {unit}" if low == high else f"{low:,}–{high:,} {unit}"), numbers == number
