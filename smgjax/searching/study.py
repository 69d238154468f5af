"""A search's settings, resolved: the languages, and a setup for each part of the work."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from smgjax.datasets.holdout import Holdout
from smgjax.metrics import language
from smgjax.metrics.equivalence import Probe, make_probe
from smgjax.metrics.handmade import FOR_LOGS, HandMade, for_retrieval
from smgjax.metrics.language import Language
from smgjax.metrics.scaling import scaled
from smgjax.metrics.tree import Tree
from smgjax.searching.config import SearchConfig
from smgjax.training import recipes
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.jobs import Candidate
from smgjax.training.search_space import SearchSpace, search_space
from smgjax.training.setup import Setup, set_up
from smgjax.training.subsets import limit_eval_users, sample_users

SEARCH_PAIRS = 200_000
"""A race's loop trains on a sample of the users with about this many pairs."""

EVAL_USERS = 10_000
"""Under a time budget, validation ranks for at most this many users. The test ranks for all."""

_USUAL_SECONDS, _USUAL_PAIRS = 900, 100_000
_MOST_GENERATIONS = 1000


@dataclasses.dataclass(frozen=True)
class Study:
    """It holds the training and validation pairs only.

    Attributes:
        asked: The settings as the user gave them.
        starts: The best candidates of the run that this one starts from. `previous` is its winner.
    """

    asked: SearchConfig
    training: TrainingConfig
    compute: ComputeConfig
    development: Holdout
    against: Tree | None = None
    starts: Sequence[Candidate] = ()
    previous: Tree | None = None
    recipe_revision: int = recipes.REVISION

    @property
    def seed(self) -> int:
        return self.training.seed

    @functools.cached_property
    def config(self) -> SearchConfig:
        """With the method's defaults."""
        return self.asked.completed()

    @property
    def budget(self) -> float | None:
        """A race that is given no size and no budget has one that grows with the data."""
        asked, pairs = self.asked, self.development.train.nnz
        sized = asked.population is not None or asked.generations is not None
        if asked.time_budget or sized or self.asked.published:
            return asked.time_budget
        return _USUAL_SECONDS * math.ceil(math.sqrt(pairs / _USUAL_PAIRS))

    @property
    def open_ended(self) -> bool:
        """Whether the budget alone ends the loop."""
        asked = self.asked
        return bool(asked.time_budget) and asked.generations is None and not asked.published

    @property
    def last_generation(self) -> int:
        return _MOST_GENERATIONS if self.open_ended else self.config.generations or 0

    @property
    def has_finals(self) -> bool:
        """Whether the best formulas are trained untuned, as the paper does it."""
        return self.asked.published or not self.config.verdict

    @property
    def lexical(self) -> bool:
        return self.config.lexical and self.development.texts is not None

    @property
    def hand_made(self) -> HandMade:
        return for_retrieval(lexical=self.lexical) if self.development.by_query else FOR_LOGS

    def twin_of(self, tree: Tree) -> Tree | None:
        return self.hand_made.twin_of(self.probe, tree, frozen=self.search_setup.frozen)

    @property
    def _wide(self) -> Language:
        return language.HYBRID if self.lexical else language.WIDE

    @functools.cached_property
    def drawn_from(self) -> Language:
        base = self._wide if self.config.language == "wide" else language.PAPER
        base = dataclasses.replace(base, max_operations=self.config.max_operations)
        return base.extended(self.training.operators)

    @functools.cached_property
    def spoken(self) -> Language:
        """All that may be trained: what is drawn or given, with a sign, a scale and a term."""
        given = [self.against, self.previous, *(each.metric for each in self.starts)]
        trees, hand_made = list(filter(None, given)), self.hand_made
        wide = language.covering(trees, self._wide.extended(self.training.operators))
        most = max([self.config.max_operations, *(tree.operations for tree in trees)])
        least = max(scaled(hand_made.with_popularity(x), 3).operations for x in hand_made.rivals)
        return dataclasses.replace(wide, max_operations=max(most + 1, least))

    @functools.cached_property
    def probe(self) -> Probe:
        return make_probe(self.spoken, self.training.dimensions)

    @functools.cached_property
    def space(self) -> SearchSpace:
        return search_space(self.training, self.search_setup, self.development)

    @functools.cached_property
    def validation(self) -> Holdout:
        """What full trainings are tuned and chosen on."""
        return limit_eval_users(self.development, EVAL_USERS if self.budget else None)

    @property
    def sample_share(self) -> float:
        whole = self.asked.published or self.development.has_content
        return 1.0 if whole else min(1.0, SEARCH_PAIRS / self.development.train.nnz)

    @functools.cached_property
    def sample(self) -> Holdout:
        """What the loop trains on."""
        if self.asked.published:
            return self.development
        sample = sample_users(self.development, self.sample_share)
        return limit_eval_users(sample, EVAL_USERS if self.budget else None)

    @functools.cached_property
    def loop_setup(self) -> Setup:
        return self._set_up(self.sample, self.training, self.search_setup.language)

    @functools.cached_property
    def search_setup(self) -> Setup:
        """The paper's methods train only what they draw, which is cheaper on an accelerator."""
        spoken = self.drawn_from if self.asked.published else self.spoken
        return self._set_up(self.development, self.training, spoken)

    @functools.cached_property
    def verdict_setup(self) -> Setup:
        fast = dataclasses.replace(self.training, recipe="fast")
        return self._set_up(self.development, fast, self.spoken)

    @property
    def setup(self) -> Setup:
        """That of the trainings that the winner is chosen by."""
        return self.verdict_setup if self.config.verdict else self.search_setup

    @property
    def allowed_starts(self) -> list[Candidate]:
        """Each with those of its settings that this run leaves free."""
        found = []
        for start in self.starts:
            kept: dict[str, Any] = {x: getattr(start, x) for x in self.space.axes if x != "scale"}
            kept |= {"loss": start.loss} if start.loss in self.space.losses else {}
            found.append(dataclasses.replace(self.loop_setup.candidate(start.metric), **kept))
        return found

    def _set_up(self, holdout: Holdout, training: TrainingConfig, spoken: Language) -> Setup:
        return set_up(holdout, training, self.compute, spoken, self.recipe_revision)
