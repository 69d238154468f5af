"""New queries and new users, answered by a run and by its exports."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import smgjax
from smgjax import SmgjaxError
from smgjax.datasets.config import DataConfig
from smgjax.datasets.features import read_features
from smgjax.runs.model import read_model
from smgjax.serving.buckets import to_buckets
from tests.commands import small
from tests.retrieval import shelf as oracle
from tests.retrieval.test_frozen import MIX

WITHOUT_JAX = """
import json, runpy, sys
sys.modules.update(dict.fromkeys(["jax", "jax.lax", "jaxlib", "smgjax"]))
recommender = runpy.run_path(sys.argv[1] + "/recommender.py")["Recommender"](sys.argv[1])
print(json.dumps(getattr(recommender, sys.argv[2])(**json.load(sys.stdin))))
"""


def exported(run, place, method, to="numpy", **asked):
    assert smgjax.export(run, to=to, out=place, k=5).agreement > 0.99
    program = [sys.executable, "-c", WITHOUT_JAX, place, method]
    return tuple(json.loads(subprocess.check_output(program, input=json.dumps(asked), text=True)))


def answer(run, **asked):
    (found,) = smgjax.recommend(run, **{"k": 5} | asked).recommendations
    return found


@pytest.mark.parametrize(("pool", "to"), [(0, "faiss"), (20, "numpy")])
def test_a_hybrid_answers_a_new_query(shelf, fitted, tmp_path, pool, to):
    folder, run = (
        shelf["data"],
        fitted(metric=MIX, fixed_epochs=1, **{"pool": pool} if pool else {}),
    )
    text, vector = oracle.texts(folder, "queries")["q5"], oracle.vectors(folder, "query")[1][5]
    scores = (oracle.cosines(folder) + 0.2 * oracle.bm25(folder))[5]
    best = tuple(f"d{each}" for each in np.argsort(-scores)[:5])
    found = answer(run, query=text, vector=",".join(map(str, vector)))
    assert (found.status, found.items, answer(run, users="q5").items) == ("new", best, best)
    assert found.scores == pytest.approx(np.sort(scores)[::-1][:5], rel=1e-5)
    assert exported(run, tmp_path, "search", to, text=text, vector=vector.tolist(), k=5) == best
    assert any("`lexical`, which is 0" in x for x in smgjax.recommend(run, vector=vector).notices)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"query": "a"}, "--text_model"),
        ({"vector": "1,2"}, "2 dimensions, and the run's have 8"),
        ({"vector": "1,x"}, "finite numbers"),
        ({"history": "d1"}, "takes --query or --vector"),
        ({"users": "q1", "query": "a"}, "Ask for one of"),
        ({"users": "q1", "radius": 1}, "only --encoder=hashing"),
    ],
)
def test_bad_requests(fitted, asked, message):
    with pytest.raises(SmgjaxError, match=message):
        smgjax.recommend(fitted(metric=MIX, fixed_epochs=1), **asked)


@pytest.mark.parametrize("encoder", ["vae", "hashing", "siamese"])
@pytest.mark.slow
def test_a_text_model_learns_the_topics_and_reads_a_new_query(shelf, fitted, tmp_path, encoder):
    run = fitted(encoder=encoder, fixed_epochs=10, batch_size=64, rate=0.05)
    saved, texts = read_model(run), oracle.texts(shelf["data"], "queries")
    np.testing.assert_allclose(
        saved.inputs.of_texts(list(texts.values())), saved.model.users, atol=1e-5
    )
    found = smgjax.recommend(run, query=list(texts.values()), k=5).recommendations
    on_topic = [int(d[1:]) % 6 == q % 6 for q, each in enumerate(found) for d in each.items]
    assert np.mean(on_topic) > 0.7
    if encoder == "siamese":
        assert exported(run, tmp_path, "search", text=texts["q3"], k=5) == found[3].items
        own, _ = smgjax.evaluate(shelf["data"], from_run=run, progress=False).results
        assert own.test["ndcg@10"] > 0.6
    if encoder == "hashing":
        distances = (saved.model.items != saved.model.users[3]).sum(axis=1)
        near = answer(run, query=texts["q3"], radius=2, k=90).items
        assert [distances[int(each[1:])] for each in near] == sorted(distances[distances <= 2])
        assert 0 < len(near) < 90


@pytest.mark.parametrize(("bits", "radius"), [(7, 0), (7, 1), (7, 5), (7, 99), (70, 30)])
def test_buckets_hold_exactly_the_codes_within_a_radius(bits, radius):
    codes = np.random.default_rng(0).choice([-1, 1], (300, bits))
    expected = np.flatnonzero((codes != codes[0]).sum(axis=1) <= radius)
    assert sorted(to_buckets(codes).within(codes[0], radius)) == expected.tolist()


@pytest.mark.slow
def test_the_dnn_recommends_for_a_new_user(tmp_path):
    log, run = small.write_log(tmp_path / "log.csv"), tmp_path / "run"
    rows = (
        f"{20 + user % 7};u{user};{'Oslo' if user % 2 else 'Rome|Oslo'}\n" for user in range(59)
    )
    (tmp_path / "users.csv").write_text("age;User ID;city\n" + "".join(rows))
    settings = {"encoder": "dnn", "dimensions": 8, "fixed_epochs": 10, "negative_sampling": "hard"}
    made = smgjax.fit(
        log, out=run, user_features=tmp_path / "users.csv", progress=False, **settings
    )
    assert "Users with no row in --user_features: 1." in made.notices
    history = [line[3:] for line in log.read_text().splitlines() if line.startswith("u3,")]
    known = answer(run, users="u3")
    new = answer(run, history=",".join([*history, "gone"]), features=["age=23", "city=OSLO"])
    assert new.items == known.items and new.scores == pytest.approx(known.scores, abs=1e-5)
    assert answer(run, history=history).scores != pytest.approx(known.scores, abs=1e-3)
    assert set(answer(run, history=history[:5], k=10).items) >= set(history[5:7])
    features = {"age": 23, "city": "Oslo"}
    assert (
        exported(run, tmp_path / "out", "recommend_for", history=history, features=features, k=5)
        == new.items
    )
    with pytest.raises(SmgjaxError, match=r"no feature 'town'\. It has: age, city"):
        answer(run, history=history, features="town=Oslo")


def test_features_are_standardised_numbers_and_categories(tmp_path):
    (tmp_path / "f.csv").write_text("id,age,tags\n\n007,10,a|B\n7,30,b\nx,,\n")
    features, _ = read_features(DataConfig(user_features=tmp_path / "f.csv"), ["7", "x", "007"])
    assert features.rows.toarray().tolist() == [[1, 0, 1], [0, 0, 0], [-1, 1, 1]]
    with pytest.raises(SmgjaxError, match="no feature of any user"):
        read_features(DataConfig(user_features=tmp_path / "f.csv"), ["y"])


def test_features_read_alike_from_a_file_and_from_any_frame(tmp_path):
    (tmp_path / "f.csv").write_text("age,User ID\n10,a\nN/A,b\n30,c\n")
    frame = pd.DataFrame({"age": pd.array([10, pd.NA, 30]), "user": list("abc")})
    for source in (tmp_path / "f.csv", frame, frame.set_index("user")):
        features, _ = read_features(DataConfig(user_features=source), list("abc"))
        assert features.rows.toarray().tolist() == [[-1], [0], [1]]


def test_a_comma_that_could_be_either_is_refused(tmp_path):
    (tmp_path / "f.csv").write_text("user;spent\na;1,250\nb;3\n")
    with pytest.raises(SmgjaxError, match="decimal comma or thousands"):
        read_features(DataConfig(user_features=tmp_path / "f.csv"), list("ab"))
