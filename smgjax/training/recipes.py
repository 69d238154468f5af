"""The two sets of training defaults."""

import dataclasses
from typing import Literal

from smgjax.training.config import TrainingConfig


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A race's first round has `first_round` epochs, and each later one `growth` times as many."""

    batch_size: int
    rate: float
    l2: float
    epochs: int
    validate_every: int
    patience: int
    sample_by: Literal["user", "pair"]
    first_round: int = 12
    growth: int = 3


PAPER = Recipe(2048, 1e-3, 1e-4, epochs=1000, validate_every=10, patience=100, sample_by="user")

_FEW_STEPS = 8


def fast(pairs: int, propagates: bool) -> Recipe:
    """A step costs a pass over the table, or over the graph, so the batch grows with the data."""
    batch_size = max(min(8192, _power_of_two(pairs / 4)), _power_of_two(pairs / 32))
    l2 = 1e-3 if propagates else 3e-2
    usual = Recipe(batch_size, 0.02, l2, 300, validate_every=5, patience=30, sample_by="pair")
    if propagates and pairs <= _FEW_STEPS * batch_size:
        # A graph averages out the noise of larger steps. On LastFM they reach the same validation
        # score in 40% of the epochs.
        return dataclasses.replace(
            usual, rate=0.05, epochs=200, patience=20, first_round=20, growth=2
        )
    return usual


def resolve(config: TrainingConfig, pairs: int, propagates: bool) -> Recipe:
    """The config's recipe, with whatever the config sets itself."""
    recipe = PAPER if config.recipe == "paper" else fast(pairs, propagates)
    given = {field.name: getattr(config, field.name, None) for field in dataclasses.fields(recipe)}
    return dataclasses.replace(
        recipe, **{k: value for k, value in given.items() if value is not None}
    )


def _power_of_two(size: float) -> int:
    """The largest one up to `size`, and at least 16."""
    return 1 << max(int(size), 16).bit_length() - 1
