"""A run's model, opened from its folder alone, and ready to rank."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from smgjax.blending.jobs import to_blend
from smgjax.blending.model import Blend
from smgjax.datasets.retrieval import pools
from smgjax.datasets.retrieval.texts import Bm25
from smgjax.errors import SmgjaxError
from smgjax.kernels import sparse
from smgjax.metrics import language
from smgjax.metrics import operators as op
from smgjax.metrics.blends import is_blend
from smgjax.metrics.parsing import parse
from smgjax.metrics.printing import abridged, to_text
from smgjax.metrics.simplifying import frozen
from smgjax.metrics.trained import with_weights
from smgjax.metrics.tree import Operator, Tree
from smgjax.models.scorer import FormulaScorer
from smgjax.ranking.full import Catalogue, Model, Ranking, rank, signal_model, to_catalogue
from smgjax.runs import files, folder
from smgjax.runs.identity import describe
from smgjax.runs.model import SavedModel, read_model
from smgjax.runs.results import SearchResult
from smgjax.serving.buckets import Buckets, to_buckets
from smgjax.serving.config import OpenConfig
from smgjax.serving.results import FitResult
from smgjax.settings import to_path
from smgjax.signals.contract import Signal
from smgjax.signals.histories import Histories
from smgjax.signals.registry import REFERENCES
from smgjax.signals.storing import unpacked
from smgjax.training.components import load_operators
from smgjax.training.config import ComputeConfig
from smgjax.training.jobs import signal_of
from smgjax.training.resources import Route, choose_route


@dataclasses.dataclass(frozen=True, eq=False)
class Served:
    """A model that can rank.

    Attributes:
        hidden: Users × items: what must not be recommended.
        radius: If it is given, only documents whose codes are this near a query's are ranked.
        blend: If the tree is a formula of signals, what ranks by it.
    """

    saved: SavedModel
    tree: Tree
    hidden: csr_array
    route: Route
    notices: tuple[str, ...]
    radius: int | None = None
    given_vectors: bool = False
    blend: Blend | None = None

    def top(self, users: NDArray[np.integer], k: int) -> Ranking:
        """The model's own top K."""
        if self.blend:
            rows = np.asarray(users, np.intp)
            return self.top_of_blend(self.blend, self.blend.histories[rows], self.hidden[rows], k)
        if self.signal:
            return rank(self.signal, self.tree, self.saved.model, self._catalogue, users, k)
        if not self.saved.retrieval or not len(users):
            return self._rank(self._on_device, self._catalogue, users, k)
        asked = self.saved.inputs.asked
        vectors = np.asarray(self.saved.model.users)[users]
        return self.top_for(vectors, k, None if asked is None else asked[users], self.hidden[users])

    def top_for(
        self, vectors: Any, k: int, asked: Any = None, hidden: csr_array | None = None
    ) -> Ranking:
        """The top K for any vectors. `asked` has the counts of their queries' words."""
        inputs, items, shortlist = self.saved.inputs, np.asarray(self.saved.model.items), None
        bm25 = None if inputs.words is None else Bm25(inputs.words, inputs.postings, asked)
        if self.radius is not None:
            shortlist = pools.to_shortlist([self.buckets.within(v, self.radius) for v in vectors])
        elif inputs.pool:
            shortlist = pools.leading((vectors, items), bm25, inputs.pool)
        lexical = pools.lexical_scores(bm25, shortlist) if bm25 and self.reads_lexical else None
        hidden = csr_array((len(vectors), len(items))) if hidden is None else hidden
        catalogue = to_catalogue(hidden, self.saved.features, shortlist, lexical)
        model = self._on_device._replace(users=vectors)
        return self._rank(model, catalogue, np.arange(len(vectors)), k)

    def top_for_histories(self, histories: csr_array, k: int, hidden: csr_array | None) -> Ranking:
        """A signal's top K for new users' items."""
        assert self.signal is not None
        users, items = histories.shape[0], len(self.saved.item_ids)
        model = signal_model(unpacked(self.saved.model.signal or {}), histories, items)
        hidden = csr_array((users, items)) if hidden is None else hidden
        catalogue = to_catalogue(hidden, self.saved.features)
        return rank(self.signal, self.tree, model, catalogue, np.arange(users), k)

    def top_of_blend(
        self, blend: Blend, histories: Histories, hidden: csr_array, k: int
    ) -> Ranking:
        with sparse.kernels(self.route.has_kernels):
            return blend.top(histories, hidden, k)

    @property
    def signal(self) -> Signal | None:
        return signal_of(self.tree)

    @property
    def of_signals(self) -> bool:
        """Whether it is a blend or a reference model, which have no vectors of their own."""
        return self.blend is not None or self.signal is not None

    @property
    def reads_lexical(self) -> bool:
        return self.tree.reads(op.LEXICAL)

    def lexical(self, user: int) -> NDArray[np.float32]:
        """A known query's BM25 for every document."""
        return (self.saved.inputs.asked[[user]] @ self.saved.inputs.postings).toarray()[0]

    def hidden_from(self, user: int) -> NDArray[np.int32]:
        return self.hidden.indices[self.hidden.indptr[user] : self.hidden.indptr[user + 1]]

    @functools.cached_property
    def trained_tree(self) -> Tree:
        """The formula with each `learned` constant at its trained value, to the last digit."""
        tree, offsets = self.tree, iter(self.saved.model.scorer_params.offsets)
        for path, node in self.tree.walk():
            if node.operator is op.LEARNED:
                value = np.float32(node.constant or 0) + next(offsets)
                tree = tree.graft(path, op.LEARNED(constant=float(str(value))))
        return tree

    @property
    def printed(self) -> str:
        """The formula with plain numbers, and with its weights if its vectors were given."""
        if self.blend:
            return to_text(self.tree)
        tree, weights = frozen(self.trained_tree), self.saved.model.scorer_params.weights
        if self.given_vectors and not tree.written_weights:
            tree = with_weights(tree, [float(str(each)) for each in weights])
        return to_text(tree)

    @functools.cached_property
    def _on_device(self) -> Model:
        return jax.device_put(self.saved.model)

    @functools.cached_property
    def _catalogue(self) -> Catalogue:
        return to_catalogue(self.hidden, self.saved.features)

    @functools.cached_property
    def buckets(self) -> Buckets:
        return to_buckets(np.asarray(self.saved.model.items))

    def _rank(self, model: Model, items: Catalogue, users: NDArray[np.integer], k: int) -> Ranking:
        scorer = FormulaScorer(language.covering([self.tree]), self.route.kernels == "native")
        return rank(scorer, self.tree, model, items, users, k, self.route.blocks())


def open_model(run: Any, config: OpenConfig) -> Served:
    path = to_path(run, "RUN")
    made = folder.read_config(path)
    if made.command == "evaluate":
        raise SmgjaxError(f"{path} is an evaluation, which keeps no model. `smgjax fit` makes one.")
    saved, operators = read_model(path), load_operators(config.operators)
    with files.reading(path / folder.CONFIG):
        tree = parse_saved(saved.metric, made.settings["operators"], operators)
        if changed := changed_operators(tree, made.settings["operators"]):
            raise SmgjaxError(
                f"The operator {changed[0]} is not the one that {path} was trained with: its "
                "source has changed. Give that one, or train again with `smgjax fit`."
            )
    spoken = language.covering([] if signal_of(tree) or is_blend(tree) else [tree])
    route = choose_route(ComputeConfig(kernels=config.kernels), spoken)
    hidden = csr_array(saved.seen.shape, dtype=np.float32) if saved.repeats else saved.seen
    notices = _search_notices(path, saved) if made.command == "search" else _fit_notices(path)
    given = made.settings.get("encoder") == "frozen"
    remedy = f"The `smgjax {made.command}` command that made it rebuilds it, if it is run again."
    with files.reading(path / folder.MODEL, remedy), sparse.kernels(route.has_kernels):
        blend = _checked_blend(tree, saved) if is_blend(tree) else None
    return Served(saved, tree, hidden, route, tuple(notices), given_vectors=given, blend=blend)


def _checked_blend(tree: Tree, saved: SavedModel) -> Blend:
    """The kernels trust the indices that they are given, so these are checked first."""
    blend = to_blend(tree, saved.model)
    rows, items = blend.histories, len(saved.item_ids)
    for values in rows.ages, rows.later:
        csr_array((values, rows.items, rows.starts), (len(rows), items)).check_format()
    saved.seen.check_format()
    if saved.trained[len(rows) :].any():
        raise ValueError("a user has no history")
    if not np.array_equal(np.sort(blend.popular.order), np.arange(items)):
        raise ValueError("its order of popularity is not one of the items")
    for leaf, fitted in blend.fitted.items():
        if isinstance(leaf.operator, Signal):
            continue  # A failure of the user's own code is reported as that.
        try:
            sound = len(fitted.arrays.get("items", saved.item_ids)) == items
            sound = sound and fitted.scores(rows[:1]).everywhere.shape == (1, items)
        except SmgjaxError:
            sound = False
        if not sound:
            raise ValueError(f"the arrays of {leaf} are not whole")
    return blend


def parse_saved(metric: str, recorded: Sequence[str], operators: Sequence[Operator]) -> Tree:
    """Reads a formula, or a signal's name. `recorded` describes a run's own operators.

    A run folder never names code to be run, so those operators must be given again.
    """
    # `popularity` is a formula too, and as one it can be exported.
    name, own = str(metric).strip().lower(), {each.name for each in operators}
    if name in REFERENCES.keys() - {op.POPULARITY.name, *own}:
        return op.named(name)
    words = set(re.findall(r"\w+", str(metric)))
    needed = words & {each.partition("#")[0] for each in recorded}
    if missing := sorted(needed - own):
        raise SmgjaxError(
            f"The run's formula, {metric}, needs your own operator {', '.join(missing)}. Give it "
            "with --operators=FILE.py:NAME."
        )
    return parse(metric, operators)


def changed_operators(tree: Tree, recorded: Sequence[str]) -> list[str]:
    """The user's operators in a formula that are not as a run recorded them."""
    used = dict.fromkeys(node.operator for _, node in tree.walk())
    own = [each for each in used if each not in op.ALL and each is not op.signal(each.name)]
    return [each.name for each in own if describe(each) not in recorded]


def _search_notices(path: Path, saved: SavedModel) -> list[str]:
    finished = (path / folder.RESULT).exists()
    result = SearchResult.read(path / folder.RESULT) if finished else None
    if result and result.verdict and (choice := result.verdict.choice.metric) != saved.metric:
        notice = (
            f"This is the search's winner, {saved.metric}, but the verdict chose {choice}. "
            f"`smgjax fit {path}` trains that choice, on every row."
        )
    else:
        notice = (
            f"A search's model has not learned from the test pairs. `smgjax fit {path}` trains on "
            "every row."
        )
    if result and (lost := result.winner.collapsed):
        seeds = result.winner.seeds
        return [
            abridged(notice),
            f"This formula's training collapsed with {lost} of {seeds} seeds.",
        ]
    return [abridged(notice)]


def _fit_notices(path: Path) -> list[str]:
    with contextlib.suppress(SmgjaxError):  # A model serves without its result.
        if FitResult.read(path).collapsed:
            return ["This model's training collapsed: it has not learned its own pairs."]
    return []
