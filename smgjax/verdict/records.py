"""What is said of a trained metric, and of two side by side."""

import dataclasses
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from smgjax.ranking.measures import Measures
from smgjax.verdict.intervals import estimate_after_tuning


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A metric's test NDCG against a baseline's, on the same users and seeds.

    Attributes:
        gain: The mean difference, over all the tested users.
        interval: Its 95% interval, over seeds, tunings and the users who are not cold.
        detectable: Half the interval's width: the smallest gain that this data could have shown.
    """

    outcome: Literal["better", "no_difference", "worse"]
    metric: str
    baseline: str
    gain: float
    interval: tuple[float, float]
    detectable: float


def compare(
    metric: str,
    baseline: str,
    differences: NDArray[np.float64],
    warm: NDArray[np.bool_] | None = None,
) -> Comparison:
    """`differences` is seeds × users. The evidence is that of the `warm` users, or else of all.

    Cold users get one list from every model. They dilute the gain, and add nothing to its proof.
    """
    if warm is None or warm.all():
        gain, margin = estimate_after_tuning(differences)
    elif warm.any():
        among_warm = estimate_after_tuning(differences[:, warm])
        gain, margin = (float(warm.mean()) * each for each in among_warm)
    else:
        gain, margin = 0.0, 1.0  # No gain that a measure in [0, 1] can have would have shown.
    outcome = "better" if gain > margin else "worse" if gain < -margin else "no_difference"
    return Comparison(outcome, metric, baseline, gain, (gain - margin, gain + margin), margin)  # type: ignore[arg-type]


def unmeasured(metric: str, baseline: str) -> Comparison:
    """No gain that a measure in [0, 1] can have would have shown."""
    return Comparison("no_difference", metric, baseline, 0.0, (-1.0, 1.0), 1.0)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A formula or a baseline, trained to the end.

    Attributes:
        settings: What it was trained with: the loss, rate, l2 and epochs, or a reference model's.
        validation: After training on the training pairs.
        test: After training anew on the training and validation pairs, as a mean over `seeds`.
        test_spread: The standard deviation over those seeds.
        learned: If `metric` has numbers to train, the formula with those of the first seed written
            in. A search writes them into `metric` itself, before the test.
        trainings: How many settings were tried for it.
        comparison: Against a verdict's baseline.
        note: Why it was skipped.
        run_file: Its TREC run for the test queries, from the first seed, inside the run folder.
            Only `evaluate` gives it.
        cut_short: Whether a time budget stopped its training. It is then `skipped`, except in some
            stored results.
        collapsed: How many of the trainings for the test did not learn their own pairs.
    """

    metric: str
    status: Literal["ok", "diverged", "skipped"]
    settings: dict[str, str | int | float] = dataclasses.field(default_factory=dict)
    validation: Measures | None = None
    test: Measures | None = None
    test_spread: Measures | None = None
    seeds: int = 0
    learned: str | None = None
    trainings: int = 1
    comparison: Comparison | None = None
    note: str | None = None
    run_file: str | None = None
    cut_short: bool = False
    collapsed: int = 0


@dataclasses.dataclass(frozen=True)
class Slice:
    """A measure of the winner and of the baseline on a part of the test pairs."""

    label: str
    count: int
    winner: float
    baseline: float
    interval: tuple[float, float] | None = None


@dataclasses.dataclass(frozen=True)
class Breakdown:
    """Where a gain comes from.

    Attributes:
        by_activity: NDCG of the users who are not cold, grouped by how many items they have.
        by_popularity: The share of test pairs in the top K, grouped by the item's users.
        coverage: The share of the catalogue that is in someone's top K.
        by_rarity: NDCG of queries with and without a rare term. Queries have no `by_activity`.
    """

    by_activity: tuple[Slice, ...]
    by_popularity: tuple[Slice, ...]
    coverage: Slice
    by_rarity: tuple[Slice, ...] = ()


@dataclasses.dataclass(frozen=True)
class Coverage:
    """The tested users for whom the user's own model has a vector or a list, and the NDCG there."""

    users: int
    winner: float
    baseline: float


@dataclasses.dataclass(frozen=True)
class Verdict(Comparison):
    """The winner against the tuned baseline.

    If the baseline itself won on validation, the gain is zero, and `detectable` is that of the
    comparison with the runner-up.

    Attributes:
        choice: What to use: the winner if it is `better`, and the baseline if not.
        sentences: The verdict in words, the main line first.
        hand_made: The winner against the best hand-made metric, unless it is that one.
        reference: The best reference model against the winner, if it beat every formula.
        pooled: With cross-validation, the gain of each fold's own winner, over all the queries.
        warm_users: The tested users whom a formula serves. Every claim rests on them.
        cold_users: The tested users with no history, who get the most popular items. Both counts
            are None in a stored verdict that ranked these users by untrained vectors. A blend ranks
            for cold users too, by its trends and popularity, so there they count like the others.
        single: A blend against the best single signal, unless it is that one.
        covered: Where the baseline is the user's own vectors or lists. Every gain over it is among
            these users.
        unsupervised: If the winner reads the judgements of other queries, the best that does not.
        leak: Whether the user's own model scores held-out pairs implausibly well.
    """

    choice: Evaluation
    sentences: tuple[str, ...]
    seeds: int
    hand_made: Comparison | None = None
    reference: Comparison | None = None
    breakdown: Breakdown | None = None
    pooled: Comparison | None = None
    warm_users: int | None = None
    cold_users: int | None = None
    single: Comparison | None = None
    covered: Coverage | None = None
    unsupervised: Evaluation | None = None
    leak: bool = False


@dataclasses.dataclass(frozen=True)
class TermShare:
    """A term of a blend.

    Attributes:
        adds: The validation NDCG that is lost without it, once the other weights are fitted anew.
    """

    term: str
    weight: float
    adds: float | None


@dataclasses.dataclass(frozen=True)
class BlendFacts:
    """What a blend search's winner is made of, and what it cost on this machine in the test.

    Attributes:
        users_per_second: Ranked in blocks, on every core.
        megabytes: Of its signals' arrays.
        converged: Whether the search ended by itself, with all of its tuning done.
    """

    terms: tuple[TermShare, ...]
    fit_seconds: float
    users_per_second: float
    megabytes: float
    converged: bool
