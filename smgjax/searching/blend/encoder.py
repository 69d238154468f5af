"""Training an encoder under the dot product, so that its vectors can join the signals."""

from smgjax.metrics.scaling import DOT
from smgjax.searching.contracts import last_state
from smgjax.searching.scheduler import Scheduler
from smgjax.searching.study import Study
from smgjax.searching.tuning import Tuning
from smgjax.training.jobs import Trial, fit_all

_JOBS_AT_ONCE = 32


def trained_dot(study: Study, scheduler: Scheduler, *, tuned_above: float) -> tuple[Trial, bool]:
    """The best training, and whether no setting is left to try.

    The first has the recipe's settings. Others follow if its fitness is above `tuned_above`.
    """
    fit = scheduler.fit(study.setup, study.validation, _JOBS_AT_ONCE)
    tuning = Tuning(study.setup, study.space, study.probe, study.seed)
    state = tuning.enter(tuning.init(), DOT)
    (first,) = fit_all(fit, tuning.ask(state)[:1])
    if first.status == "unfinished" or (first.fitness or 0) < tuned_above:
        return first, True
    climb = last_state(tuning, tuning.tell(state, [first]), fit)[DOT]
    return climb.best, not climb.waiting
