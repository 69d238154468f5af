"""A blend search's settings, resolved: its signals, and where each starts."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from smgjax.blending.encoders import all_signals
from smgjax.blending.leaves import Leaf, Signals
from smgjax.blending.scoring import Fits
from smgjax.datasets.holdout import Holdout
from smgjax.deadlines import ticking
from smgjax.errors import SmgjaxError
from smgjax.metrics import operators as op
from smgjax.metrics.blends import METRIC, Term, signals_in, sum_of, terms_of, with_settings
from smgjax.metrics.language import PAPER
from smgjax.metrics.scaling import DOT
from smgjax.metrics.tree import Tree
from smgjax.searching.blend.terms import Sum, TermLanguage, canonical
from smgjax.searching.config import SearchConfig
from smgjax.searching.scheduler import Scheduler
from smgjax.searching.study import Study
from smgjax.settings import lookup
from smgjax.signals.contract import Signal, Size
from smgjax.signals.registry import GIVEN, SIGNALS, UNSUPERVISED
from smgjax.signals.times import has_times, share_of_span
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.resources import Route, choose_route

_USUAL_SECONDS, _USUAL_PAIRS = 900, 5_000_000
_OF_VECTORS = (DOT, op.COS(op.U(), op.V()), op.L2_DISTANCE(op.U(), op.V()))
_RECENT_VARIANTS = 3
_BASELINES = ("today", "vectors", "dense", "lexical", "run")
"""The first of these that the data has stands for what the user runs."""


@dataclasses.dataclass(frozen=True)
class BlendStudy:
    """It holds the training and validation pairs only.

    Attributes:
        named_encoder: Whether the user has named the encoder, which is then always trained.
        earlier: The best formulas of the run that this one starts from. `previous` is its winner.
    """

    asked: SearchConfig
    training: TrainingConfig
    compute: ComputeConfig
    development: Holdout
    named_encoder: bool = False
    against: Tree | None = None
    earlier: Sequence[Tree] = ()
    previous: Tree | None = None

    @functools.cached_property
    def signals(self) -> Signals:
        return all_signals(self.training, self.compute)

    @functools.cached_property
    def route(self) -> Route:
        return choose_route(self.compute, PAPER)

    @functools.cached_property
    def encoder(self) -> Study | None:
        """How an encoder is trained: the user's, or else LightGCN unless signals are named."""
        training = self.training
        if not self.named_encoder:
            if self.asked.signals or self.development.by_query:
                return None
            width = TrainingConfig.dimensions if training.encoder == "frozen" else None
            usual: Any = {"encoder": "lightgcn", "dimensions": width or training.dimensions}
            training = dataclasses.replace(training, **usual)
        return Study(
            SearchConfig(time_budget=self.budget), training, self.compute, self.development
        )

    @property
    def seed(self) -> int:
        return self.training.seed

    @property
    def k(self) -> int:
        return self.training.k

    @property
    def budget(self) -> float:
        usual = _USUAL_SECONDS * math.ceil(self.development.train.nnz / _USUAL_PAIRS)
        return self.asked.time_budget or usual

    @property
    def sizes(self) -> tuple[int, int]:
        return self.asked.completed().sizes

    @property
    def last_generation(self) -> float:
        return math.inf if self.asked.generations is None else self.asked.generations

    @functools.cached_property
    def language(self) -> TermLanguage:
        return TermLanguage.of(self.training.operators)

    @functools.cached_property
    def chosen(self) -> list[Signal]:
        """What formulas may read: those that are named, or all that suit but today's lists."""
        own = {each.name: each for each in self.training.operators if each.is_signal}
        if not self.asked.signals:
            found = [x for x in (SIGNALS | own).values() if x.name != "today"]
            return [each for each in found if not each.unsuited(self.development)]
        found = [lookup("signal", name, SIGNALS | own) for name in self.asked.signals]
        for each in found:
            if reason := each.unsuited(self.development):
                raise SmgjaxError(f"--signals={each.name} cannot be fitted: {reason}.")
        return found

    def check(self) -> None:
        """Refuses signals that are unknown, or that do not suit the data."""
        for signal in self.chosen:
            self._starts_of(signal)

    @functools.cached_property
    def given(self) -> list[Tree]:
        """A leaf for each model, run and list of the user's."""
        suited = (SIGNALS[x] for x in GIVEN if not SIGNALS[x].unsuited(self.development))
        return [leaf for each in suited for leaf in self._starts_of(each)]

    @functools.cached_property
    def baseline(self) -> Tree | None:
        """What the user runs. Without it or `against`, the baseline is a tuned dot product."""
        return next((x for name in _BASELINES for x in self.given if x.operator.name == name), None)

    @functools.cached_property
    def fusion(self) -> Tree | None:
        """On queries, the reciprocal rank fusion of all that was given, if that is several."""
        terms = [Term(1, op.RRF(each)) for each in self.given if self.allows(each)]
        return sum_of(terms) if self.development.by_query and terms[1:] else None

    def is_supervised(self, leaf: Tree) -> bool:
        """Whether it may read the judgements of other queries."""
        return self.development.by_query and leaf.operator.name not in UNSUPERVISED

    def allows(self, leaf: Tree) -> bool:
        name = leaf.operator.name
        return any(each.name == name for each in self.chosen) or name in op.ENCODER_SIGNALS

    @functools.cached_property
    def earlier_sums(self) -> list[Sum]:
        sums = (canonical(terms_of(tree)) for tree in self.earlier)
        return [each for each in sums if all(self.language.admits(tree) for _, tree in each)]

    def fits(self, data: Holdout, scheduler: Scheduler) -> Fits:
        return Fits(data, self.signals, lambda: ticking(scheduler.deadline()))

    @property
    def first_dot(self) -> Tree | None:
        return None if self.development.by_query else self._starts_of(SIGNALS["wals"])[0]

    def starts(self, fits: Fits) -> list[Tree]:
        """Each signal's first settings, the cheapest first, and then its others."""
        size = Size.of(self.development.train)

        def cost(leaf: Tree) -> float:
            own = fits.leaf(leaf).cost(size)
            return own.fit + min(size.users, 10_000) * own.score

        signals = dict.fromkeys([*self.chosen, *[SIGNALS["wals"]] * bool(self.first_dot)])
        turns = itertools.zip_longest(*map(self._starts_of, signals))
        found = [leaf for turn in turns for leaf in sorted(filter(None, turn), key=cost)]
        earlier = signals_in(*(tree for each in self.earlier_sums[:1] for _, tree in each))
        plain = (with_settings(each, {METRIC: None}) for each in earlier)
        return list(dict.fromkeys([*self.given, *found, *plain]))

    def variants(self, fits: Fits, best_first: Sequence[Tree]) -> Iterator[Tree]:
        """Leaves that need no fit of their own: other metrics of vectors, and recent histories."""
        leaves = list(map(fits.leaf, best_first))
        for leaf in leaves:
            if leaf.signal.name in op.EMBEDDING_SIGNALS:
                others = (each for each in _OF_VECTORS if each != leaf.usual_metric)
                yield from (with_settings(leaf.tree, {METRIC: each}) for each in others)
        reading = (each for each in leaves if each.recency and has_times(self.development))
        for leaf in itertools.islice(reading, _RECENT_VARIANTS):
            yield leaf.changed(recent=0, half_life=share_of_span(self.development, 0.05))
            yield leaf.changed(recent=2, half_life=0)

    def _starts_of(self, signal: Signal) -> list[Tree]:
        if features := [each() for each in op.FEATURES if each.name == signal.name]:
            return features
        built_in = SIGNALS.get(signal.name) is signal
        leaf = Leaf.of(op.signal(signal.name)() if built_in else signal(), self.signals)
        return [leaf.changed(**settings) for settings in signal.starts(self.development)]
