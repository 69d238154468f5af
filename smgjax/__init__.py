"""Is there a better similarity function than the dot product for my data, and how do I use it?

Names are imported when they are first used, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smgjax.commands.data import data
    from smgjax.commands.evaluate import evaluate
    from smgjax.commands.search import search
    from smgjax.datasets.summary import DataSummary
    from smgjax.errors import SmgjaxError
    from smgjax.metrics.tree import Kind, Operator
    from smgjax.models.encoder import Encoder
    from smgjax.models.losses import Loss
    from smgjax.runs.results import EvaluateResult, SearchResult

__all__ = [
    "DataSummary",
    "Encoder",
    "EvaluateResult",
    "Kind",
    "Loss",
    "Operator",
    "SearchResult",
    "SmgjaxError",
    "data",
    "evaluate",
    "search",
]

_HOMES = {
    "DataSummary": "datasets.summary",
    "Encoder": "models.encoder",
    "EvaluateResult": "runs.results",
    "Kind": "metrics.tree",
    "Loss": "models.losses",
    "Operator": "metrics.tree",
    "SearchResult": "runs.results",
    "SmgjaxError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'smgjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"smgjax.{_HOMES.get(name, f'commands.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
