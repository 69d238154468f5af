"""Flags that pass through several layers, each held to an effect that its default lacks."""

import functools

import pandas as pd
import pytest

import smgjax
from smgjax.datasets.config import DataConfig
from smgjax.datasets.load import load
from smgjax.runs.model import read_model
from tests.commands import small

RACE = small.RACE | {"verdict": False}
GERMAN = {
    "queries": {f"q{n}": f"Häusern{' und' * n}" for n in range(5)},
    "documents": {"d0": "Haus", "d1": "Baum und Strauch"},
    "folds": 1,
}
JUDGED = pd.DataFrame({"query": list(GERMAN["queries"]), "document": "d0"})


@pytest.fixture(scope="module")
def raced(log, tmp_path_factory):
    @functools.cache
    def history(**settings):
        smgjax.search(log, out=(out := tmp_path_factory.mktemp("race")), **RACE | settings)
        return small.history(out)

    return history


def test_without_known_starts_the_hand_made_metrics_are_not_first(raced):
    known, drawn = ([row["metric"] for row in raced(known_starts=on)[:6]] for on in (True, False))
    assert known[0] == "dot(u, v)"
    assert "dot(u, v)" not in drawn


def test_without_the_screen_no_sign_is_repaired(raced):
    screened, plain = (
        {row["metric"] for row in raced(known_starts=False, **more) if row["generation"] == 0}
        for more in ({}, {"screen": False})
    )
    assert any(f"-{metric}" in screened for metric in plain - screened)


def test_each_round_trains_the_survivors_for_longer(raced):
    for rounds in (1, 2):
        assert (
            len({row["epochs"] for row in raced(rounds=rounds) if row["status"] == "ok"}) == rounds
        )


@pytest.mark.slow
def test_a_refit_trains_that_many_more_in_each_generation(log, tmp_path):
    settings = small.ES | {"method": "surrogate", "generations": 2, "surrogate_refit": 1}
    assert smgjax.search(log, out=tmp_path, **settings).trained == settings["population"] + 2


def test_the_language_decides_stems_and_stop_words():
    for language, expected in (("german", {"haus"}), ("english", {"und"})):
        texts = load(JUDGED, DataConfig(**GERMAN, text_language=language)).texts
        vocabulary, asked, found = texts.bags("words", 100)
        assert {vocabulary.terms[n] for n in {*asked.indices} & {*found.indices}} == expected


@pytest.mark.slow
def test_terms_replace_those_of_the_encoder(tmp_path):
    settings = {"encoder": "dssm", "dimensions": 8, "fixed_epochs": 1, "progress": False}
    smgjax.fit(JUDGED, out=tmp_path, terms="words", **GERMAN, **settings)
    assert "strauch" in read_model(tmp_path).inputs.vocabulary.terms
