"""The paper's surrogate, apart from any search."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smgjax.errors import SmgjaxError
from smgjax.research.arguments import Formula, Seed, language_of, to_generator, to_trees
from smgjax.runs import files, folder
from smgjax.settings import to_path

if TYPE_CHECKING:  # It is imported on use, so that only those who use it wait for Flax.
    from smgjax.searching.surrogate import Predictor


class Surrogate:
    """The paper's surrogate: an LSTM that predicts a formula's fitness without training it.

    It reads a formula's operators and leaves, and not its constants. `fit` and `load` make one.

    Example:
        >>> import tempfile
        >>> formulas = random_formulas(0, 60, levels=3)
        >>> surrogate = Surrogate.fit(formulas, [1 / formula.size for formula in formulas])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     surrogate.save(f"{folder}/surrogate.npz")
        ...     loaded = Surrogate.load(f"{folder}/surrogate.npz")
        >>> predicted = loaded.predict(["l1_norm(unit(u + v))", "dot(u * v + u, unit(u - v))"])
        >>> bool(predicted[0] > predicted[1])
        True
    """

    def __init__(self, predictor: "Predictor") -> None:
        self._predictor = predictor

    @classmethod
    def fit(cls, formulas: Iterable[Formula], fitness: ArrayLike, *, seed: Seed = 0) -> Self:
        """Learns from formulas whose fitness is known.

        Args:
            formulas: Trees, or text.
            fitness: A number for each formula, or formulas × seeds, which is averaged over the
                seeds. A formula with a NaN is left out.
            seed: A whole number, a `jax.random.key`, or a NumPy `Generator`.

        Returns:
            A surrogate. It knows the paper's operators, the wide language if the formulas use any
            of it, and any other operators in them.
        """
        from smgjax.searching.surrogate import fit_predictor

        trees = to_trees(formulas)
        labels = _labels(fitness, len(trees))
        if len(kept := np.flatnonzero(np.isfinite(labels)).tolist()) < 2:
            raise SmgjaxError(f"A surrogate needs 2 formulas with a fitness, and got {len(kept)}.")
        labelled, rng = [trees[place] for place in kept], to_generator(seed)
        return cls(fit_predictor(language_of(trees), labelled, labels[kept].tolist(), rng))

    def predict(self, formulas: Iterable[Formula]) -> NDArray[np.float64]:
        """Predicts fitness.

        Args:
            formulas: Trees, or text, in operators that the surrogate knows.

        Returns:
            An array with a number for each formula.
        """
        trees = to_trees(formulas)
        return self._predictor(trees) if trees else np.empty(0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the surrogate as NumPy's `.npz`, with no pickle in it.

        Args:
            path: The file, which is replaced whole or not at all.
        """
        if (file := to_path(path, "path")).is_dir():
            raise SmgjaxError(f"{file} is a folder. Name a file, such as {folder.SURROGATE}.")
        with files.writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
        files.write_arrays(file, self._predictor.arrays())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a surrogate. Nothing in the file is run.

        Args:
            path: A file that `save` wrote, or the folder of a search with `--method=surrogate`.

        Returns:
            The surrogate, which predicts as it did.
        """
        from smgjax.searching.surrogate import Predictor

        file = to_path(path, "path")
        file = file / folder.SURROGATE if file.is_dir() else file
        arrays = files.read_arrays(file)
        with files.reading(file):
            return cls(Predictor.from_arrays(arrays))


def _labels(fitness: ArrayLike, count: int) -> NDArray[np.float64]:
    try:
        values = np.asarray(fitness, np.float64)
    except (TypeError, ValueError):
        raise SmgjaxError("The fitness must be an array of numbers.") from None
    if values.ndim not in (1, 2) or len(values) != count or 0 in values.shape[1:]:
        raise SmgjaxError(
            f"For {count} formulas, the fitness must have the shape ({count},) or ({count}, "
            f"seeds), not {values.shape}."
        )
    return values.mean(axis=1) if values.ndim == 2 else values
