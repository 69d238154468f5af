"""The plain search beside models that were trained elsewhere, on queries and on logs.

    python -m experiments.given PART...

The parts are nfcorpus, scifact, retail and leaks. They need `$SMGJAX_DATA`, and the `benchmark`
and `text` extras. What has finished is kept.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import app

from experiments.core import files
from experiments.core.cells import RESULTS, kept
from experiments.owning import als, collections


def _from(name: str, table: Callable[[dict[str, Any]], str]) -> Callable[[Path], str]:
    def text(results: Path) -> str:
        path = results / "given" / f"{name}.json"
        return table(files.read_json(path)) if path.exists() else "Not measured."

    return text


PARTS = {
    name: (measure, _from(name, table))
    for name, measure, table in (
        ("nfcorpus", collections.nfcorpus, collections.table),
        ("scifact", collections.scifact, collections.table),
        ("retail", als.retail, als.retail_table),
        ("leaks", als.leaks, als.leaks_table),
    )
}


def main(words: list[str]) -> None:
    for part in words[1:]:
        if part not in PARTS:
            sys.exit(f"given: there is no part {part!r}.\n\n{__doc__}")
        measure, table = PARTS[part]
        kept(RESULTS / "given" / f"{part}.json", measure)
        print(table(RESULTS), end="\n\n")


if __name__ == "__main__":
    app.run(main)
