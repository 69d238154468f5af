"""Which of a candidate's settings a search or a tuning may change."""

import dataclasses
from typing import Literal, NamedTuple

from smgjax.datasets.holdout import Holdout
from smgjax.metrics import operators as op
from smgjax.metrics.scaling import scaled, split_scale
from smgjax.metrics.tree import Tree, two_digits
from smgjax.models.losses import NONE
from smgjax.training.config import TrainingConfig
from smgjax.training.jobs import Candidate
from smgjax.training.setup import Setup

Axis = Literal["scale", "l2", "rate"]

STEPS: dict[Axis, float] = {"scale": 2.0, "l2": 3.0, "rate": 2.0}
"""The factor between neighbouring values."""

NUMBER_STEP = 2.0


class Freedom(NamedTuple):
    """`numbers` says whether those inside a formula are settings too."""

    losses: tuple[str, ...]
    axes: tuple[Axis, ...]
    numbers: bool = False


def freedom(config: TrainingConfig, setup: Setup, holdout: Holdout) -> Freedom:
    """Whatever the user has set stays as it was set."""
    losses = setup.recipe.losses if config.loss is None else (setup.loss.name,)
    idle = {"scale", "l2"} if setup.frozen else {"scale"} if losses == (NONE.name,) else set()
    axes = (axis for axis in STEPS if getattr(config, axis, None) is None and axis not in idle)
    return Freedom(losses, tuple(axes), setup.frozen or holdout.by_query)


def with_a_number_moved(candidate: Candidate, steps: float) -> list[Candidate]:
    """For each number inside the formula, the candidate with that one moved so many steps."""
    if not isinstance(candidate.metric, Tree):
        return []
    scale, shape = split_scale(candidate.metric)
    found = []
    for path, node in shape.walk():
        if node.constant and node.operator is not op.LEARNED:
            value = two_digits(node.constant * NUMBER_STEP**steps)
            tree = shape.graft(path, dataclasses.replace(node, constant=value))
            found.append(dataclasses.replace(candidate, metric=scaled(tree, scale)))
    return found


def moved(candidate: Candidate, axis: Axis, steps: float) -> Candidate:
    """The candidate that many steps along an axis, rounded to two digits."""
    factor = STEPS[axis] ** steps
    if axis == "scale":
        assert isinstance(candidate.metric, Tree)
        return dataclasses.replace(candidate, metric=scaled(candidate.metric, factor))
    value = two_digits(getattr(candidate, axis) * factor)
    if axis == "l2":
        return dataclasses.replace(candidate, l2=value)
    return dataclasses.replace(candidate, rate=value)


def for_all_users(candidate: Candidate, setup: Setup, freedom: Freedom, share: float) -> Candidate:
    """The settings to start from on all users, given those that suit a share of them.

    With a graph, a sample wants a stronger L2. The factor is the geometric mean of the share of
    neighbours that an item keeps and the whole that a user does. It is a rule of thumb from
    validation on ML-1M and Gowalla. Plain tables, tried on ML-1M, showed no such shift.
    """
    if "l2" not in freedom.axes or not setup.propagates:
        return candidate
    return dataclasses.replace(candidate, l2=two_digits(candidate.l2 * share**0.5))
