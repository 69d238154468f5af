"""The contract of a search method of your own."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from smgjax.metrics.tree import Tree


class Proposer(Protocol):
    """What `search(method=...)` takes: any object with these three methods.

    They must be pure. Keep all that changes in the state, which can be any value, and draw only
    from `rng`. A search resumes by asking and telling again from the start, with the fitness of
    each finished training taken from its folder.

    Example:
        >>> class HillClimbing:
        ...     def init(self, rng):
        ...         return parse("dot(u, v)"), -1.0
        ...
        ...     def ask(self, state, rng):
        ...         return [state[0], *(mutate(rng, state[0]) for _ in range(4))]
        ...
        ...     def tell(self, state, formulas, fitness):
        ...         return max([state, *zip(formulas, fitness)], key=lambda pair: pair[1])
        >>> import tempfile, smgjax
        >>> quick = {"generations": 2, "epochs": 10, "verdict": False, "progress": False}
        >>> with tempfile.TemporaryDirectory() as out:
        ...     result = smgjax.search("demo", method=HillClimbing(), out=out, **quick)
        >>> sum(result.progress.counts.values())
        15
    """

    def init(self, rng: np.random.Generator) -> Any:
        """Starts a search.

        Args:
            rng: A NumPy `Generator` that follows from the search's seed.

        Returns:
            The first state.
        """

    def ask(self, state: Any, rng: np.random.Generator) -> Sequence[Tree | str]:
        """Proposes one generation, which is trained as a population.

        Args:
            state: What `init` or the last `tell` gave.
            rng: A NumPy `Generator` that follows from the search's seed and the generation.

        Returns:
            A list of formulas, as trees or text. After the first generation it may be empty.
        """

    def tell(self, state: Any, formulas: list[Tree], fitness: NDArray[np.float64]) -> Any:
        """Learns how a generation did.

        Args:
            state: What `ask` was given.
            formulas: Those that `ask` gave, as trees and in its order. Only `trainings` can cut
                the list short.
            fitness: The validation NDCG@K of each. A formula that is equivalent to an earlier one
                is not trained, and has that one's. It is NaN for one that diverged or was rejected.

        Returns:
            The next state.
        """
