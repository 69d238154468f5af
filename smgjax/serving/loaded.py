"""A model that stays loaded."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from smgjax.datasets.given.vectors import without_tensors
from smgjax.datasets.retrieval import embedding
from smgjax.errors import SmgjaxError
from smgjax.serving.config import OpenConfig
from smgjax.serving.in_memory import InMemory
from smgjax.serving.results import Recommendation, Status
from smgjax.serving.served import Served, open_model
from smgjax.settings import distribute

Ids = Iterable[str | int] | None


class Recommender:
    """A run's model, read once, that answers single requests from any number of threads.

    Every request takes `only`, the ids that may be given, such as those in stock, and `exclude`,
    those that may not. K items still come back, as far as so many are left.

    Args:
        run: The folder of a `fit` or of a search.
        **settings: `operators` and `kernels`, as `recommend` takes them.

    Attributes:
        metric: The model's formula.
        notices: What its user should know, such as that it has not learned from every row.
    """

    def __init__(self, run: str | os.PathLike[str], **settings: Any) -> None:
        once = isinstance(run, Served)  # A command's own, for one request.
        served: Any = run if once else open_model(run, *distribute(settings, OpenConfig))
        self.metric: str = served.printed
        self.notices: tuple[str, ...] = served.notices
        self._model = InMemory(served, stays=not once)

    def recommend(
        self, user: str | int, k: int = 10, *, only: Ids = None, exclude: Ids = None
    ) -> Recommendation:
        """A user's best unseen items. A stranger gets what is popular now."""
        with _refusals():
            found = self._model.recommend(str(user), k, only=only, exclude=exclude)
        return _answer(found["user"], found["status"], found["items"])

    def recommend_for(
        self,
        history: Iterable[str | int],
        features: Mapping[str, Any] | None = None,
        k: int = 10,
        *,
        ages: Sequence[float] | None = None,
        only: Ids = None,
        exclude: Ids = None,
    ) -> Recommendation:
        """The best items for a basket. Unknown items are `skipped`, and an empty one gets popular.

        Args:
            history: The items, the latest last.
            features: The user's, by name, for a `dnn` that was trained with them.
            ages: How long ago each item was, in days or in the unit of the log's times.
        """
        with _refusals():
            found = self._model.recommend_for(
                history, features, k, ages=ages, only=only, exclude=exclude
            )
        return _answer("new user", "new", found)

    def similar(
        self, item: str | int, k: int = 10, *, only: Ids = None, exclude: Ids = None
    ) -> Recommendation:
        """The items that are most like one, as for its page. An unknown one gets popular items."""
        with _refusals():
            found = self._model.similar(str(item), k, only=only, exclude=exclude)
        return _answer(str(item), "new", found)

    def search(
        self,
        text: str | None = None,
        vector: Any = None,
        k: int = 10,
        *,
        runs: Mapping[str, Mapping[str, float]] | None = None,
        only: Ids = None,
        exclude: Ids = None,
    ) -> Recommendation:
        """A new query's best documents.

        Args:
            text: For BM25, and for the run's text models where no vector is given.
            vector: The query's or, for a blend of several models, each one's by its name.
            runs: For each run that a blend reads, that engine's scores by document.
        """
        if isinstance(vector, Mapping):
            vector = {name: without_tensors(each) for name, each in vector.items()}
        model = self._model.inputs.text_model if vector is None else None
        with _refusals(), embedding.using(model, OSError) if model else contextlib.nullcontext():
            found = self._model.search(
                text, without_tensors(vector), k, runs=runs, only=only, exclude=exclude
            )
        return _answer(text or "vector", "new", found)


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SmgjaxError(str(error)) from None


def _answer(user: str, status: Status, items: Any) -> Recommendation:
    scores = None if items.scores is None else tuple(items.scores)
    return Recommendation(user, status, items.source, tuple(items), scores, items.skipped)
