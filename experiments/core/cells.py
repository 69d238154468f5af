"""A cell is one run of `search`, `evaluate` or `data`. Its result is one small file."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import cattrs

from experiments.core import files
from experiments.core.budgets import Budget
from experiments.core.machine import Machine, this_machine
from experiments.core.sources import SMOKE_DATA
from smgjax import Evaluation

ROOT = Path(__file__).resolve().parents[2]
RESULTS, RUNS = ROOT / "experiments" / "results", ROOT / "runs" / "experiments"

_IGNORES = {
    "search": (),
    "evaluate": ("population", "generations"),
    "data": [field.name for field in dataclasses.fields(Budget)],
}


@dataclasses.dataclass(frozen=True)
class Row:
    """A row of a table, or a point of a figure.

    Attributes:
        name: What `--rows` and the files call it.
        settings: Its own, which win over the budget's.
        matches: The search whose number of trainings it gets.
        timed: Whether its time is reported. Then it borrows no training from another cell.
    """

    name: str
    title: str
    command: Literal["search", "evaluate", "data"]
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    matches: "Row | None" = None
    timed: bool = False


@dataclasses.dataclass(frozen=True)
class Cell:
    """`group` names the folder of its result, and `seed` is that of the search."""

    group: str
    data: str
    encoder: str
    row: Row
    budget: Budget
    seed: int

    @property
    def name(self) -> str:
        seed = f"search{self.seed}" * (self.row.command == "search")
        parts = self.data, self.encoder, self.row.name, *self.budget.tag(), seed
        return "-".join(filter(None, parts))

    def path(self, results: Path) -> Path:
        return results / "cells" / self.group / f"{self.name}.json"

    def settings(self) -> dict[str, Any]:
        """All that decides the result, apart from the trainings of a row that `matches`."""
        if self.row.command == "data":
            return {}
        return {
            "encoder": self.encoder,
            "seed": self.seed,
            **({"verdict": False} if self.row.command == "search" else {}),
            **shapes(self.data),
            **self.budget.settings(),
            **self.row.settings,
        }

    def matched(self) -> "Cell | None":
        row = self.row.matches
        return None if row is None else dataclasses.replace(self, row=row)


def shapes(data: str) -> dict[str, Any]:
    """The generated data of a smoke run gets small vectors and batches."""
    return {"dimensions": 8, "batch_size": 256} if data == SMOKE_DATA else {}


def make_cell(group: str, data: str, encoder: str, row: Row, budget: Budget, seed: int) -> Cell:
    """Leaves out what does not bear on the row, so that equal work is always the same cell."""
    budget = budget.without([*_IGNORES[row.command], *row.settings])
    return Cell(group, data, encoder, row, budget, seed if row.command == "search" else 0)


@dataclasses.dataclass(frozen=True)
class Search:
    """What is kept of a search.

    Attributes:
        finalists: The best three, trained fully, best on validation first.
        seconds: Of the search loop, without the final trainings.
        borrowed: Trainings that came from other cells, and cost no time here.
        counts: Candidates by status.
    """

    finalists: tuple[Evaluation, ...]
    trained: int
    seconds: float
    borrowed: int
    counts: dict[str, int]
    surrogate: dict[str, Any] | None


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished cell.

    Attributes:
        settings: With `data`, the arguments that give it again.
        seeds: Of the final trainings.
        seconds: Wall time, which is less for any trainings that other cells had done.
        best: What was evaluated, or a search's best finalist on validation.
    """

    data: str
    encoder: str
    row: str
    budget: Budget
    seed: int
    seeds: tuple[int, ...]
    settings: dict[str, Any]
    sizes: dict[str, int]
    fingerprint: str
    machine: Machine
    versions: dict[str, str]
    seconds: float
    best: Evaluation | None = None
    search: Search | None = None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def read(cls, path: Path) -> Self:
        converter = cattrs.Converter()
        converter.register_structure_hook(str | int | float, lambda value, _: value)
        with files.reading(path):
            return converter.structure(files.read_json(path), cls)


def save(path: Path, content: Mapping[str, Any]) -> None:
    files.write_json(path, content)


def kept(path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A result file's contents, which are computed if the file is not there."""
    if not path.exists():
        save(path, {**compute(), "machine": this_machine().describe()})
        print(f"Saved {path.stem}", file=sys.stderr, flush=True)
    return files.read_json(path)


def read_group(results: Path, group: str) -> list[Result]:
    return [Result.read(path) for path in sorted((results / "cells" / group).glob("*.json"))]
