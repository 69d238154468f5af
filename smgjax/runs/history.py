"""A search's history, as it goes into `candidates.jsonl` and `progress.json`."""

import collections
import dataclasses
import time
from collections.abc import Sequence

from smgjax.errors import SmgjaxError
from smgjax.metrics.scaling import split_scale
from smgjax.runs import files, folder
from smgjax.runs.identity import digest
from smgjax.runs.results import FrontPoint, Moment, SearchProgress
from smgjax.runs.run import Run
from smgjax.searching.contracts import best_first
from smgjax.searching.own import PURITY
from smgjax.searching.study import Study
from smgjax.training.jobs import Trial

_WRITING_SHARE = 0.05


@dataclasses.dataclass
class History:
    """The files are written now and then. A replay never shortens them."""

    run: Run
    study: Study
    trials: list[Trial] = dataclasses.field(default_factory=list)
    timeline: list[Moment] = dataclasses.field(default_factory=list)
    _best: Sequence[Trial] = ()
    _next_write: float = 0.0

    def add(self, generation: int, trials: Sequence[Trial]) -> None:
        run, config = self.run, self.study.config
        if not isinstance(config.method, str):
            self._refuse_other_history(generation, trials)
        self.trials += trials
        self._best = best_first([*self._best, *trials])[:1]
        seconds = run.checkpoint.once(f"generation/{generation}", lambda: run.seconds("search"))
        trained = sum(trial.trained for trial in self.trials)
        for best in self._best:
            self.timeline.append(
                Moment(generation, seconds, trained, best.printed, best.fitness or 0)
            )
            run.progress.lead(best.printed, best.fitness or 0)
        last = self.study.last_generation
        title = f"Generation {generation}" + f"/{last}" * (not self.study.open_ended)
        spent = trained / config.trainings if config.trainings else 0
        run.progress.reach(title, max(generation + 1, spent * (last + 1)))
        if time.monotonic() >= self._next_write:
            self.write()

    def write(self) -> None:
        began, run = time.monotonic(), self.run
        logged = run.checkpoint.own.get("logged") or b"0"
        if run.folder is not None and len(self.trials) >= int(logged):
            files.write_lines(run.folder / folder.CANDIDATES, (x.describe() for x in self.trials))
            files.write_json(run.folder / folder.PROGRESS, self.summary().to_dict())
            run.checkpoint.write("logged", len(self.trials))
        self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE

    def summary(self) -> SearchProgress:
        counts = collections.Counter(str(trial.status) for trial in self.trials)
        front: list[FrontPoint] = []
        for trial in best_first(self.trials):
            size = split_scale(trial.tree)[1].size
            if not front or size < front[0].size:
                front.insert(0, FrontPoint(trial.printed, size, trial.fitness or 0.0))
        reached = self.trials[-1].generation if self.trials else 0
        planned = reached if self.study.open_ended else self.study.last_generation
        return SearchProgress(planned, dict(counts), tuple(self.timeline), tuple(front))

    def _refuse_other_history(self, generation: int, trials: Sequence[Trial]) -> None:
        """A user's proposer must repeat itself on a resume, or two searches would be mixed."""
        proposed = digest([trial.candidate.name for trial in trials])
        journal = f"/{self.study.last_generation}" if self.study.budget else ""
        if (
            self.run.checkpoint.once(f"proposed/{generation}{journal}", lambda: proposed)
            != proposed
        ):
            raise SmgjaxError(
                f"The proposer's generation {generation} is not what it was earlier in this run, "
                f"so the run cannot resume. If you have changed it, choose another --out. {PURITY}"
            )
