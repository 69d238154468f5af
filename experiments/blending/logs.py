"""The logs that the plain search is measured on, and a second holdout within each."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from experiments.core import sources
from smgjax.datasets.assemble import assemble
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.files import read_published
from smgjax.datasets.load import load
from smgjax.datasets.log import TEST, TRAIN
from smgjax.datasets.named import locate


class Setting(NamedTuple):
    """A log's name in tables, its time budget, and how it is split."""

    title: str
    budget: int
    split: dict[str, Any]


LOGS = {
    "lastfm": Setting("LastFM", 120, {}),
    "ml-1m": Setting("ML-1M", 300, {}),
    "gowalla": Setting("Gowalla", 900, {"validation_split": "last"}),
    "movietweetings": Setting("MovieTweetings", 120, {"split": "time"}),
    "amazon-beauty": Setting("Amazon Beauty", 300, {"split": "last"}),
    "online-retail": Setting("Online Retail", 120, {"split": "time", "repeats": True}),
}


def flags_of(name: str) -> dict[str, Any]:
    source, reading = sources.log(name)
    return {"data": source, **reading, **(LOGS[name].split if name in LOGS else {})}


def dataset(name: str, **more: Any) -> Dataset:
    flags = flags_of(name) | more
    return load(flags.pop("data"), DataConfig(**flags))


def with_second_holdout(name: str, split_seed: int = 0) -> Dataset:
    """The log without its test pairs, split again as it was."""
    whole = dataset(name, split_seed=split_seed)
    config = DataConfig(**(LOGS[name].split if name in LOGS else {}), split_seed=split_seed)
    if config.validation_split == "last":  # Only the file has the order of the rows.
        log = read_published(locate(name, None), config)
        log = log.take(np.asarray(log.parts) == TRAIN)
        parts = np.where(whole.validation[log.users, log.items], TEST, TRAIN).astype(np.int8)
        return assemble(name, dataclasses.replace(log, parts=parts), config)
    assert whole.log is not None
    log = whole.log.take(np.asarray(whole.log.parts) != TEST)
    return assemble(name, dataclasses.replace(log, parts=None), config)
