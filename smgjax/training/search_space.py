"""Which of a candidate's settings a search or a tuning may change."""

import dataclasses
from typing import Literal, NamedTuple

from smgjax.datasets.holdout import Holdout
from smgjax.metrics import operators as op
from smgjax.metrics.scaling import scaled, split_scale
from smgjax.metrics.tree import two_digits
from smgjax.models.losses import NONE
from smgjax.training.config import TrainingConfig
from smgjax.training.jobs import Candidate
from smgjax.training.setup import Setup

Axis = Literal["scale", "l2", "rate"]

STEPS: dict[Axis, float] = {"scale": 2.0, "l2": 3.0, "rate": 2.0}
"""The factor between neighbouring values."""

NUMBER_STEP = 2.0


class SearchSpace(NamedTuple):
    """`numbers` says whether those inside a formula are settings too."""

    losses: tuple[str, ...]
    axes: tuple[Axis, ...]
    numbers: bool = False


def search_space(config: TrainingConfig, setup: Setup, holdout: Holdout) -> SearchSpace:
    """Whatever the user has set stays as it was set."""
    losses = setup.recipe.losses if config.loss is None else (setup.loss.name,)
    idle = {"scale", "l2"} if setup.frozen else {"scale"} if losses == (NONE.name,) else set()
    axes = (axis for axis in STEPS if getattr(config, axis, None) is None and axis not in idle)
    return SearchSpace(losses, tuple(axes), setup.frozen or holdout.by_query)


def with_a_number_moved(candidate: Candidate, steps: float) -> list[Candidate]:
    """For each number in the formula or its signal, the candidate with it moved so many steps."""
    scale, shape = split_scale(candidate.metric)
    found = []
    for name, value in candidate.settings:
        settings = dict(candidate.settings) | {name: float(f"{value * NUMBER_STEP**steps:.4g}")}
        found.append(dataclasses.replace(candidate, settings=tuple(settings.items())))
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
        return dataclasses.replace(candidate, metric=scaled(candidate.metric, factor))
    value = two_digits(getattr(candidate, axis) * factor)
    if axis == "l2":
        return dataclasses.replace(candidate, l2=value)
    return dataclasses.replace(candidate, rate=value)
