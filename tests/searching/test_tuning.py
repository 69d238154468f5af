import math
import types

import pytest

from smgjax.metrics import language
from smgjax.metrics import operators as op
from smgjax.metrics.equivalence import make_probe
from smgjax.metrics.parsing import parse
from smgjax.metrics.scaling import DOT, split_scale
from smgjax.searching.contracts import last_state, steps
from smgjax.searching.tuning import Tuning, tune
from smgjax.training.jobs import Candidate, Job, Trial, signal_of
from smgjax.training.search_space import SearchSpace

SETUP = types.SimpleNamespace(
    candidate=lambda metric: (
        Candidate(metric, settings=tuple(signal_of(metric).defaults.items()))
        if signal_of(metric)
        else Candidate(metric, "bpr", 0.02, 1e-3)
    ),
    settled=lambda candidate: candidate,
    full_job=lambda candidate, seed: Job(candidate, seed, 1),
)
SPACE = SearchSpace(("bpr", "softmax", "hinge"), ("scale", "l2", "rate"))
DISTANCE = parse("-l2_distance(u, v)")


@pytest.fixture(scope="module")
def tuning():
    return Tuning(SETUP, SPACE, make_probe(language.WIDE, 16), 0, baseline=DOT)


def hill(jobs):
    """Best under the softmax with scale 4, L2 0.08 and rate 0.01: far from any start."""
    for index, job in enumerate(jobs):
        point, own = job.candidate, dict(job.candidate.settings)
        ratios = abs(split_scale(point.metric)[0]) / 4, point.l2 / 0.08, point.rate / 0.01
        ratios = (own["regularisation"] / 4, own["alpha"] / 64) if own else ratios
        fitness = 100 + (point.loss == "softmax") - sum(math.log(each) ** 2 for each in ratios)
        yield index, Trial(point, "ok", fitness)


def test_the_climb_leaves_any_grid_to_reach_the_top(tuning):
    formula, signal = tune(tuning, hill, [DOT, op.named("wals")])
    found = formula.candidate
    assert (found.loss, found.name, found.rate) == ("softmax", "4 * dot(u, v)", 0.01)
    assert found.l2 == pytest.approx(0.08, rel=0.1)
    assert formula.trainings < 70
    assert dict(signal.candidate.settings) == {"regularisation": 4, "alpha": 64}


def test_a_hint_gives_its_settings_and_its_spread_and_the_formula_keeps_its_sign(tuning):
    hint = Candidate(parse("4 * dot(u, v)"), "softmax", 0.01, 0.08)
    own, other = (tuning.enter({}, tree, [hint])[tree].waiting for tree in (DOT, DISTANCE))
    assert own[0] == hint
    assert (other[0].l2, split_scale(other[0].metric)[0] < -4) == (0.08, True)
    assert [each.loss for each in other] == ["softmax", "bpr", "hinge"]


@pytest.mark.parametrize("most", [1, 2, 5, 12, 31])
def test_wherever_a_deadline_falls_no_one_has_had_more_than_the_baseline(tuning, most):
    allowed = iter(range(most))

    def limited(jobs):
        for index, trial in hill(jobs):
            in_time = next(allowed, None) is not None
            yield index, trial if in_time else Trial(trial.candidate, "unfinished")

    state = tuning.enter(tuning.enter({}, DISTANCE), DOT)
    for state in steps(tuning, state, limited):  # noqa: B020
        assert len(state[DISTANCE].tried) <= len(state[DOT].tried)
    assert len(state[DISTANCE].tried) + len(state[DOT].tried) == most
    continued = last_state(tuning, state, hill)
    unbroken = tune(tuning, hill, [DISTANCE, DOT])
    assert [each.best.candidate for each in continued.values()] == [x.candidate for x in unbroken]
