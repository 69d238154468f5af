"""Whole searches for a known formula."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from smgjax.metrics import operators as op
from smgjax.metrics.language import PAPER
from smgjax.searching.contracts import best_first
from smgjax.searching.reinforce import Reinforce
from smgjax.searching.surrogate import Surrogate
from tests.searching import targets
from tests.searching.targets import SMALL, TARGET, Known, candidate, likeness, search, trials_of


def mean_reward(history):
    return np.mean([likeness(trial.tree) for trial in trials_of(history)])


def test_the_reward_is_the_share_of_links_in_common_with_the_target():
    assert likeness(TARGET) == 1
    assert likeness(TARGET.graft((0,), op.V())) == 2 * 5 / (6 + 9)
    assert likeness(op.DOT(op.U(), op.V())) == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_controllers_reward_rises(seed):
    history = search(Reinforce(PAPER, candidate, 30, 20, seed), Known(likeness), 30, seed)
    early, middle, late = (mean_reward(history[first : first + 5]) for first in (0, 12, 25))
    assert early < middle < late
    assert late > 2.5 * early


def test_a_controller_that_has_found_the_best_still_gets_its_trainings():
    def shortness(tree):
        return 1 / tree.size

    history = search(Reinforce(PAPER, candidate, 12, 8, 0), Known(shortness), 60)
    assert np.median([trial.tree.size for trial in trials_of(history[-5:])]) <= 6
    assert sum(trial.trained for trial in trials_of(history)) == 12 + 59 * 8


def test_evolution_beats_random_search_at_an_equal_budget():
    def best(proposer, seed):
        trials = trials_of(search(proposer, Known(likeness), 1000, seed, trainings=300))
        assert sum(trial.trained for trial in trials) == 300
        return best_first(trials)[0].fitness

    proposers = targets.evolution(20, 14), targets.random_search(20, 14)
    evolved, drawn = np.array([[best(each, seed) for seed in range(4)] for each in proposers])
    assert (evolved > drawn).all()
    assert evolved.mean() > drawn.mean() + 0.1


def steered_by_each_network():
    fitness = Surrogate(Known(likeness), SMALL, size=8, refit=1, seed=3)
    history = search(targets.evolution(8, 8, SMALL), fitness, 2)
    history += search(Reinforce(PAPER, candidate, 8, 8, seed=3), Known(likeness), 6)
    return [trial.describe() for trial in trials_of(history)]


@pytest.mark.slow
def test_another_process_gives_the_same_history():
    script = f"import json, {__name__} as t; print(json.dumps(t.steered_by_each_network()))"
    other = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "4711"},
        capture_output=True,
        check=True,
    )
    here = steered_by_each_network()
    assert {"ok", "predicted"} <= {line["status"] for line in here}
    assert json.loads(other.stdout) == here
