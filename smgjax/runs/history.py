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
    """The files are written now and then. A replay never shortens them.

    A blend search has no `study`: it goes on for as many steps as it gains by.
    """

    run: Run
    study: Study | None = None
    trials: list[Trial] = dataclasses.field(default_factory=list)
    timeline: list[Moment] = dataclasses.field(default_factory=list)
    _best: Sequence[Trial] = ()
    _trained: int = 0
    _next_write: float = 0.0

    def add(self, generation: int, trials: Sequence[Trial]) -> None:
        study = self.study
        assert study is not None
        if not isinstance(study.config.method, str):
            self._refuse_other_history(study, generation, trials)
        self.add_step(generation, trials)
        last, most = study.last_generation, study.config.trainings
        title = f"Generation {generation}" + f"/{last}" * (not study.open_ended)
        spent = self._trained / most if most else 0
        self.run.progress.reach(title, max(generation + 1, spent * (last + 1)))

    def add_step(self, number: int, trials: Sequence[Trial]) -> None:
        if not (trials or self.study):
            return
        run, before = self.run, self._best
        self.trials += [dataclasses.replace(x, generation=number, member=None) for x in trials]
        self._best = best_first([*self._best, *trials])[:1]
        self._trained += sum(trial.trained for trial in trials)
        for best in self._best if self.study or self._best != before else ():
            seconds = run.checkpoint.once(f"generation/{number}", lambda: run.seconds("search"))
            self.timeline.append(
                Moment(number, seconds, self._trained, best.printed, best.fitness or 0)
            )
            run.progress.lead(best.printed, best.fitness or 0, aloud=not self.study)
        if not self.study:
            run.progress.trained(len(trials), "formula")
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
        planned = (
            self.study.last_generation if self.study and not self.study.open_ended else reached
        )
        return SearchProgress(planned, dict(counts), tuple(self.timeline), tuple(front))

    def _refuse_other_history(self, study: Study, generation: int, trials: Sequence[Trial]) -> None:
        """A user's proposer must repeat itself on a resume, or two searches would be mixed."""
        proposed = digest([trial.candidate.name for trial in trials])
        journal = f"/{study.last_generation}" if study.budget else ""
        if (
            self.run.checkpoint.once(f"proposed/{generation}{journal}", lambda: proposed)
            != proposed
        ):
            raise SmgjaxError(
                f"The proposer's generation {generation} is not what it was earlier in this run, "
                f"so the run cannot resume. If you have changed it, choose another --out. {PURITY}"
            )
