"""The encoders and the learned baselines, by name."""

from collections.abc import Callable

from smgjax.models.autoencoders import Autoencoder, Hashing, Vae
from smgjax.models.encoder import Encoder
from smgjax.models.frozen import Frozen
from smgjax.models.mlp import MlpScorer
from smgjax.models.ncf import Ncf
from smgjax.models.scorer import Scorer
from smgjax.models.tables import Tables
from smgjax.models.towers import Dnn, Dssm
from smgjax.models.transcf import TranslationScorer, WithNeighbours

ENCODERS: dict[str, Callable[[int], Encoder]] = {
    "mf": lambda layers: Tables(),
    "lightgcn": Tables,
    "ncf": lambda layers: Ncf(),
    "frozen": lambda layers: Frozen(),
    "autoencoder": lambda layers: Autoencoder(),
    "vae": lambda layers: Vae(),
    "hashing": lambda layers: Hashing(),
    "dssm": lambda layers: Dssm(),
    "siamese": lambda layers: Dssm(shared=True),
    "dnn": lambda layers: Dnn(),
}
"""Each builds an encoder, given `--layers`."""

BASELINES: dict[str, Callable[[Encoder], tuple[Encoder, Scorer]]] = {
    "mlp": lambda encoder: (encoder, MlpScorer()),
    "transcf": lambda encoder: (WithNeighbours(encoder), TranslationScorer()),
}
"""Each takes the encoder, and gives the encoder and the scorer to train in a formula's place."""
