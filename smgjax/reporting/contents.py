"""What a search has left in its folder so far."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from smgjax.errors import SmgjaxError
from smgjax.metrics.printing import abridged
from smgjax.runs import files, folder
from smgjax.runs.folder import RunConfig
from smgjax.runs.results import SearchProgress, SearchResult, with_cold_notice


class Row(NamedTuple):
    """A candidate, with its trained numbers.

    `note` is why it was rejected, or the twin that it is equivalent to.
    """

    metric: str
    fitness: float | None
    status: str
    generation: int
    size: int
    loss: str
    rate: float
    l2: float
    epochs: int
    note: str


@dataclasses.dataclass(frozen=True)
class Contents:
    """A search, finished or not.

    Attributes:
        candidates: The best first, and those with no fitness last.
        superseded: The result of a shorter search, which more generations are now continuing.
    """

    path: Path
    config: RunConfig
    progress: SearchProgress
    candidates: list[Row]
    result: SearchResult | None
    superseded: SearchResult | None

    @property
    def blend(self) -> bool:
        return self.config.settings["method"] == "blend"


def read_contents(path: Path) -> Contents:
    """It takes no lock: each file is replaced whole, so a running search can be read."""
    config = folder.read_config(path)
    if config.command != "search":
        raise SmgjaxError(
            f"{path} is a run of `smgjax {config.command}`, and a report describes a search. "
            f"This run's figures are in {path / folder.RESULT}."
        )
    with files.reading(path / folder.CONFIG):
        planned = int((config.plan or {})["generations"])
    result = SearchResult.read(path / folder.RESULT) if (path / folder.RESULT).exists() else None
    superseded = None
    if result is not None and result.progress.planned != planned:
        result, superseded = None, result
    if result is not None:
        result, progress = with_cold_notice(result, config.data), result.progress
    elif (path / folder.PROGRESS).exists():
        progress = dataclasses.replace(SearchProgress.read(path / folder.PROGRESS), planned=planned)
    else:
        progress = SearchProgress(planned, {}, (), ())
    return Contents(path, config, progress, _rows(path / folder.CANDIDATES), result, superseded)


def _rows(path: Path) -> list[Row]:
    lines = files.read_lines(path) if path.exists() else []
    with files.reading(path):
        rows = list(map(_row, lines))
    return sorted(rows, key=lambda row: (row.fitness is None, -(row.fitness or 0), row.size))


def _row(line: dict[str, Any]) -> Row:
    fitness = None if line["fitness"] is None else float(line["fitness"])
    note = line["note"] or (f"as {line['twin']}" if line["twin"] else "")
    return Row(
        metric=abridged(str(line.get("learned") or line["metric"])),
        fitness=fitness,
        status=str(line["status"]),
        generation=int(line["generation"]),
        size=int(line["size"]),
        loss=str(line["loss"]),
        rate=float(line["rate"]),
        l2=float(line["l2"]),
        epochs=int(line["epochs"]),
        note=str(note),
    )
