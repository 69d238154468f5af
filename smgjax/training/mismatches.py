"""Combinations of data, encoder, loss and formula that make no sense."""

from smgjax.datasets.holdout import Holdout
from smgjax.datasets.parts import Parts
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.language import Language
from smgjax.models.autoencoders import Autoencoder, Hashing
from smgjax.models.encoder import Encoder
from smgjax.models.frozen import Frozen
from smgjax.models.losses import NONE, Loss
from smgjax.models.tables import Tables
from smgjax.models.towers import Dnn, Dssm, TowerEncoder
from smgjax.training.config import TrainingConfig

_MOST_LEXICAL_PAIRS = 2**28


def reads_text(encoder: Encoder | None, data: Parts) -> bool:
    """An autoencoder reads a user's history, or the text of a query, which has none."""
    return isinstance(encoder, Dssm | Hashing) or (
        isinstance(encoder, Autoencoder) and data.by_query
    )


def refuse_mismatch(
    holdout: Holdout, config: TrainingConfig, encoder: Encoder, loss: Loss, language: Language
) -> None:
    name = f"--encoder={config.encoder}"
    has_text, needs_text = holdout.texts is not None, reads_text(encoder, holdout)
    width = None if holdout.vectors is None else holdout.vectors.width
    lexical, pairs = (
        op.LEXICAL in language.operators,
        holdout.train.shape[0] * holdout.train.shape[1],
    )
    give_text = "Give a BEIR folder, or --queries and --documents."
    faults = {
        f"{name} learns from each user's own pairs, and a held-out query has none. Choose frozen, "
        "dssm, siamese, hashing, autoencoder or vae.": (
            isinstance(encoder, Tables | Dnn) and holdout.by_query
        ),
        f"{name} reads text, and this data has none. {give_text}": needs_text and not has_text,
        f"{name} needs embeddings: --user_vectors and --item_vectors, --query_vectors and "
        "--document_vectors, or --text_model.": isinstance(encoder, Frozen) and width is None,
        f"The vectors have {width} dimensions. Leave out --dimensions={config.dimensions}.": (
            isinstance(encoder, Frozen) and width != config.dimensions
        ),
        f"--terms and --vocabulary are for encoders that read text, and {name} does not here.": (
            bool(config.terms or config.vocabulary) and not needs_text
        ),
        f"--layers is for --encoder=lightgcn, and {name} has none.": (
            config.layers != TrainingConfig.layers and config.encoder != "lightgcn"
        ),
        "--user_features is read by --encoder=dnn alone.": (
            holdout.features is not None and not isinstance(encoder, Dnn)
        ),
        f"With --loss=none, {name} would learn nothing.": (
            loss is NONE and isinstance(encoder, Tables | TowerEncoder)
        )
        and not isinstance(encoder, Autoencoder),
        f"--negative_sampling=hard needs a loss that takes negatives, and {loss.name} takes none. "
        "Add one, such as --loss=softmax.": config.negative_sampling == "hard"
        and not loss.negatives,
        f"`lexical` is BM25, and this data has no text. {give_text}": lexical and not has_text,
        f"With --pool=0, `lexical` would hold {pairs:,} scores, past the limit of "
        f"{_MOST_LEXICAL_PAIRS:,}. Give a --pool.": (
            lexical and not holdout.pool and pairs > _MOST_LEXICAL_PAIRS
        ),
    }
    if fault := next(filter(faults.get, faults), None):
        raise SmgjaxError(fault)
