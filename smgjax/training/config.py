"""What is trained, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from smgjax.settings import Config, setting


@dataclass(frozen=True)
class TrainingConfig(Config):
    """Settings that change results. Those left as None come from the recipe."""

    encoder: str | Any = setting(
        "mf",
        "The model that gives the vectors. On a log: mf, lightgcn, ncf, dnn, autoencoder or vae. "
        "On queries: frozen (the default, given vectors), dssm (given only text), siamese, "
        "hashing, autoencoder or vae. Or FILE.py:NAME.",
    )
    dimensions: int = setting(64, "Length of the vectors; 16 on demo.", least=1, most=4096)
    layers: int = setting(3, "LightGCN's layers of propagation.", least=0, most=16)
    loss: str | Any | None = setting(
        None,
        "bpr, softmax, hinge, dssm, siamese, none, or FILE.py:NAME. Default: the encoder's own, "
        "bpr for most, or the best where tuned.",
    )
    negative_sampling: str = setting(
        "uniform", "How negatives are drawn: hard favours high scores.", choices=("uniform", "hard")
    )
    terms: str | None = setting(
        None,
        "What an encoder reads in a text. Default: trigraphs in dssm and siamese, else words.",
        choices=("words", "trigraphs"),
    )
    vocabulary: int | None = setting(
        None, "How many of the commonest terms. Default: 20,000; 2,000 in hashing.", least=1
    )
    recipe: str | None = setting(
        None,
        "The defaults of training: the LightGCN authors' (paper), or larger, bolder steps (fast). "
        "Default: paper in the paper's search methods, and fast elsewhere.",
        choices=("paper", "fast"),
    )
    epochs: int | None = setting(None, "The most epochs of a full training.", least=1, most=10**6)
    batch_size: int | None = setting(None, "Pairs in one step.", least=1, most=2**24)
    rate: float | None = setting(None, "Adam's learning rate.", above=0, most=1e30)
    l2: float | None = setting(None, "Strength of the L2 penalty.", least=0, most=1e30)
    validate_every: int | None = setting(None, "Epochs between validations.", least=1)
    patience: int | None = setting(None, "Epochs without a gain that end a training.", least=1)
    k: int = setting(20, "The K of Recall@K and NDCG@K; 10 on queries.", least=1, most=10_000)
    seed: int = setting(0, "Seed of the search and of training.", least=0, most=2**31 - 1)
    seeds: int | None = setting(
        None,
        "How many seeds each final model is trained with. Default: 5 in a verdict, and else 1. A "
        "time budget may allow fewer.",
        least=1,
        most=1000,
    )
    operators: Sequence[Any] = setting((), "Operators of your own, each as FILE.py:NAME.")

    @property
    def own_seeds(self) -> range:
        return range(self.seed, self.seed + (self.seeds or 1))


@dataclass(frozen=True)
class ComputeConfig(Config):
    """Settings that change where the work is done, and results only by rounding."""

    kernels: str = setting(
        "auto",
        "Use the C++ kernels (native) or pure JAX (jax). auto is native wherever that can be.",
        choices=("auto", "native", "jax"),
    )
    schedule: str = setting(
        "auto",
        "One candidate on each core (cores), or many in step on each device (vmap). auto is cores "
        "on a CPU.",
        choices=("auto", "cores", "vmap"),
    )
    in_flight: int | None = setting(
        None, "Candidates trained at once. Default: what the cores and the memory allow.", least=1
    )
    distributed: bool = setting(
        False, "Share the work among the processes of a Slurm, MPI or cloud TPU job."
    )
    coordinator: str | None = setting(
        None, "Share the work among processes started by hand: HOST:PORT of process 0."
    )
    processes: int | None = setting(None, "With --coordinator, how many there are.", least=1)
    process: int | None = setting(None, "With --coordinator, this one's number, from 0.", least=0)
    shared_trainings: str | None = setting(
        None, "A file in which runs on the same data and settings share their trainings."
    )
    progress: bool = setting(True, "Show progress on stderr. Notices are shown either way.")
