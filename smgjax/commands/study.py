"""A search's settings, resolved: the languages, and a setup for each part of the work."""

import dataclasses
import functools
import math
from pathlib import Path

import numpy as np

from smgjax.commands.plan import Market, Price, Thrift, search_share
from smgjax.datasets.holdout import Holdout
from smgjax.errors import SmgjaxError
from smgjax.metrics import language
from smgjax.metrics.equivalence import Probe, make_probe
from smgjax.metrics.handmade import BASELINES, with_popularity
from smgjax.metrics.language import Language
from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import scaled
from smgjax.metrics.tree import Tree
from smgjax.ranking.measures import judged_users
from smgjax.runs import files, folder
from smgjax.runs.results import SearchResult
from smgjax.searching.config import SearchConfig
from smgjax.searching.methods import METHODS, Definition
from smgjax.training import recipes
from smgjax.training.config import ComputeConfig, TrainingConfig
from smgjax.training.freedom import Freedom, freedom
from smgjax.training.jobs import Candidate
from smgjax.training.pace import Size, measure_pace, size_of
from smgjax.training.population import make_fit, workload
from smgjax.training.resources import Workload, cores
from smgjax.training.setup import Setup, set_up
from smgjax.training.subsets import sample_users

_USUAL_EPOCHS = {"paper": 700, "fast": 90}
_TRIAL_PAIRS = 200_000
_EARLIER_CANDIDATES = 200


@dataclasses.dataclass(frozen=True)
class Earlier:
    """What `--start_from` takes from a run: its best candidates first, and its winner."""

    candidates: tuple[Candidate, ...] = ()
    winner: Tree | None = None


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
        return METHODS[self.config.method]

    @functools.cached_property
    def drawn_from(self) -> Language:
        base = language.WIDE if self.config.language == "wide" else language.PAPER
        base = dataclasses.replace(base, max_operations=self.config.max_operations)
        return base.extended(self.training.operators)

    @functools.cached_property
    def spoken(self) -> Language:
        """All that may be trained: what is drawn or given, with a sign, a scale and a term."""
        given = [self.against, self.earlier.winner, *(c.metric for c in self.earlier.candidates)]
        trees = [each for each in given if isinstance(each, Tree)]
        wide = language.covering(trees, language.WIDE.extended(self.training.operators))
        most = max([self.config.max_operations, *(tree.operations for tree in trees)])
        least = max(scaled(with_popularity(tree), 3).operations for tree in BASELINES)
        return dataclasses.replace(wide, max_operations=max(most + 1, least))

    @functools.cached_property
    def probe(self) -> Probe:
        return make_probe(self.spoken, self.training.dimensions)

    @functools.cached_property
    def freedom(self) -> Freedom:
        return freedom(self.training, self.search_setup(self.development))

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
    path = Path(run).expanduser()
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


def survey(study: Study, at_once: int) -> Market:
    """Times a short trial, and prices the rest of the work from it. `spent` is left at zero."""
    whole, pairs = study.development, study.development.train.nnz
    share = min(search_share(study.config, pairs), _TRIAL_PAIRS / pairs)
    trial = sample_users(whole, share)
    setup = study.search_setup(trial)
    if setup.route.schedule == "cores":
        jobs = setup.compute.in_flight or cores()
    else:
        jobs = -(-at_once // setup.route.processes)
    batch_size = setup.recipe.batch_size
    work = _part(workload(setup, trial), 1, batch_size * (2 + setup.loss.negatives))
    size = size_of(work, batch_size, len(judged_users(trial.held_out)))
    pace = measure_pace(setup, make_fit(setup, trial, at_once), size, jobs)
    work, judged = workload(setup, whole), len(judged_users(whole.held_out))
    losses = [setup.losses[name] for name in study.freedom.losses]
    mixed = float(np.mean([loss.negatives for loss in losses]))

    def price(recipe_name: str, negatives: float, share: float, most: int | None) -> Price:
        config = dataclasses.replace(study.training, recipe=recipe_name)
        recipe = recipes.resolve(config, round(share * pairs), work.propagates)
        part = _part(work, share, round(recipe.batch_size * (2 + negatives)))
        size = size_of(part, recipe.batch_size, min(share * judged, most or judged))
        size = Size(*(each / setup.route.processes for each in size))
        usual = min(_USUAL_EPOCHS[recipe_name], recipe.epochs)
        seconds = pace.seconds(size, 1, 0), pace.seconds(size, 0, 1)
        return Price(*seconds, usual, recipe)

    in_search = setup.loss.negatives if study.definition.published else mixed
    return Market(
        functools.partial(price, study.training.recipe or "fast", in_search),
        functools.partial(price, "fast", mixed),
        *(pairs, len(losses), study.training.seeds, pace.compilation, 0.0),
    )


def _part(work: Workload, share: float, rows: int) -> Workload:
    sizes = math.ceil(share * work.users), math.ceil(share * work.pairs)
    return dataclasses.replace(work, users=sizes[0], pairs=sizes[1], rows=rows)
