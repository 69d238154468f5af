"""Is there a better similarity function than the dot product for my data, and how do I use it?

Names are imported when they are first used, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smgjax import research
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
    from smgjax.models.encoder import Encoder, Lookup
    from smgjax.models.interactions import Batch, Interactions
    from smgjax.models.losses import Loss
    from smgjax.reporting.page import ReportResult
    from smgjax.runs.results import EvaluateResult, SearchResult
    from smgjax.serving.loaded import Recommender
    from smgjax.serving.results import (
        Explanation,
        ExportResult,
        FitResult,
        Recommendation,
        RecommendResult,
    )
    from smgjax.signals.contract import Signal
    from smgjax.verdict.records import Comparison, Evaluation, Verdict

__all__ = [
    "Batch",
    "Comparison",
    "DataSummary",
    "Encoder",
    "EvaluateResult",
    "Evaluation",
    "Explanation",
    "ExportResult",
    "FitResult",
    "Interactions",
    "Kind",
    "Lookup",
    "Loss",
    "Operator",
    "RecommendResult",
    "Recommendation",
    "Recommender",
    "ReportResult",
    "SearchResult",
    "Signal",
    "SmgjaxError",
    "Verdict",
    "data",
    "evaluate",
    "explain",
    "export",
    "fit",
    "recommend",
    "report",
    "research",
    "search",
]

_HOMES = {
    "Batch": "models.interactions",
    "Comparison": "verdict.records",
    "DataSummary": "datasets.summary",
    "Encoder": "models.encoder",
    "EvaluateResult": "runs.results",
    "Evaluation": "verdict.records",
    "Explanation": "serving.results",
    "ExportResult": "serving.results",
    "FitResult": "serving.results",
    "Interactions": "models.interactions",
    "Kind": "metrics.tree",
    "Lookup": "models.encoder",
    "Loss": "models.losses",
    "Operator": "metrics.tree",
    "Signal": "signals.contract",
    "RecommendResult": "serving.results",
    "Recommendation": "serving.results",
    "Recommender": "serving.loaded",
    "ReportResult": "reporting.page",
    "SearchResult": "runs.results",
    "SmgjaxError": "errors",
    "Verdict": "verdict.records",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'smgjax' has no attribute {name!r}")
    if name == "research":
        return importlib.import_module("smgjax.research")
    return getattr(importlib.import_module(f"smgjax.{_HOMES.get(name, f'commands.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
