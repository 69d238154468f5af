"""From the settings to the components that they name."""

import dataclasses
from collections.abc import Mapping

from smgjax.datasets.holdout import Holdout
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.language import Language
from smgjax.metrics.scaling import scaled, split_scale
from smgjax.metrics.tracing import shape_of
from smgjax.metrics.tree import Depends, Tree
from smgjax.models.encoder import Encoder
from smgjax.models.frozen import Frozen
from smgjax.models.losses import LOSSES, NONE, Loss
from smgjax.models.registry import BASELINES, ENCODERS
from smgjax.models.sampler import Sampler
from smgjax.models.scorer import FormulaScorer, Scorer, TracedScorer
from smgjax.models.tables import propagates
from smgjax.models.towers import TowerEncoder
from smgjax.settings import lookup
from smgjax.training import recipes
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Candidate, Job, Stopping, signal_of
from smgjax.training.mismatches import refuse_mismatch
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
    sampler: Sampler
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
        return propagates(self.encoder)

    @property
    def frozen(self) -> bool:
        return isinstance(self.encoder, Frozen)

    @property
    def reads_lexical(self) -> bool:
        return op.LEXICAL in self.language.operators

    def candidate(self, metric: Tree) -> Candidate:
        """The metric under the recipe's own settings, or a signal under its own."""
        if signal := signal_of(metric):
            return Candidate(metric, settings=tuple(signal.defaults.items()))
        if is_blend(metric):
            return Candidate(metric)
        return self.settled(Candidate(metric, self.loss.name, self.recipe.rate, self.recipe.l2))

    def settled(self, candidate: Candidate) -> Candidate:
        """The candidate without the settings that frozen vectors make idle."""
        if not self.frozen or op.is_named(metric := candidate.metric):
            return candidate
        metric = scaled(metric, 1 / (abs(split_scale(metric)[0]) or 1))
        if Depends.LEARNED not in metric.depends:
            return Candidate(metric, NONE.name, self.recipe.rate, self.recipe.l2)
        loss = self.loss.name if candidate.loss == NONE.name else candidate.loss
        return Candidate(metric, loss, candidate.rate, self.recipe.l2)

    def shortened(self, job: Job) -> Job:
        """A job with nothing to learn is scored once, after one idle epoch."""
        if not self.frozen or job.candidate.loss != NONE.name:
            return job
        once = {"epochs": min(job.epochs, 1), "keep": job.keep - {"state"}, "boost_epochs": 0}
        return dataclasses.replace(job, stopping=None, **once)  # type: ignore[arg-type]

    def full_job(self, candidate: Candidate, seed: int) -> Job:
        """A training that goes on until validation stops improving."""
        if candidate.untrained:
            return Job(candidate, 0, 1)
        stopping = Stopping(self.recipe.validate_every, self.recipe.patience)
        return Job(candidate, seed, self.recipe.epochs, stopping)

    def trainer(self, candidate: Candidate, *, traced: bool = False) -> Trainer:
        """Formulas under one loss all have the same trainer or, if traced, those of one shape."""
        encoder, scorer = self.model(candidate.metric)
        if traced and not op.is_named(candidate.metric):
            scorer = TracedScorer(shape_of(candidate.metric))
        sizes = self.dimensions, self.recipe.batch_size, self.recipe.fixed_steps
        return Trainer(encoder, scorer, self.losses[candidate.loss], self.sampler, *sizes)

    def model(self, metric: Tree) -> tuple[Encoder, Scorer]:
        if op.is_named(metric):
            return BASELINES[metric.operator.name](self.encoder)
        return self.encoder, FormulaScorer(self.language, self.route.kernels == "native")


def set_up(
    holdout: Holdout,
    config: TrainingConfig,
    compute: ComputeConfig,
    language: Language,
    revision: int = recipes.REVISION,
) -> Setup:
    encoder = config.encoder
    if not isinstance(encoder, Encoder):
        encoder = lookup("encoder", encoder, ENCODERS)(config.layers)
    recipe = recipes.resolve(config, holdout.train, encoder, revision)
    loss = config.loss or recipe.losses[0]
    loss = loss if isinstance(loss, Loss) else lookup("loss", loss, LOSSES)
    refuse_mismatch(holdout, config, encoder, loss, language)
    if isinstance(encoder, TowerEncoder):
        terms, size = config.terms or encoder.terms, config.vocabulary or encoder.vocabulary
        encoder = dataclasses.replace(encoder, terms=terms, vocabulary=size)
    sampler, route = (
        Sampler(recipe.sample_by, config.negative_sampling == "hard"),
        choose_route(compute, language),
    )
    most = loss.negatives if config.loss else max(LOSSES[each].negatives for each in recipe.losses)
    return Setup(
        *(encoder, loss, sampler, language, recipe, config.dimensions, config.k, compute, route),
        sampler.candidates(most),
    )
