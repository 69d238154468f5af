"""Each of the lecture's encoders, through a search."""

import pytest

import smgjax
from smgjax.models.registry import ENCODERS
from tests.commands import small

pytestmark = pytest.mark.slow

SEARCH = {"population": 2, "generations": 0, "finalists": 1, "seeds": 1, "rounds": 1}
SEARCH |= {"dimensions": 8, "epochs": 10, "rate": 0.05, "l2": 0, "batch_size": 64, "k": 5}
SEARCH |= {"progress": False}
OF_TEXTS, OF_LOGS = (
    ("autoencoder", "vae", "hashing", "dssm", "siamese"),
    ("dnn", "autoencoder", "vae"),
)


def test_these_are_all_but_the_papers():
    assert {*OF_TEXTS, *OF_LOGS, "frozen", "mf", "lightgcn", "ncf"} == set(ENCODERS)


def assert_has_learned_and_serves(result, run, **asked):
    popular = next(each for each in result.references if each.metric == "popularity")
    assert result.winner not in result.references
    assert result.winner.test["ndcg@5"] > 1.5 * popular.test["ndcg@5"]
    (answer,) = smgjax.recommend(run, k=3, **asked).recommendations
    assert (answer.source, len(answer.items)) == ("model", 3)


@pytest.mark.parametrize("encoder", OF_TEXTS)
def test_on_texts(shelf, encoder, tmp_path):
    result = smgjax.search(shelf["data"], out=tmp_path, encoder=encoder, lexical=False, **SEARCH)
    assert_has_learned_and_serves(result, tmp_path, query="a text")


@pytest.mark.parametrize("encoder", OF_LOGS)
def test_on_a_log(encoder, tmp_path):
    log = small.write_log(tmp_path / "log.csv")
    result = smgjax.search(log, out=tmp_path / "run", encoder=encoder, **SEARCH)
    item = log.read_text().splitlines()[1].split(",")[1]
    assert_has_learned_and_serves(result, tmp_path / "run", history=item)
