"""The plain search on six logs: its figures, beside irspack's and beside other ways to blend.

    python -m experiments.blend PART... [--logs=lastfm,ml-1m]

The parts are figures, curve, irspack, rivals, throughput, noise and scale. `irspack` and `rivals`
need the `benchmark` extra. What has finished is kept, so the same command goes on.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import app, flags

from experiments.blending import irspack, report, rivals, searches
from experiments.blending.logs import LOGS
from experiments.core.cells import RESULTS, kept
from experiments.timing.apart import apart
from smgjax.training.compilation_cache import keep_compiled_programs

SEEDS, SHORT_BUDGETS, NOISE_SEARCHES = (0, 1, 2), (30, 60, 120), 20


def cells(part: str, names: Sequence[str]) -> Iterator[tuple[Callable[..., Any], tuple[Any, ...]]]:
    """What is run, and its arguments, which also name its file."""
    for_logs = {"irspack": irspack.tuned, "rivals": rivals.compared}
    if part == "figures":
        yield from ((searches.on_log, (n, LOGS[n].budget, seed)) for seed in SEEDS for n in names)
    elif part == "curve":
        short = ((name, budget) for budget in SHORT_BUDGETS for name in names)
        yield from (
            (searches.on_log, (n, budget, 0)) for n, budget in short if budget < LOGS[n].budget
        )
    elif part in for_logs:  # A later command would inherit this process's peak of memory.
        yield from ((functools.partial(apart, for_logs[part]), (name,)) for name in names)
    elif part == "throughput":
        yield rivals.throughput, ("ml-1m",)
    elif part == "noise":
        yield from ((searches.on_noise, (seed,)) for seed in range(NOISE_SEARCHES))
    elif part == "scale":
        yield from ((searches.at_scale, (rows,)) for rows in (500_000, 5_000_000))
    else:
        sys.exit(f"blend: there is no part {part!r}.\n\n{__doc__}")


def main(words: list[str]) -> None:
    if unknown := {*flags.FLAGS.logs} - {*LOGS}:
        sys.exit(f"blend: --logs takes some of {', '.join(LOGS)}, and not {min(unknown)}.")
    keep_compiled_programs()
    for part in words[1:]:
        for run, arguments in cells(part, flags.FLAGS.logs):
            path = RESULTS / "blend" / f"{'-'.join(map(str, (part, *arguments)))}.json"
            kept(path, functools.partial(run, *arguments))
    report.draw(RESULTS)
    print("\n\n".join(table(RESULTS) for table in report.TABLES.values()))


if __name__ == "__main__":
    flags.DEFINE_list("logs", list(LOGS), "Those that the parts are run on.")
    app.run(main)
