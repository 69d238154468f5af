"""The encoders and the learned baselines, by name."""

from collections.abc import Callable

from smgjax.models.encoder import Encoder
from smgjax.models.scorer import Scorer
from smgjax.models.tables import Tables

ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "mf": lambda layers: Tables(),
    "lightgcn": Tables,
}
"""Each builds an encoder, given `--layers`."""

BASELINES: dict[str, Callable[[Encoder], tuple[Encoder, Scorer]]] = {}
"""Each takes the encoder, and gives the encoder and the scorer to train in a formula's place."""
