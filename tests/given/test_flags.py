"""Which repeated flags make one model, and what it is called."""

import numpy as np
import pytest

from smgjax import SmgjaxError
from smgjax.cli.commands import COMMANDS
from smgjax.cli.flags import parse_flags
from smgjax.datasets.config import DataConfig
from smgjax.datasets.given import flags


def of_queries(*words):
    return flags.of_queries(DataConfig(**parse_flags(COMMANDS["data"], words)[1]))


def test_each_text_model_has_its_own_prompts():
    models = [f"--text_model={each}" for each in ("org/all-MiniLM-L6-v2", "org/e5-v1.5", "third")]
    found = of_queries(*models, "--query_prompt=", "--query_prompt=q: ", "--query_prompt=")
    assert {name: each.text_model for name, each in found.items()} == {
        "all_minilm_l6_v2": ("org/all-MiniLM-L6-v2", "", None),
        "e5_v1_5": ("org/e5-v1.5", "q: ", None),
        "third": ("third", "", None),
    }
    with pytest.raises(SmgjaxError, match=r"for each --text_model.*1 for 3"):
        of_queries(*models, "--query_prompt=q: ")


def test_a_text_model_belongs_to_the_vectors_in_its_place():
    given = "--query_vectors=q.npz", "--document_vectors=mine/docs.npz"
    found = of_queries(*given, "--text_model=a", "--text_model=b", "--text_model=b")
    assert [(n, bool(x.items), x.text_model[0]) for n, x in found.items()] == [
        ("mine", True, "a"),
        ("b", False, "b"),
    ]
    assert of_queries(*given, "--text_model=", "--text_model=b")["mine"].text_model is None


def test_names_are_distinct_words():
    sources = ["a/als_items.npz", "b/als_items.npz", "2024.npy", "in.run.gz", "x/図.npz", {}]
    expected = ["als", "als_2", "model_2024", "model_in", "x", "model_6"]
    assert flags.names_of(sources, "model") == expected


@pytest.mark.parametrize(
    ("given", "count"),
    [
        ([[1.0, 2.0], [3.0, 4.0]], 1),
        ([(1.0, 2.0), (3.0, 4.0)], 1),
        ([np.ones(2), np.ones(2)], 1),
        ((["a"], np.ones((1, 2))), 1),
        ([(["a"], np.ones((1, 2))), {"a": [1, 2]}, "b.npz", np.ones((1, 2))], 4),
        (("a.npz", "b.npz"), 2),
    ],
)
def test_rows_are_one_value_and_sources_are_several(given, count):
    assert len(flags.each_of(given)) == count
