"""The encoders and the learned baselines, by name."""

from collections.abc import Callable

from smgjax.models.encoder import Encoder
from smgjax.models.mlp import MlpScorer
from smgjax.models.ncf import Ncf
from smgjax.models.scorer import Scorer
from smgjax.models.tables import Tables
from smgjax.models.transcf import TranslationScorer, WithNeighbours

ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "mf": lambda layers: Tables(),
    "lightgcn": Tables,
    "ncf": lambda layers: Ncf(),
}
"""Each builds an encoder, given `--layers`."""

BASELINES: dict[str, Callable[[Encoder], tuple[Encoder, Scorer]]] = {
    "mlp": lambda encoder: (encoder, MlpScorer()),
    "transcf": lambda encoder: (WithNeighbours(encoder), TranslationScorer()),
}
"""Each takes the encoder, and gives the encoder and the scorer to train in a formula's place."""
