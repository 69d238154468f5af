"""From the settings to the components that they name."""

import dataclasses
from collections.abc import Mapping

from smgjax.datasets.holdout import Holdout
from smgjax.metrics.language import Language
from smgjax.metrics.tree import Tree
from smgjax.models.encoder import Encoder
from smgjax.models.losses import BPR, LOSSES, Loss
from smgjax.models.registry import BASELINES, ENCODERS
from smgjax.models.sampler import Sampler
from smgjax.models.scorer import FormulaScorer, Scorer
from smgjax.settings import lookup
from smgjax.training import recipes
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Candidate, Job, Stopping
from smgjax.training.recipes import Recipe
from smgjax.training.resources import Route, choose_route
from smgjax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Setup:
    """What all the candidates of a run have in common.

    Attributes:
        most_negatives: Of any loss that a candidate may have.
    """

    encoder: Encoder
    loss: Loss
    language: Language
    recipe: Recipe
    dimensions: int
    k: int
    compute: ComputeConfig
    route: Route
    most_negatives: int

    @property
    def losses(self) -> Mapping[str, Loss]:
        return {**LOSSES, self.loss.name: self.loss}

    @property
    def propagates(self) -> bool:
        return _propagates(self.encoder)

    def candidate(self, metric: Tree | str) -> Candidate:
        """The metric under the recipe's own settings."""
        return Candidate(metric, self.loss.name, self.recipe.rate, self.recipe.l2)

    def full_job(self, candidate: Candidate, seed: int) -> Job:
        """A training that goes on until validation stops improving."""
        stopping = Stopping(self.recipe.validate_every, self.recipe.patience)
        return Job(candidate, seed, self.recipe.epochs, stopping)

    def trainer(self, candidate: Candidate) -> Trainer:
        """Formulas under one loss all have the same trainer."""
        encoder, scorer = self.model(candidate.metric, lockstep=self.route.schedule == "vmap")
        sampler, loss = Sampler(self.recipe.sample_by), self.losses[candidate.loss]
        return Trainer(encoder, scorer, loss, sampler, self.dimensions, self.recipe.batch_size)

    def model(self, metric: Tree | str, *, lockstep: bool = False) -> tuple[Encoder, Scorer]:
        if isinstance(metric, str):
            return lookup("baseline", metric, BASELINES)(self.encoder)
        return self.encoder, FormulaScorer(self.language, self.route.kernels == "native", lockstep)


def set_up(
    holdout: Holdout, config: TrainingConfig, compute: ComputeConfig, language: Language
) -> Setup:
    encoder, loss = config.encoder, config.loss or BPR
    if not isinstance(encoder, Encoder):
        encoder = lookup("encoder", encoder, ENCODERS)(config.layers)
    if not isinstance(loss, Loss):
        loss = lookup("loss", loss, LOSSES)
    recipe = recipes.resolve(config, holdout.train.nnz, _propagates(encoder))
    route = choose_route(compute, language)
    most = max(each.negatives for each in ([loss] if config.loss else LOSSES.values()))
    return Setup(encoder, loss, language, recipe, config.dimensions, config.k, compute, route, most)


def _propagates(encoder: Encoder) -> bool:
    return bool(getattr(encoder, "layers", 0))
