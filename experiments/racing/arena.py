"""One data set and encoder, with the parts of a search laid out for an experiment to use."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from experiments.core.sources import SMOKE_DATA, source
from smgjax.commands.study import Earlier, Study
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import load
from smgjax.research import Tree
from smgjax.runs.checkpoint import Checkpoint, Store
from smgjax.runs.identity import training_context
from smgjax.searching.config import SearchConfig
from smgjax.searching.methods import METHODS
from smgjax.settings import distribute
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Candidate, Fit
from smgjax.training.population import make_fit
from smgjax.training.setup import Setup
from smgjax.verdict import tuning
from smgjax.verdict.finals import Entry

AT_ONCE = 32
_SECOND_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Arena:
    """`training` holds flags that every training gets. `store` keeps the untimed trainings."""

    dataset: Dataset
    training: dict[str, Any]
    store: Path

    def study(self, **settings: Any) -> Study:
        """As `smgjax search` would set it up with those flags."""
        asked, training = distribute(self.training | settings, SearchConfig, TrainingConfig)
        definition = METHODS[asked.method]
        training = dataclasses.replace(training, recipe=training.recipe or definition.recipe)
        parts = training, ComputeConfig(), self.dataset.development(), None, Earlier()
        return Study(definition.complete(asked), *parts)

    @functools.cached_property
    def usual(self) -> Study:
        return self.study()

    @functools.cached_property
    def setup(self) -> Setup:
        return self.usual.verdict_setup(self.usual.development)

    def fit(self, holdout: Holdout | None = None) -> Fit:
        """Under the verdict's recipe. A job is trained once, however often it is asked for."""
        holdout = holdout or self.usual.development
        self.store.parent.mkdir(parents=True, exist_ok=True)
        return Checkpoint(Store(), Store(self.store)).remembering(
            make_fit(self.setup, holdout, AT_ONCE), training_context(self.setup, holdout)
        )

    def tuned(self, entrants: Sequence[tuple[Tree, Sequence[Candidate]]]) -> list[Entry]:
        """Each formula after the verdict's tuning, which also starts from its hints."""
        probe, freedom = self.usual.probe, self.usual.freedom
        starts = [tuning.starting_points(self.setup, probe, freedom, *each) for each in entrants]
        return tuning.tune(self.setup, self.fit(), freedom, starts, seed=1000)


def open_arena(place: str, runs: Path, **training: Any) -> Arena:
    """`place` is DATA/ENCODER."""
    data, _, encoder = place.partition("/")
    small = {"dimensions": 8, "batch_size": 256, "epochs": 10} if data == SMOKE_DATA else {}
    settings = {"encoder": encoder or "mf", **training, **small}
    return Arena(load(source(data)), settings, runs / "race.sqlite")


def with_second_holdout(dataset: Dataset) -> Dataset:
    """A tenth of the training pairs take the place of the test pairs, which are not read."""
    pairs = dataset.train.tocoo()
    moved = np.random.default_rng(0).random(pairs.nnz) < _SECOND_SHARE
    train, second = (
        csr_array((pairs.data[part], (pairs.row[part], pairs.col[part])), pairs.shape)
        for part in (~moved, moved)
    )
    return dataclasses.replace(dataset, train=train, test=second, log=None)
