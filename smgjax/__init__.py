"""Is there a better similarity function than the dot product for my data, and how do I use it?

Names are imported when they are first used, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smgjax.commands.data import data
    from smgjax.commands.evaluate import evaluate
    from smgjax.commands.explain import explain
    from smgjax.commands.export import export
    from smgjax.commands.fit import fit
    from smgjax.commands.recommend import recommend
    from smgjax.commands.report import report
    from smgjax.commands.search import search
    from smgjax.datasets.summary import DataSummary
    from smgjax.errors import SmgjaxError
    from smgjax.metrics.tree import Kind, Operator
    from smgjax.models.encoder import Encoder
    from smgjax.models.losses import Loss
    from smgjax.reporting.page import ReportResult
    from smgjax.runs.results import EvaluateResult, SearchResult
    from smgjax.serving.results import Explanation, ExportResult, FitResult, RecommendResult

__all__ = [
    "DataSummary",
    "Encoder",
    "EvaluateResult",
    "Explanation",
    "ExportResult",
    "FitResult",
    "Kind",
    "Loss",
    "Operator",
    "RecommendResult",
    "ReportResult",
    "SearchResult",
    "SmgjaxError",
    "data",
    "evaluate",
    "explain",
    "export",
    "fit",
    "recommend",
    "report",
    "search",
]

_HOMES = {
    "DataSummary": "datasets.summary",
    "Encoder": "models.encoder",
    "EvaluateResult": "runs.results",
    "Explanation": "serving.results",
    "ExportResult": "serving.results",
    "FitResult": "serving.results",
    "Kind": "metrics.tree",
    "Loss": "models.losses",
    "Operator": "metrics.tree",
    "RecommendResult": "serving.results",
    "ReportResult": "reporting.page",
    "SearchResult": "runs.results",
    "SmgjaxError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'smgjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"smgjax.{_HOMES.get(name, f'commands.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
