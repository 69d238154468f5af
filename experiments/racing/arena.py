"""One data set and encoder, with the parts of a search laid out for an experiment to use."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from experiments.core.sources import SMOKE_DATA, source
from smgjax.datasets.dataset import Dataset
from smgjax.datasets.holdout import Holdout
from smgjax.datasets.load import load
from smgjax.ranking.measures import judged_users
from smgjax.research import Tree
from smgjax.runs.checkpoint import Checkpoint, Store
from smgjax.runs.identity import training_context
from smgjax.searching.config import SearchConfig
from smgjax.searching.contracts import last_state
from smgjax.searching.study import Study
from smgjax.searching.tuning import Tuning
from smgjax.settings import distribute
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Candidate, Fit, Trial, fit_all
from smgjax.training.population import make_fit
from smgjax.training.setup import Setup
from smgjax.verdict import finals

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
        training = dataclasses.replace(training, recipe=training.recipe or asked.recipe)
        return Study(asked.completed(), training, ComputeConfig(), self.dataset.development())

    @functools.cached_property
    def usual(self) -> Study:
        return self.study()

    @functools.cached_property
    def setup(self) -> Setup:
        return self.usual.verdict_setup

    def fit(self, holdout: Holdout | None = None, setup: Setup | None = None) -> Fit:
        """By default as in a verdict. A job is trained once, however often it is asked."""
        holdout, setup = holdout or self.usual.development, setup or self.setup
        self.store.parent.mkdir(parents=True, exist_ok=True)
        return Checkpoint(Store(), Store(self.store)).remembering(
            make_fit(setup, holdout, AT_ONCE), training_context(setup, holdout)
        )

    def tuned(self, metric: Tree, hints: Sequence[Candidate] = (), seed: int = 1000) -> Trial:
        """The formula after the verdict's tuner, which also starts from the hints."""
        tuning = Tuning(self.setup, self.usual.space, self.usual.probe, seed)
        state = tuning.enter(tuning.enter(tuning.init(), metric), metric, hints)
        return last_state(tuning, state, self.fit())[metric].best

    def tested(self, trial: Trial, seeds: Sequence[int]) -> NDArray[np.float64]:
        """Seeds × users: the NDCG on the test pairs, after training anew."""
        final = self.dataset.final()
        trials = fit_all(self.fit(final), finals.final_jobs([trial], seeds))
        return finals.per_user(trials, len(judged_users(final.held_out)))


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
