"""`smgjax report`, and the report that a search leaves behind."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smgjax.metrics.tree import Operator
from smgjax.progress import Progress
from smgjax.reporting.config import ReportConfig
from smgjax.reporting.page import ReportResult, write_report
from smgjax.runs import folder
from smgjax.settings import distribute, to_path
from smgjax.training.components import load_operators


def report(run: str | os.PathLike[str], **settings: Any) -> ReportResult:
    """Writes a search, finished or not, as one HTML page that works offline.

    Args:
        run: The search's folder.
        **settings: The flags of `smgjax report`.
    """
    (config,) = distribute(settings, ReportConfig)
    out = None if config.out is None else to_path(config.out, "--out")
    return write_report(to_path(run, "RUN"), out, load_operators(config.operators))


def leave_report(run: Path | None, operators: Sequence[Operator], progress: Progress) -> None:
    """Whatever goes wrong here is only a warning, since the search's own files are safe."""
    if run is None or not (run / folder.CONFIG).exists():
        return
    try:
        progress.say(f"The report is {write_report(run, operators=operators).out}.")
    except Exception as error:
        text = f"No report was written: {error} `smgjax report {run}` tries again."
        if progress.shown:
            progress.say(text)
        else:
            warnings.warn(text, stacklevel=2)
