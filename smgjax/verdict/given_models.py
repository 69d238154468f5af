"""What a verdict says of a model that the user trained on the log: whom it covers, and doubts."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from smgjax.blending.scoring import Scoring
from smgjax.metrics import operators as op
from smgjax.metrics.blends import NAME, signals_in
from smgjax.metrics.tree import Tree
from smgjax.searching.blend.singles import Singles
from smgjax.signals.contract import named
from smgjax.signals.given import paired
from smgjax.training.subsets import limit_eval_users
from smgjax.verdict import sentences
from smgjax.verdict.blend_selection import SEARCH_USERS
from smgjax.verdict.blend_tests import Tests
from smgjax.verdict.intervals import estimate
from smgjax.verdict.records import Coverage

PLAUSIBLE_LEAD = 0.1
"""The share by which a model may lead the best of its kind here, on the same rows."""

_OWN_MODELS = ("vectors", "today")
_MANY_SHORT_LISTS, _HOPELESS = 0.05, 0.25


def covered(formula: Tree | None, scoring: Scoring) -> NDArray[np.bool_] | None:
    """For each judged user, whether they have a vector or a list, if the formula is just that."""
    leaves = signals_in(formula) if formula else []
    if len(leaves) != 1 or leaves[0].operator.name not in _OWN_MODELS:
        return None
    if leaves[0].operator.name == "today":
        return np.diff(scoring.histories.ranking(None).indptr) > 0
    vectors = named(paired(scoring.fits.data), dict(leaves[0].settings).get(NAME))
    return np.asarray(vectors.users[scoring.users].any(axis=1))


def coverage(winner: Tree, baseline: Tree, users: NDArray[np.bool_], tests: Tests) -> Coverage:
    count = int(users.sum())
    sums = (float(tests.of(each).scores[0, users].sum()) for each in (winner, baseline))
    return Coverage(count, *(each / max(1, count) for each in sums))


def cautions(baseline: Tree, users: NDArray[np.bool_], tests: Tests) -> Iterator[str]:
    """Of what would make the baseline look worse than it is."""
    own, popular = tests.of(baseline), tests.of(op.Z(op.POPULARITY()))
    short = int(((own.top.items[:, -1] < 0) & (popular.top.items[:, -1] >= 0))[users].sum())
    if short > _MANY_SHORT_LISTS * users.sum():
        yield sentences.short_lists_line(short, int(users.sum()), tests.scoring.k)
    elif own.scores[0, users].sum() < _HOPELESS * popular.scores[0, users].sum():
        yield sentences.hopeless_line(str(baseline))


def leaks(singles: Singles, tests: Tests) -> Iterator[str]:
    """A sentence for each model of the user's that ranks held-out pairs implausibly well.

    Vectors are held against the tuned dot product, and lists against the best signal of the log's.
    """
    study, fits = singles.study, tests.scoring.fits
    models = [x for x in singles.ranked if x.leaf in study.given and _is_own(x.leaf)]
    if not models:
        return
    held_out = limit_eval_users(study.development, SEARCH_USERS).held_out
    development = dataclasses.replace(fits, data=study.development)  # It has the same arrays.
    parts = {"validation": Tests(Scoring(development, held_out, study.k)), "test": tests}
    best = next(each for each in singles.ranked if not _is_own(each.leaf))
    for model in models:
        rival = (model.leaf.operator.name == "vectors" and singles.dot) or best
        found = {name: _lead(model.formula, rival.formula, each) for name, each in parts.items()}
        if leads := {name: means for name, means in found.items() if means}:
            own, theirs = list(leads.values())[-1]
            yield sentences.leak_line(
                str(model.formula), list(leads), own, str(rival.formula), theirs
            )


def _is_own(leaf: Tree) -> bool:
    return leaf.operator.name in _OWN_MODELS


def _lead(model: Tree, rival: Tree, tests: Tests) -> tuple[float, float] | None:
    """Both means, if the whole interval of the model's lead is past what is plausible."""
    if (users := covered(model, tests.scoring)) is None or not users.any():
        return None
    own, theirs = (tests.of(each).scores[:, users] for each in (model, rival))
    excess, margin = estimate(own - (1 + PLAUSIBLE_LEAD) * theirs)
    return (float(own.mean()), float(theirs.mean())) if excess > margin else None
