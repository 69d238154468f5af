import numpy as np
import pytest
import scipy.stats

from smgjax.verdict.intervals import estimate
from smgjax.verdict.records import compare


def test_one_seed_gives_students_interval():
    differences = np.random.default_rng(0).normal(0.1, 1, (1, 30))
    low, high = scipy.stats.ttest_1samp(differences[0], 0).confidence_interval()
    assert estimate(differences) == pytest.approx(((low + high) / 2, (high - low) / 2))


def test_seeds_that_shift_all_users_alike_give_students_interval_over_seeds():
    shifts = np.random.default_rng(0).normal(size=5)
    low, high = scipy.stats.ttest_1samp(shifts, 0).confidence_interval()
    assert estimate(np.repeat(shifts[:, None], 40, 1)).margin == pytest.approx((high - low) / 2)


@pytest.mark.parametrize(
    ("users", "seeds", "noise"), [(1, 0, 1), (0, 1, 1), (1, 0.1, 1), (0, 0, 1)]
)
def test_the_interval_covers_the_truth_whatever_varies(users, seeds, noise):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        parts = (
            rng.normal(0, users, 200),
            rng.normal(0, seeds, (5, 1)),
            rng.normal(0, noise, (5, 200)),
        )
        mean, margin = estimate(0.3 + sum(parts))
        covered += abs(mean - 0.3) <= margin
    assert 925 <= covered <= 990


@pytest.mark.parametrize("settings", [0.5, 1, 3])
def test_the_interval_covers_the_luck_of_the_tuning(settings):
    """Two alike models each pick the best of the same 20 settings by one noisy training."""
    rng, plain, widened = np.random.default_rng(0), 0, 0
    for _ in range(1000):
        quality = rng.normal(0, settings, 20)
        picked = quality[(quality + rng.normal(size=(2, 20))).argmax(axis=1)]
        scores = picked[:, None, None] + rng.normal(size=(2, 5, 1)) + rng.normal(0, 10, (2, 1, 200))
        mean, margin = estimate(scores[0] - scores[1])
        plain += abs(mean) <= margin
        widened += compare("a", "b", scores[0] - scores[1]).outcome == "no_difference"
    assert 925 <= widened <= 990
    assert plain < 925 or settings < 1  # Settings that hardly differ leave little to luck.


def test_the_luck_of_the_tuning_is_one_trainings_noise_and_none_without_noise():
    users = np.random.default_rng(0).normal(size=50)
    alike, noisy = users + np.zeros((3, 1)), users + np.array([[-0.1], [0], [0.1]])
    assert compare("a", "b", alike).detectable == pytest.approx(estimate(alike).margin)
    added = compare("a", "b", noisy).detectable ** 2 - estimate(noisy).margin ** 2
    assert added == pytest.approx(0.196**2, rel=1e-3)


def test_outcomes():
    noise = np.random.default_rng(0).normal(0, 0.1, (5, 100))
    outcomes = [
        compare("a", "b", each).outcome for each in (noise + 0.1, noise, noise - 0.1, 0 * noise)
    ]
    assert outcomes == ["better", "no_difference", "worse", "no_difference"]
    assert compare("a", "b", np.full((5, 1), 0.5)).outcome == "no_difference"
