"""The settings of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from smgjax.settings import Config, setting


@dataclass(frozen=True)
class EvaluateConfig(Config):
    """What is evaluated, and how far."""

    metric: Sequence[str] = setting(
        (), "A formula. With no formula or baseline: dot(u, v); cos(u, v) on queries."
    )
    baseline: Sequence[str] = setting((), "mlp, transcf, popularity, ease, wals or bm25.")
    tune: bool = setting(False, "Tune the loss, scale, L2 strength and rate, as a verdict does.")
    test: bool = setting(True, "Score the test pairs. Turn it off while you are still choosing.")
    from_run: str | None = setting(
        None, "A run on queries, whose trained model is scored on this collection as it is."
    )
