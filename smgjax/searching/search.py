"""A method's search loop under the scheduler: it stops between generations, and can go on."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from smgjax.errors import SmgjaxError
from smgjax.searching import loop
from smgjax.searching.breeding import leaders
from smgjax.searching.contracts import Findings, Method, best_first
from smgjax.searching.methods import build_method
from smgjax.searching.scheduler import Scheduler
from smgjax.searching.study import Study
from smgjax.training.jobs import Candidate, Trial


@dataclasses.dataclass
class Search:
    """`record` is told each generation's number and trials, and `timing` surrounds the work."""

    study: Study
    scheduler: Scheduler
    record: Callable[[int, Sequence[Trial]], None]
    timing: Callable[[], AbstractContextManager[None]]
    trials: list[Trial] = dataclasses.field(default_factory=list)
    generation: int = -1
    ended: bool = False
    findings: Findings | None = None

    def run(self, left: Callable[[], float]) -> None:
        """Runs one generation, and more while `left()` has room for another like the last."""
        before, most = left(), self.study.config.trainings or math.inf
        for number, new, state in self._generations:  # noqa: B007
            self.generation, self.trials = number, self.trials + new
            self.record(number, new)
            if not best_first(self.trials) and all(each.status != "unfinished" for each in new):
                raise SmgjaxError(_all_failed(new))
            spent = sum(each.trained for each in self.trials) >= most
            self.ended = spent or number >= self.study.last_generation
            if self.ended or (now := left()) < max(before - now, 0.0):
                break
            before = now
        self.findings = self._method.fitness.findings(state)

    @functools.cached_property
    def _method(self) -> Method:
        study = self.study
        fit = self.scheduler.fit(study.loop_setup, study.sample, study.config.sizes[1])
        return build_method(study, fit)

    @functools.cached_property
    def _generations(self) -> Iterator[loop.Generation]:
        return loop.generations(self._method, self.study.seed, self.study.config.trainings)


def ranked(study: Study, trials: Sequence[Trial]) -> list[Candidate]:
    """In the order in which finalists are chosen."""
    ordered = best_first(trials) if study.config.published else leaders(trials, places_each=1)
    return list(dict.fromkeys(trial.candidate for trial in ordered))


def _all_failed(trials: Sequence[Trial]) -> str:
    counts = collections.Counter(trial.status for trial in trials)
    listed = ", ".join(f"{count} {status}" for status, count in counts.items())
    if reason := "diverged" not in counts and next((trial.note for trial in trials), None):
        return f"Every candidate failed ({listed}). The first was rejected: {reason}."
    return f"Every candidate failed ({listed}). A lower --rate may help."
