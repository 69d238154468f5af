"""The settings of `report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from smgjax.settings import Config, setting


@dataclass(frozen=True)
class ReportConfig(Config):
    """Where the page goes, and how it typesets."""

    out: str | None = setting(None, "The file to write. Default: report.html in RUN.")
    operators: Sequence[Any] = setting(
        (), "Operators of your own, each as FILE.py:NAME, to typeset by their LaTeX."
    )
