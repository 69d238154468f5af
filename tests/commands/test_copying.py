"""The printed winner, given back to `evaluate` or `fit`, is the model that was tested."""

import html
import json
import re
import shlex
import shutil

import numpy as np
import pytest

import smgjax
from experiments.lecture.generated import write_vectors
from smgjax.cli.main import run
from smgjax.metrics.parsing import parse
from smgjax.runs.model import read_model
from smgjax.runs.tables import settings_flags
from smgjax.verdict.selection import tuning_seed
from tests.commands import small

LEARNING = ("dot(u * weights, v) + learned(0) * popularity", "learned(2) * cos(u * weights, v)")
SEARCH = {"population": 2, "generations": 0, "proxy_epochs": 2, "language": "wide"}
ON_LOG = small.TRAINING | {"recipe": "fast", "loss": "bpr", "rate": 0.02, "l2": 0.01}
ON_VECTORS = {"rate": 0.03, "epochs": 4, "pool": 20, "progress": False}
WIDTH = 18
SEED = next(seed for seed in range(99) if tuning_seed(seed) < 2**31)
"""One whose verdict tunes with a seed that --seed accepts."""


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("vectors"), 400, 320, WIDTH)


@pytest.fixture(scope="module")
def starts(es_run, tmp_path_factory):
    """An unfinished run whose candidates all have numbers to train."""
    place = shutil.copytree(es_run[0], tmp_path_factory.mktemp("starts") / "run")
    (place / "result.json").unlink()
    row = small.history(place)[0] | {"fitness": 1}
    lines = [json.dumps(row | {"metric": each}) + "\n" for each in LEARNING]
    (place / "candidates.jsonl").write_text("".join(lines))
    return place


def kinds():
    quick = [("log", "race", True), ("vectors", "es", False)]
    for data in ("log", "vectors"):
        yield pytest.param(data, "race", True, True, marks=pytest.mark.slow)
        for method in ("race", "es", "surrogate", "full", "random", "reinforce"):
            for verdict in (True, False):
                marks = () if (data, method, verdict) in quick else pytest.mark.slow
                yield pytest.param(data, method, verdict, False, marks=marks)


@pytest.mark.parametrize(("data", "method", "verdict", "servable"), list(kinds()))
def test_the_printed_winner_is_the_tested_model(
    log, vectors, starts, tmp_path, capsys, data, method, verdict, servable
):
    flags = {"data": log, **ON_LOG} if data == "log" else vectors | ON_VECTORS
    own = {"method": method, "verdict": verdict, "servable": servable, "start_from": starts}
    own |= {"against": LEARNING[0], "finalists": 1} if verdict else {"finalists": 2}
    result = smgjax.search(out=tmp_path, seed=SEED, seeds=1, **flags, **SEARCH, **own)
    printed = [
        each.metric for each in (*result.contenders, *result.finalists, *result.progress.front)
    ]
    assert not any("learned" in each for each in [*printed, result.describe()])
    assert result.winner.metric in result.describe() or result.verdict.gain == 0
    if data == "vectors":
        assert all(parse(each).written_weights for each in printed if "weights" in each)
    tested = [each for each in (result.contenders or result.finalists) if each.test]
    with_numbers = [each for each in tested if "weights" in each.metric][:1]
    assert with_numbers or (not verdict and method in ("random", "reinforce"))

    (shown,) = re.findall('<pre id="evaluating">(.*)</pre>', (tmp_path / "report.html").read_text())
    _, *words = shlex.split(html.unescape(re.sub("</?span>", "", shown)))
    assert f"--metric={result.winner.metric}" in words
    if verdict:
        words[words.index(f"--seed={SEED}")] = f"--seed={tuning_seed(SEED)}"
    commands = [(result.winner, words)]
    for other in (each for each in with_numbers if each != result.winner):
        changed = {"metric": other.metric, **settings_flags(other)}
        kept = [word for word in words if word[2:].partition("=")[0] not in changed]
        commands.append((other, [*kept, *small.flags(changed)]))
    for original, command in commands:
        assert run([*command, "--noprogress", "--json"]) == 0
        (copied,) = json.loads(capsys.readouterr().out)["results"]
        assert (copied["metric"], copied["learned"]) == (original.metric, None)
        assert copied["validation"] == pytest.approx(original.validation)
        assert copied["settings"]["epochs"] == original.settings["epochs"]
        if data == "vectors" or not verdict:  # Otherwise the test's vectors come from other seeds.
            assert copied["test"] == pytest.approx(original.test)


def test_a_fit_prints_a_formula_that_scores_as_its_model_does(vectors, tmp_path):
    flags = vectors | ON_VECTORS
    first = smgjax.fit(out=tmp_path / "a", metric=LEARNING[0], **flags)
    served = smgjax.recommend(tmp_path / "a", users="0,1,2")
    assert first.learned in first.describe()
    weights = read_model(tmp_path / "a").model.scorer_params.weights
    assert np.ptp(weights) > 0.1
    for name, text, tolerance in (("b", first.learned, 1e-3), ("c", served.metric, 1e-6)):
        assert parse(text).written_weights == pytest.approx(weights, rel=tolerance)
        smgjax.fit(out=tmp_path / name, metric=text, **flags)
        again = smgjax.recommend(tmp_path / name, users="0,1,2")
        for one, other in zip(again.recommendations, served.recommendations, strict=True):
            assert one.scores == pytest.approx(other.scores, rel=10 * tolerance)
    assert smgjax.export(tmp_path / "b").agreement == 1
    assert smgjax.explain(first.learned).width == WIDTH + 1


def test_trees_are_taken_as_their_text_is(log, tmp_path):
    from tests.training.world import CUBE

    text = "dot(u, cube(v))"
    tree, settings = parse(text, [CUBE]), small.TRAINING | {"test": False}
    by_text = smgjax.evaluate(log, metric=[text, "cos(u, v)"], operators=[CUBE], **settings).results
    assert smgjax.evaluate(log, metric=(tree, "cos(u, v)"), **settings).results == by_text
    assert smgjax.evaluate(log, metric=tree, operators=CUBE, **settings).results == by_text[:1]
    assert smgjax.fit(log, metric=tree, out=tmp_path, **small.TRAINING).metric == text
    assert smgjax.explain(tree) == smgjax.explain(text, operators=[CUBE])
    with pytest.raises(smgjax.SmgjaxError, match="gives a vector"):
        smgjax.explain(tree.children[1])
