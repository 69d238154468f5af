"""The settings of `fit`, `recommend`, `explain` and `export`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from smgjax.errors import SmgjaxError
from smgjax.settings import Config, setting

TARGETS = ("numpy", "torch", "faiss", "pgvector")

_OPERATORS = "Operators of your own that the formula uses, each as FILE.py:NAME."


@dataclass(frozen=True)
class FitConfig(Config):
    """What is trained on every row, and where it goes."""

    data: str | Any | None = setting(
        None,
        "A data set's name, a file, a folder or a glob. Default: RUN's, or else demo.",
        several=True,
    )
    out: str | None = setting(None, "The run folder. The same command on newer data renews it.")
    metric: str | None = setting(
        None, "The formula. Default: RUN's choice, or else dot(u, v); cos(u, v) on queries."
    )
    fixed_epochs: int | None = setting(
        None,
        "Train for exactly this many epochs. Default: RUN's, or else as validation chooses.",
        least=1,
        most=10**6,
    )
    replace: bool = setting(False, "Replace a fit in --out that was made with other settings.")


@dataclass(frozen=True)
class OpenConfig(Config):
    """How a run's model is opened."""

    operators: Sequence[Any] = setting((), _OPERATORS)
    kernels: str = setting(
        "auto",
        "Rank with the C++ kernels (native) or pure JAX (jax). auto is native where that can be.",
        choices=("auto", "native", "jax"),
    )


@dataclass(frozen=True)
class RecommendConfig(Config):
    """For whom, how many, and where to."""

    users: str | Any | None = setting(
        None, 'Ids with commas between them, as a row of CSV: a,b,"c,d". Default: every user.'
    )
    k: int = setting(10, "Items for each user.", least=1, most=10_000)
    out: str | None = setting(None, "A .csv or .parquet file to write, in place of the terminal.")
    query: Sequence[str] = setting((), "The text of a new query.")
    vector: str | Any | None = setting(
        None,
        "A new query's vector: numbers with commas between them, or a .npy file of rows. For a "
        "blend of several models, MODEL=VECTOR.",
        several=True,
    )
    text_model: str | None = setting(None, "The model that encodes --query. Default: the run's.")
    query_prompt: str | None = setting(None, "What it reads before --query. Default: the run's.")
    radius: int | None = setting(
        None, "With hashing, rank only the codes within this Hamming distance.", least=0
    )
    history: str | Any | None = setting(None, "A basket's items, the latest last, as a row of CSV.")
    ages: str | Any | None = setting(
        None, "How long ago each item of --history was, in days or in the unit of the log's times."
    )
    similar_to: str | Any | None = setting(None, "Items, as a row of CSV, to find others like.")
    only: str | Any | None = setting(
        None, "Give only these items: a file with an id on each line, or a table with a header."
    )
    exclude: str | Any | None = setting(None, "Leave out these items, as a row of CSV.")
    features: Sequence[Any] = setting((), "A new user's feature, as NAME=VALUE.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(self._requests) + (self.users is not None) > 1:
            raise SmgjaxError(
                "Ask for one of: --users; --query or --vector; --history or --features; "
                "--similar_to."
            )
        if self.ages is not None and self.history is None:
            raise SmgjaxError("--ages are those of a --history.")

    @property
    def is_new(self) -> bool:
        return any(self._requests)

    @property
    def _requests(self) -> tuple[bool, ...]:
        queries = bool(self.query) or self.vector is not None
        return queries, self.history is not None or bool(self.features), self.similar_to is not None


@dataclass(frozen=True)
class ExplainConfig(Config):
    """What a formula is explained for."""

    dimensions: int = setting(64, "Length of u and v.", least=1, most=4096)
    operators: Sequence[Any] = setting((), _OPERATORS)


@dataclass(frozen=True)
class ExportConfig(Config):
    """What is exported, and how it is checked."""

    to: str = setting("numpy", "What will serve the model.", choices=TARGETS)
    out: str | None = setting(None, "The folder to write. Default: one named as --to, in RUN.")
    k: int = setting(10, "The K of the top K that is checked.", least=1, most=1000)
    sample: int = setting(200, "How many users are checked.", least=1, most=10_000)
    depth: int | None = setting(
        None,
        "For a rerank formula, how many items are retrieved. Default: the least measured depth "
        "with a recall of 99%. Where a blend's lists are stored, their length. Default: 200.",
        least=1,
        most=100_000,
    )
    schema: str = setting("smgjax", "For pgvector, the schema that holds the tables.")

    def __post_init__(self) -> None:
        super().__post_init__()
        plain = isinstance(self.schema, str) and re.fullmatch("[a-z][a-z0-9_]{0,62}", self.schema)
        if not plain or self.schema.startswith("pg_"):
            raise SmgjaxError(
                "--schema must be a lower-case word of letters, digits and _ that does not begin "
                f"with pg_, not {self.schema!r}."
            )
