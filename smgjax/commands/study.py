"""A search's settings, resolved: the languages, and a setup for each part of the work."""

import dataclasses
import functools
import math

from smgjax.commands.plan import Thrift
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics.equivalence import Probe, make_probe
from smgjax.metrics.handmade import FOR_LOGS, Usual, for_retrieval
from smgjax.metrics.language import Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import scaled
from smgjax.metrics.trained import with_weights
from smgjax.metrics.tree import Tree
from smgjax.runs import files, folder
from smgjax.runs.results import SearchResult
from smgjax.searching.config import SearchConfig
from smgjax.searching.methods import Definition, definition_of
from smgjax.settings import to_path
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.freedom import Freedom, freedom
from smgjax.training.jobs import Candidate
from smgjax.training.setup import Setup, set_up

_EARLIER_CANDIDATES = 200


@dataclasses.dataclass(frozen=True)
class Earlier:
    """What `--start_from` takes from a run: its best candidates first, and its winner."""

    candidates: tuple[Candidate, ...] = ()
    winner: Tree | None = None

    def for_vectors_of(self, dimensions: int) -> "Earlier":
        """Weights that were trained for vectors of another length are trained anew."""
        if self.winner is None or len(self.winner.written_weights or ()) in (0, dimensions):
            return self
        return dataclasses.replace(self, winner=with_weights(self.winner, None))


@dataclasses.dataclass(frozen=True)
class Study:
    """It holds the training and validation pairs only. `config` has the method's defaults."""

    config: SearchConfig
    training: TrainingConfig
    compute: ComputeConfig
    development: Holdout
    against: Tree | None
    earlier: Earlier

    @property
    def definition(self) -> Definition:
        return definition_of(self.config.method)

    @property
    def lexical(self) -> bool:
        return self.config.lexical and self.development.texts is not None

    @property
    def usual(self) -> Usual:
        return for_retrieval(lexical=self.lexical) if self.development.by_query else FOR_LOGS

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
        given = [self.against, self.earlier.winner, *(c.metric for c in self.earlier.candidates)]
        trees = [each for each in given if isinstance(each, Tree)]
        own = self._wide.extended(self.training.operators)
        wide = language.covering(trees, own)
        most = max([self.config.max_operations, *(tree.operations for tree in trees)])
        least = max(
            scaled(self.usual.with_popularity(tree), 3).operations for tree in self.usual.rivals
        )
        return dataclasses.replace(wide, max_operations=max(most + 1, least))

    @functools.cached_property
    def probe(self) -> Probe:
        return make_probe(self.spoken, self.training.dimensions)

    @functools.cached_property
    def freedom(self) -> Freedom:
        return freedom(self.training, self.search_setup(self.development), self.development)

    def search_setup(self, holdout: Holdout, thrift: Thrift | None = None) -> Setup:
        """The paper's methods train only what they draw, which is cheaper on an accelerator."""
        spoken = self.drawn_from if self.definition.published else self.spoken
        return _thrifty(set_up(holdout, self.training, self.compute, spoken), thrift)

    def verdict_setup(self, holdout: Holdout, thrift: Thrift | None = None) -> Setup:
        fast = dataclasses.replace(self.training, recipe="fast")
        return _thrifty(set_up(holdout, fast, self.compute, self.spoken), thrift)


def _thrifty(setup: Setup, thrift: Thrift | None) -> Setup:
    epochs = math.ceil(setup.recipe.epochs * (thrift.epochs if thrift else 1))
    return dataclasses.replace(setup, recipe=dataclasses.replace(setup.recipe, epochs=epochs))


def read_earlier(run: str | None, training: TrainingConfig) -> Earlier:
    if run is None:
        return Earlier()
    path = to_path(run, "--start_from")
    if folder.read_config(path).command != "search" or not (path / folder.CANDIDATES).exists():
        raise SmgjaxError(f"--start_from={run} has no candidates of a search.")
    rows = files.read_lines(path / folder.CANDIDATES)
    with files.reading(path / folder.CANDIDATES):
        scored = sorted((row for row in rows if row["fitness"]), key=lambda row: -row["fitness"])
        candidates = tuple(
            Candidate(parse(row["metric"], training.operators), row["loss"], row["rate"], row["l2"])
            for row in scored[:_EARLIER_CANDIDATES]
        )
    if not (path / folder.RESULT).exists():
        return Earlier(candidates)
    winner = SearchResult.read(path / folder.RESULT).winner.metric
    return Earlier(candidates, parse(winner, training.operators))
