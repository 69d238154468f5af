"""Training defaults: two sets for encoders over a table, and one for each of the others."""

import bisect
import dataclasses
from typing import Literal

from scipy.sparse import csr_array

from smgjax.models.autoencoders import Autoencoder, Hashing
from smgjax.models.encoder import Encoder
from smgjax.models.frozen import Frozen
from smgjax.models.tables import propagates
from smgjax.models.towers import Dnn, Dssm
from smgjax.training.config import TrainingConfig


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How an encoder is trained, unless the user says otherwise.

    Attributes:
        first_round: The epochs of a race's first round. Each later one has `growth` times as many.
        losses: Those that a search or a tuning chooses among, the usual one first.
        fixed_steps: The steps of an epoch, where it is no pass over the pairs.
    """

    batch_size: int
    rate: float
    l2: float
    epochs: int
    validate_every: int
    patience: int
    sample_by: Literal["user", "pair"]
    first_round: int = 12
    growth: int = 3
    losses: tuple[str, ...] = ("bpr", "softmax", "hinge")
    fixed_steps: int | None = None


REVISION = 2
"""Of the fast recipe. A search keeps to the one that it began with."""

PAPER = Recipe(2048, 1e-3, 1e-4, epochs=1000, validate_every=10, patience=100, sample_by="user")

_FROZEN = Recipe(256, 0.01, 0.0, 16, 2, 4, "user", 2, 2, ("softmax",), fixed_steps=8)
_RECONSTRUCTING = Recipe(256, 0.04, 0.1, 30, 2, 6, "user", 4, 2, ("none",), fixed_steps=10)
_MATCHING = Recipe(4096, 0.01, 1e-4, 40, 2, 6, "user", 3, 2, ("dssm", "siamese"), fixed_steps=10)

_FEW_STEPS = 8


def fast(pairs: int, items: int, propagates: bool, revision: int = REVISION) -> Recipe:
    """A step costs a pass over the table, or over the graph, so the batch grows with the data.

    Adam moves every row at every step, so more data needs a lower rate, unless a graph averages
    out the noise. More items need more directions, which a strong L2 term would take away.
    """
    batch_size = max(min(8192, _power_of_two(pairs / 4)), _power_of_two(pairs / 32))
    usual = Recipe(batch_size, 0.02, 0.03, 300, validate_every=5, patience=30, sample_by="pair")
    breadth = bisect.bisect_left((1000, 20_000), items) if revision > 1 else 0
    if not propagates:
        rate = 0.02 if revision == 1 else 0.01 if pairs <= 100_000 else 0.005
        return dataclasses.replace(usual, rate=rate, l2=(0.03, 0.01, 0.003)[breadth])
    usual = dataclasses.replace(usual, l2=(1e-3, 1e-3, 3e-4)[breadth])
    if pairs > _FEW_STEPS * batch_size:
        return usual
    return dataclasses.replace(usual, rate=0.05, epochs=200, patience=20, first_round=20, growth=2)


def _usual(name: str | None, train: csr_array, encoder: Encoder, revision: int) -> Recipe:
    match encoder:
        case Frozen():
            return _FROZEN
        case Hashing():
            return dataclasses.replace(_RECONSTRUCTING, l2=0.01)
        case Autoencoder():
            return _RECONSTRUCTING
        case Dssm(shared=shared):
            return dataclasses.replace(_MATCHING, losses=_MATCHING.losses[:: -1 if shared else 1])
        case Dnn():
            usual = fast(train.nnz, train.shape[1], propagates=False, revision=1)
            return dataclasses.replace(usual, losses=("softmax", "bpr", "hinge"))
    sizes = train.nnz, train.shape[1]
    return PAPER if name == "paper" else fast(*sizes, propagates(encoder), revision)


def resolve(
    config: TrainingConfig, train: csr_array, encoder: Encoder, revision: int = REVISION
) -> Recipe:
    """The config's recipe, with whatever the config sets itself."""
    recipe = _usual(config.recipe, train, encoder, revision)
    given = {field.name: getattr(config, field.name, None) for field in dataclasses.fields(recipe)}
    return dataclasses.replace(
        recipe, **{k: value for k, value in given.items() if value is not None}
    )


def _power_of_two(size: float) -> int:
    """The largest one up to `size`, and at least 16."""
    return 1 << max(int(size), 16).bit_length() - 1
