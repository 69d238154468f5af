"""The paper's surrogate (section 3.2.2): an LSTM that predicts a fitness from a formula's text."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.stats
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from smgjax.metrics.language import Language
from smgjax.metrics.tree import MAX_NODES, Tree
from smgjax.searching import lstm
from smgjax.searching.contracts import Findings, Fitness
from smgjax.searching.tokens import PAD, Tokens, encode, longest, vocabulary
from smgjax.training.jobs import Candidate, Trial

FOLDS = 5

_EMBEDDING, _HIDDEN = 16, 32
_STEPS, _RATE = 300, 0.02
_PENALTY = 0.1
"""The weight of the parameters' squares, against the sum of the labels' squared errors."""

_RIDGE_PENALTIES = np.logspace(-2, 3, 11)

Values = NDArray[np.float64]
Seed = int | np.random.Generator


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted LSTM. It knows operators by name, and gives `mean + spread * output`."""

    names: tuple[str, ...]
    length: int
    params: lstm.Params
    mean: float
    spread: float

    def __call__(self, trees: Sequence[Tree]) -> Values:
        tokens, widths = encode(self.names, trees, self.length), _widths(self.names)
        with lstm.on_cpu():
            outputs = [_predict(widths, self.params, each) for each in lstm.batches(tokens)]
        return self.mean + self.spread * np.array(outputs, np.float64).ravel()[: len(trees)]

    def arrays(self) -> dict[str, NDArray[Any]]:
        numbers = {name: np.array(getattr(self, name)) for name in ("length", "mean", "spread")}
        return {"vocabulary": np.array(self.names), **numbers, **self.params}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Raises `KeyError` or `ValueError` if they are not what `arrays` gives."""
        names, length = tuple(map(str, arrays["vocabulary"])), int(arrays["length"])
        shapes = lstm.shapes(_widths(names))
        params = {name: arrays[name].astype(np.float32) for name in shapes}
        if length > MAX_NODES or any(params[name].shape != shapes[name] for name in shapes):
            raise ValueError("its arrays have the wrong shapes")
        return cls(names, length, params, float(arrays["mean"]), float(arrays["spread"]))


class Learned(NamedTuple):
    """The state of the wrapped fitness, the labelled trees, and the model once there is one."""

    truth: Any
    trees: tuple[Tree, ...] = ()
    labels: tuple[float, ...] = ()
    predictor: Predictor | None = None


@dataclasses.dataclass(frozen=True)
class Surrogate:
    """Learns from the first `size` candidates that `truth` scores as ok, and predicts the rest.

    Attributes:
        refit: How many of each generation's best predicted candidates `truth` scores as well.
            The model is then fitted afresh, and predicts the rest of that generation.
    """

    truth: Fitness
    language: Language
    size: int
    refit: int
    seed: int

    def init(self) -> Learned:
        return Learned(self.truth.init())

    def assess(
        self, state: Learned, candidates: Sequence[Candidate]
    ) -> tuple[Learned, list[Trial]]:
        trials: list[Trial] = []
        while len(state.labels) < self.size and len(trials) < len(candidates):
            wanted = self.size - len(state.labels)
            state, more = self._label(state, candidates[len(trials) :][:wanted])
            trials += more
        if not (rest := candidates[len(trials) :]):
            return state, trials
        predicted, true = _predicted(state, rest), {}
        if favourites := np.argsort(-predicted, kind="stable")[: self.refit].tolist():
            state, more = self._label(state, [rest[index] for index in favourites])
            predicted, true = _predicted(state, rest), dict(zip(favourites, more, strict=True))
        guesses = (
            Trial(c, "predicted", value) for c, value in zip(rest, predicted.tolist(), strict=True)
        )
        return state, trials + [true.get(index, guess) for index, guess in enumerate(guesses)]

    def findings(self, state: Learned) -> Findings:
        """A search that ended short of `size` labels gets a model of those that it has."""
        ours, ridge = cross_validate(self.language, state.trees, state.labels, self.seed)
        facts = {"rank_correlation": ours, "ridge_rank_correlation": ridge}
        arrays = (state.predictor or self._fit(state)).arrays() if state.labels else {}
        return Findings({"labels": len(state.labels), **facts}, arrays)

    def _label(self, old: Learned, candidates: Sequence[Candidate]) -> tuple[Learned, list[Trial]]:
        truth, trials = self.truth.assess(old.truth, candidates)
        new = old._replace(truth=truth)
        for trial in trials:
            if trial.status == "ok" and trial.fitness is not None:
                new = Learned(truth, (*new.trees, trial.tree), (*new.labels, trial.fitness))
        if new.predictor is None and len(new.labels) >= self.size:
            new = new._replace(predictor=self._fit(new))
        return new, trials

    def _fit(self, state: Learned) -> Predictor:
        return fit_predictor(self.language, state.trees, state.labels, self.seed)


def _predicted(state: Learned, candidates: Sequence[Candidate]) -> Values:
    assert state.predictor is not None
    return state.predictor([candidate.metric for candidate in candidates])


def fit_predictor(
    language: Language, trees: Sequence[Tree], labels: Sequence[float], seed: Seed
) -> Predictor:
    names = vocabulary(language)
    tokens, values = encode(names, trees, longest(language)), np.array(labels)
    with lstm.on_cpu():
        params = _train(_widths(names), *_lessons(names, tokens, values, seed))
    return Predictor(names, tokens.shape[1], jax.device_get(params), values.mean(), values.std())


def cross_validate(
    language: Language, trees: Sequence[Tree], labels: Sequence[float], seed: int
) -> tuple[float | None, float | None]:
    """Spearman's correlation of the labels with held-out predictions: the LSTM's and ridge's.

    Trees with the same tokens share a fold. Both are None if there are too few to fill the folds.
    """
    names = vocabulary(language)
    tokens, values = encode(names, trees, longest(language)), np.array(labels)
    distinct, which = np.unique(tokens, axis=0, return_inverse=True)
    if len(distinct) < FOLDS or np.ptp(values) == 0:
        return None, None
    fold = np.random.default_rng(seed).permutation(len(distinct))[which.ravel()] % FOLDS
    held_out = [fold == number for number in range(FOLDS)]
    lessons = [_lessons(names, tokens[~out], values[~out], seed) for out in held_out]
    with lstm.on_cpu():
        stacked = jax.tree.map(lambda *each: np.stack(each), *lessons)
        fitted = jax.device_get(_train_folds(_widths(names), *stacked))
    counts = (tokens[..., None] == np.arange(1, len(names) + 1)).sum(axis=1)
    ours, ridge = np.zeros((2, len(values)))
    for number, out in enumerate(held_out):
        params, known = {name: each[number] for name, each in fitted.items()}, values[~out]
        predictor = Predictor(names, tokens.shape[1], params, known.mean(), known.std())
        ours[out] = predictor([trees[index] for index in np.flatnonzero(out).tolist()])
        ridge[out] = ridge_predictions(counts[~out], known, counts[out])
    return _spearman(ours, values), _spearman(ridge, values)


def ridge_predictions(features: NDArray[Any], labels: Values, queries: NDArray[Any]) -> Values:
    """Ridge regression with an intercept, under the penalty with the least leave-one-out error."""
    centre, departures = features.mean(axis=0), labels - labels.mean()
    left, singular, right = np.linalg.svd(features - centre, full_matrices=False)

    def error(penalty: float) -> float:
        kept = left * singular**2 / (singular**2 + penalty)
        leverage = 1 / len(labels) + (kept * left).sum(axis=1)
        return np.square((departures - kept @ (departures @ left)) / (1 - leverage)).sum()

    penalty = min(_RIDGE_PENALTIES, key=error)
    weights = (departures @ left * singular / (singular**2 + penalty)) @ right
    return labels.mean() + (queries - centre) @ weights


def _spearman(predicted: Values, labels: Values) -> float | None:
    return float(scipy.stats.spearmanr(predicted, labels).statistic) if np.ptp(predicted) else None


def _widths(names: Sequence[str]) -> lstm.Widths:
    return lstm.Widths(len(names) + 1, _EMBEDDING, _HIDDEN, 1)


def _lessons(names: Sequence[str], tokens: Tokens, labels: Values, seed: Seed) -> tuple[Any, ...]:
    """The arguments of `_train`. Their shapes are the same for any number of labels."""
    rng = np.random.default_rng(seed)
    params = lstm.initial_params(_widths(names), rng)
    epochs = -(-_STEPS * lstm.BATCH // len(labels))
    order = rng.permuted(np.tile(np.arange(len(labels)), (epochs, 1)), axis=1)
    order = np.resize(order, (_STEPS, lstm.BATCH))
    standard = ((labels - labels.mean()) / (labels.std() or 1)).astype(np.float32)
    return params, tokens[order], standard[order], np.float32(_PENALTY / len(labels))


@functools.partial(jax.jit, static_argnums=0)
def _predict(
    widths: lstm.Widths, params: Any, tokens: Int[Array, "rows length"]
) -> Float[Array, " rows"]:
    """The output after each formula's last token."""
    last = jnp.sum(tokens != PAD, axis=1, keepdims=True) - 1
    return jnp.take_along_axis(lstm.read(widths, params, tokens)[..., 0], last, axis=1)[:, 0]


@functools.partial(jax.jit, static_argnums=0)
def _train(
    widths: lstm.Widths,
    params: Any,
    tokens: Int[Array, "steps rows length"],
    labels: Float[Array, "steps rows"],
    penalty: Float[Array, ""],
) -> Any:
    def loss(params: Any, tokens: Array, labels: Array) -> Array:
        squares = sum(jnp.sum(each**2) for name, each in params.items() if "bias" not in name)
        return jnp.mean((_predict(widths, params, tokens) - labels) ** 2) + penalty * squares

    def descend(carry: Any, batch: tuple[Array, Array]) -> tuple[Any, None]:
        params, moments = carry
        update, moments = optimiser.update(jax.grad(loss)(params, *batch), moments)
        return (optax.apply_updates(params, update), moments), None

    rate = optax.cosine_decay_schedule(_RATE, len(tokens))
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))
    return jax.lax.scan(descend, (params, optimiser.init(params)), (tokens, labels))[0][0]


@functools.partial(jax.jit, static_argnums=0)
def _train_folds(widths: lstm.Widths, *lessons: Any) -> Any:
    return jax.vmap(functools.partial(_train, widths))(*lessons)
