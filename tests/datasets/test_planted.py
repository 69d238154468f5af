"""The generated data sets."""

import numpy as np
import pytest

from experiments.core.generated import power_law
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.datasets.planted import planted, true_distances
from smgjax.errors import SmgjaxError


def test_the_shop_never_changes_and_gives_way_to_a_folder_of_its_name(tmp_path, monkeypatch):
    config = DataConfig(split="time", repeats=True)
    assert load("demo-shop", config).summary().fingerprint.startswith("ff57ffb8a33655a4")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo-shop").mkdir()
    (tmp_path / "demo-shop/orders.csv").write_text("user,item\nann,tea\nbob,tea\n")
    assert load("demo-shop").user_ids.tolist() == ["ann", "bob"]


def test_the_demo_never_changes():
    summary = load("Demo").summary()
    assert (summary.users, summary.items) == (600, 400)
    assert (summary.train, summary.validation, summary.test) == (10_800, 1_200, 3_000)
    assert summary.fingerprint == "24f5b2fa5b0532b0b8ddd685b1068174cd1c4f83a2f9bcde1948c0656b0f8ee6"
    assert "demo (synthetic)" in summary.describe()


def test_without_noise_users_choose_the_nearest_items():
    chosen = planted(40, 30, 5, noise=0, seed=3).all_pairs().toarray() > 0
    distances = true_distances(40, 30, seed=3)
    assert (chosen == (distances <= np.sort(distances)[:, [4]])).all()


def test_the_seed_changes_the_data():
    assert planted(40, 30, 5).fingerprint() != planted(40, 30, 5, seed=1).fingerprint()


def test_a_power_law_has_exactly_its_pairs_and_a_heavy_head():
    dataset = power_law(500, 300, 5_000, config=DataConfig(split="time"))
    counts = np.sort(dataset.all_pairs().sum(axis=0))
    assert (counts.sum(), dataset.test.nnz, dataset.synthetic) == (5_000, 500, True)
    assert counts[-30:].sum() > 3 * 500  # A tenth of the items, at over three times their share.


@pytest.mark.parametrize("generate", [planted, power_law])
def test_more_pairs_than_fit_are_refused(generate):
    with pytest.raises(SmgjaxError, match="3 items"):
        generate(2, 3, 4)


@pytest.mark.parametrize("settings", [{"split": "time"}, {"min_rating": 1}])
def test_the_demo_has_no_times_or_ratings(settings):
    with pytest.raises(SmgjaxError, match="this data has none"):
        load("demo", DataConfig(**settings))
