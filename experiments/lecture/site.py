"""Where these experiments find their data, and keep their results."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.core import files
from experiments.core.cells import kept
from experiments.core.sources import SMOKE_DATA, source
from experiments.lecture import generated
from smgjax.datasets.config import DataConfig
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.load import load

_FOLDER = "retrieval"
_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclasses.dataclass(frozen=True)
class Site:
    """`vectors` are the flags for NFCorpus's embeddings, and `models` chooses rows."""

    results: Path
    runs: Path
    vectors: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    models: Sequence[str] = ()
    smoke: bool = False

    @functools.cached_property
    def collection(self) -> tuple[str, dict[str, Any]]:
        """The data, and the flags that read it."""
        if self.smoke:
            place = self.runs / "topics"
            return str(place), generated.write_topics(place)
        return "nfcorpus", dict(self.vectors) or {"text_model": _TEXT_MODEL}

    @functools.cached_property
    def texts(self) -> Dataset:
        return load(self.collection[0], DataConfig(**self.collection[1]))

    @functools.cached_property
    def log(self) -> Dataset:
        return load(source(SMOKE_DATA if self.smoke else "ml-100k"))

    def cell(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return kept(self.results / _FOLDER / f"{name}.json", compute)


def read_cell(results: Path, name: str) -> dict[str, Any] | None:
    path = results / _FOLDER / f"{name}.json"
    return files.read_json(path) if path.exists() else None
