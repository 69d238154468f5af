"""What a command makes of its arguments before any work."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from smgjax.blending.encoders import all_signals, encoder_leaf
from smgjax.blending.jobs import resolved
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.load import load
from smgjax.datasets.summary import losses
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.parsing import as_text
from smgjax.metrics.tree import Tree
from smgjax.progress import Progress
from smgjax.training import hosts
from smgjax.training.compilation_cache import keep_compiled_programs
from smgjax.training.components import load_operators
from smgjax.training.config import ComputeConfig, TrainingConfig

_DEMO_DIMENSIONS, _RETRIEVAL_K = 16, 10


def start_jax(compute: ComputeConfig) -> Progress:
    """Joins any other processes, and keeps compiled code. Only the first process says anything."""
    hosts.join(compute)
    keep_compiled_programs()
    return Progress(compute.progress and hosts.is_leader(), warns=hosts.is_leader())


def open_data(data: Any, config: DataConfig, progress: Progress) -> Dataset:
    dataset = load(data, config)
    summary = dataset.summary()
    users, items = ("queries", "documents") if summary.retrieval else ("users", "items")
    name = dataset.name + " (synthetic)" * dataset.synthetic
    progress.say(
        f"Data: {name}, with {summary.users:,} {users}, "
        f"{summary.items:,} {items} and {summary.pairs:,} pairs."
    )
    for notice in (*losses(summary), *dataset.notices):
        progress.notice(notice)
    return dataset


def suited(training: TrainingConfig, given: Mapping[str, Any], dataset: Dataset) -> TrainingConfig:
    """The defaults that depend on the data: short vectors for the demo, and those of retrieval."""
    usual: dict[str, Any] = {}
    if dataset.synthetic and dataset.name == "demo":
        usual = {"dimensions": _DEMO_DIMENSIONS}
    elif dataset.by_query:
        usual = {"k": _RETRIEVAL_K, "encoder": "dssm"}
    if dataset.vectors is not None and (not given.get("encoder") or training.encoder == "frozen"):
        usual |= {"encoder": "frozen", "dimensions": dataset.vectors.width}
    unset = {name: value for name, value in usual.items() if given.get(name) is None}
    return dataclasses.replace(training, **unset)


def checked_blend(
    tree: Tree, training: TrainingConfig, given: Mapping[str, Any], compute: ComputeConfig
) -> Tree:
    """If it is a blend, with its settings checked and with a signal for its bare vectors."""
    source = None
    if is_blend(tree) and tree.reads(op.U) | tree.reads(op.V):
        flags = {"user_vectors": "vectors", "query_vectors": "dense", "text_model": "dense"}
        source = next((op.signal(x)() for n, x in flags.items() if given.get(n) is not None), None)
        source = encoder_leaf(training) if names_encoder(given) else source
    return resolved(tree, all_signals(training, compute), source)


def names_encoder(given: Mapping[str, Any]) -> bool:
    """Whether the user has named one that is trained."""
    return given.get("encoder") is not None and str(given["encoder"]).lower() != "frozen"


def trees_as_text(settings: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The settings with that one's trees as text, and their own operators among the `operators`."""
    given: Any = settings.get(name)
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    formulas = list(given) if several else [given]
    texts = [as_text(each) for each in formulas]
    found = {**settings, name: texts if several else texts[0]} if name in settings else {**settings}
    trees = [each for each in formulas if isinstance(each, Tree)]
    used = [node.operator for tree in trees for _, node in tree.walk()]
    if own := [each for each in used if each not in op.ALL and each is not op.signal(each.name)]:
        listed = load_operators(settings.get("operators") or ())
        found["operators"] = tuple(dict.fromkeys([*listed, *own]))
    return found
