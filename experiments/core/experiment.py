"""A table or a figure: which cells it has, and the files that it is rendered to."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from experiments.core import budgets, files, tables
from experiments.core.cells import Cell, Result, Row, make_cell, read_group
from experiments.core.costs import duration, read_estimates
from experiments.core.findings import NOTHING, Finding, largest, title
from experiments.core.sources import SMOKE_DATA
from experiments.core.tables import Code, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Sheet:
    """What there is to show.

    Attributes:
        found: By data set, encoder and row, in the order of the table. None where nothing ran.
        results: At every budget.
    """

    found: Mapping[tuple[str, str, Row], Finding | None]
    results: Sequence[Result]

    @property
    def data(self) -> list[str]:
        return list(dict.fromkeys(data for data, _, _ in self.found))

    def blocks(self) -> dict[tuple[str, str], dict[Row, Finding | None]]:
        """The rows of each data set and encoder."""
        groups = itertools.groupby(self.found.items(), lambda item: item[0][:2])
        return {key: {place[2]: each for place, each in group} for key, group in groups}

    def started(self) -> dict[tuple[str, str], dict[Row, Finding | None]]:
        """The blocks in which something ran."""
        return {key: rows for key, rows in self.blocks().items() if any(rows.values())}


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What a script declares.

    Attributes:
        data: The data sets that are always shown, and that `--budget=paper` runs.
        rows: For each encoder.
        group: The folder of its cells, if they are another experiment's.
        cpu_data: What `--budget=cpu` runs.
    """

    name: str
    data: Sequence[str]
    rows: Mapping[str, Sequence[Row]]
    tabulate: Callable[[Sheet], Sequence[Table]]
    notes: Sequence[str] = ()
    draw: Callable[[Sheet], "Figure"] | None = None
    group: str | None = None
    cpu: budgets.Budget = budgets.CPU
    cpu_data: Sequence[str] = ("lastfm",)

    @property
    def folder(self) -> str:
        return self.group or self.name

    def cell(self, data: str, encoder: str, row: Row, budget: budgets.Budget, seed: int) -> Cell:
        return make_cell(self.folder, data, encoder, row, budget, seed)

    def sheet(self, results: Path) -> Sheet:
        saved = read_group(results, self.folder)
        ran = sorted({each.data for each in saved})
        names = ran if ran == [SMOKE_DATA] else dict.fromkeys([*self.data, *ran])
        found = {
            (data, encoder, row): largest(saved, data, encoder, row.name)
            for data in names
            for encoder, rows in self.rows.items()
            for row in rows
        }
        return Sheet(found, saved)

    def markdown(self, results: Path, figures_at: str = "") -> str:
        """`figures_at` leads from the page to the results."""
        sheet = self.sheet(results)
        image = f"![{self.name}]({figures_at}{self.name}.png)\n\n"
        drawn = self.draw is not None and bool(sheet.started())
        return image * drawn + tables.to_markdown(*self._contents(sheet, results))

    def texts(self, results: Path) -> dict[Path, str]:
        """The Markdown, LaTeX and JSON files, as they should be."""
        sheet = self.sheet(results)
        shown, notes = self._contents(sheet, results)
        cells = [
            self.cell(data, encoder, row, each.budget, each.seed).path(Path()).as_posix()
            for (data, encoder, row), finding in sheet.found.items()
            for each in (finding.results if finding else ())
        ]
        content = {"tables": list(map(dataclasses.asdict, shown)), "notes": notes, "cells": cells}
        return {
            results / f"{self.name}.md": self.markdown(results),
            results / f"{self.name}.tex": tables.to_latex(shown, notes),
            results / f"{self.name}.json": json.dumps(content, indent=1, ensure_ascii=False) + "\n",
        }

    def render(self, results: Path, *, figures: bool = True) -> None:
        for path, text in self.texts(results).items():
            with files.replacing(path) as stream:
                stream.write(text.encode())
        if figures and self.draw is not None and (sheet := self.sheet(results)).started():
            figure = self.draw(sheet)
            for kind, undated in (("png", None), ("pdf", {"CreationDate": None})):
                with files.replacing(results / f"{self.name}.{kind}") as stream:
                    figure.savefig(stream, format=kind, dpi=130, metadata=undated)

    def _contents(self, sheet: Sheet, results: Path) -> tuple[list[Table], list[str]]:
        shown = [*self.tabulate(sheet), self._missing(sheet, results)]
        ran = [each for finding in sheet.found.values() if finding for each in finding.results]
        machines = sorted({each.machine.describe() for each in ran})
        notes = [*self.notes, f"Run on {'; '.join(machines)}."] if ran else []
        return [table for table in shown if table.rows], [" ".join(notes)] if notes else []

    def _missing(self, sheet: Sheet, results: Path) -> Table:
        estimates, lines = read_estimates(results, self.folder), []
        for (data, encoder), rows in sheet.blocks().items():
            if not (missing := [row for row, finding in rows.items() if finding is None]):
                continue
            words = [f"python -m experiments.{self.name}"]
            words += ["--budget=smoke"] if data == SMOKE_DATA else [f"--budget=paper --data={data}"]
            words += [f"--encoders={encoder}"] * (len(self.rows) > 1)
            words += [f"--rows={','.join(row.name for row in missing)}"] * any(rows.values())
            names = [self.cell(data, encoder, row, budgets.PAPER, 0).name for row in missing]
            cost = NOTHING
            if all(name in estimates for name in names):
                seconds, machines = zip(*(estimates[name] for name in names), strict=True)
                cost = f"{duration(sum(seconds))} on {'; '.join(sorted(set(machines)))}"
            what = ", ".join(map(title, filter(None, (data, encoder))))
            lines.append([what, Code(" ".join(words)), cost])
        return Table("Not run", ["Cells", "Command", "Estimated time"], lines)
