import dataclasses
import itertools
import random
import shutil
import sys
import types

import jax
import numpy as np
import pytest

import smgjax
from smgjax import Kind, Operator, SmgjaxError
from smgjax.progress import Progress
from smgjax.research import Proposer, mutate, parse, random_formulas, to_text, train_population
from tests.commands import small

SETTINGS = {name: small.ES[name] for name in small.ES if name not in ("method", "population")}

SOURCE = """
from smgjax.research import mutate, parse

class Climber:
    children = 3

    def init(self, rng):
        return mutate(rng, "dot(u, v)"), -1.0

    def ask(self, state, rng):
        return [mutate(rng, state[0], language="wide") for _ in range(self.children)]

    def tell(self, state, formulas, fitness):
        return max([state, *zip(formulas, fitness)], key=lambda pair: pair[1])
"""


@dataclasses.dataclass(frozen=True)
class Climber(Proposer):
    children: int = 4

    def init(self, rng):
        return random_formulas(rng, 1)[0], -1.0

    def ask(self, state, rng):
        return [mutate(rng, state[0]) for _ in range(self.children)]

    def tell(self, state, formulas, fitness):
        return max([state, *zip(formulas, fitness, strict=True)], key=lambda pair: pair[1])


class Scripted:
    """Proposes the given generations, and keeps what it is told."""

    def __init__(self, *generations):
        self.generations, self.told = generations, []

    def init(self, rng):
        return 0

    def ask(self, state, rng):
        return self.generations[state]

    def tell(self, state, formulas, fitness):
        self.told.append((formulas, fitness))
        return state + 1


@pytest.fixture(scope="module")
def unbroken(log, tmp_path_factory):
    out = tmp_path_factory.mktemp("climber")
    return out, smgjax.search(log, out=out, method=Climber(), **SETTINGS)


def interrupt_after(patch, trainings):
    ticks = iter(range(trainings))

    def tick(progress):
        if next(ticks, None) is None:
            raise KeyboardInterrupt

    patch.setattr(Progress, "trained", tick)


@pytest.mark.parametrize("after", [1, 6, 12])
def test_an_interrupted_search_resumes_to_the_unbroken_one(
    log, tmp_path, unbroken, monkeypatch, after
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, after)
        smgjax.search(log, out=tmp_path, method=Climber(), **SETTINGS)
    assert not (tmp_path / "result.json").exists()
    resumed = smgjax.search(log, out=tmp_path, method=Climber, **SETTINGS)
    assert len(small.history(tmp_path)) == 16
    assert small.history(tmp_path) == small.history(unbroken[0])
    assert small.findings(resumed) == small.findings(unbroken[1])


def test_more_generations_go_on_from_a_finished_run(log, tmp_path, unbroken):
    smgjax.search(log, out=tmp_path, method=Climber(), **SETTINGS | {"generations": 1})
    smgjax.search(log, out=tmp_path, method=Climber(), **SETTINGS)
    assert small.history(tmp_path) == small.history(unbroken[0])


def test_the_seed_and_the_proposers_attributes_each_give_a_run_of_their_own(
    log, tmp_path, monkeypatch, unbroken
):
    monkeypatch.chdir(tmp_path)
    brief = SETTINGS | {"generations": 0}
    runs = [
        tmp_path / smgjax.search(log, method=method, **brief | {"seed": seed}).out
        for method, seed in [(Climber(), 0), (Climber(), 1), (Climber(3), 0), (Climber(), 0)]
    ]
    assert len(set(runs)) == 3 and runs[0] == runs[3] and "-mf-Climber-" in runs[0].name
    first, second = ([row["metric"] for row in small.history(run)] for run in runs[:2])
    assert first != second
    with pytest.raises(SmgjaxError, match=r"its --method is Climber#\w+, not Climber#"):
        smgjax.search(log, out=unbroken[0], method=Climber(3), **SETTINGS)


def test_it_ends_in_a_verdict_and_opens_without_the_class(log, tmp_path):
    (file := tmp_path / "mine.py").write_text(SOURCE)
    settings = SETTINGS | {"verdict": True, "finalists": 1, "seeds": 2, "generations": 1}
    settings |= {"loss": "bpr", "rate": 0.02, "l2": 0.01, "method": f"{file}:Climber"}
    result = smgjax.search(log, out=(run := tmp_path / "run"), **settings)
    assert result.verdict.outcome in ("better", "worse", "no_difference")
    assert len(small.history(run)) == 6
    for edit in [("children = 3", "children = 3\n    spare = 1"), ("-1.0", "-2.0")]:
        file.write_text(SOURCE.replace(*edit))
        with pytest.raises(SmgjaxError, match="its --method is Climber#"):
            smgjax.search(log, out=run, **settings)
    file.unlink()
    del sys.modules["user_mine"]
    page = (tmp_path / smgjax.report(run, out=tmp_path / "page.html").out).read_text()
    assert "method Climber ·" in page and "FILE.py:NAME" in page and "Climber#" not in page
    assert smgjax.explain(result.winner.metric).latex
    fitted = smgjax.fit(run, out=tmp_path / "fitted", progress=False)
    assert fitted.metric == result.verdict.choice.metric
    smgjax.search(log, out=tmp_path / "next", start_from=run, **small.ES | {"generations": 0})


def test_tell_gets_each_formula_with_its_fitness(log, tmp_path):
    large = "dot(u, " + "neg(" * 12 + "v" + ")" * 13
    overflows = "dot(scale(scale(u, 1e30), 1e30), v)"
    first = ["dot(u, v)", parse("dot(v, u)"), "l2_norm(u)", large, overflows, "tanh(cos(u, v))"]
    proposer = Scripted(first, [], iter(["dot(neg(u), neg(v))", "cos(u, v)"]), [])
    result = smgjax.search(log, out=tmp_path, method=proposer, population=9, **SETTINGS)
    dot, tanh, cos = train_population(
        log, ["dot(u, v)", "tanh(cos(u, v))", "cos(u, v)"], **small.TRAINING | {"epochs": 2}
    )[:, 0]
    (formulas, fitness), (none, empty), (_, later), _ = proposer.told
    assert list(map(to_text, formulas)) == list(map(to_text, first))
    assert fitness == pytest.approx([dot, dot, np.nan, np.nan, np.nan, tanh], nan_ok=True)
    assert (none, empty.shape) == ([], (0,)) and later == pytest.approx([dot, cos])
    assert result.progress.counts == {"ok": 3, "equivalent": 2, "rejected": 2, "diverged": 1}
    assert any("--population has no effect" in notice for notice in result.notices)


def test_a_limit_on_trainings_cuts_a_generation_short(log, tmp_path):
    proposer = Scripted(["dot(u, v)", "cos(u, v)", "l1_distance(u, v)"])
    assert smgjax.search(log, out=tmp_path, method=proposer, trainings=2, **SETTINGS).trained == 2
    assert [(len(formulas), len(fitness)) for formulas, fitness in proposer.told] == [(2, 2)]


def changed(**methods):
    return type("Mine", (Climber,), methods)()


def gives(formulas):
    return changed(ask=lambda self, state, rng: formulas)


HALF = Operator("half", (Kind.VECTOR,), Kind.VECTOR, lambda a: a / 2)


@pytest.mark.parametrize(
    ("proposer", "message"),
    [
        (3, r"one of blend, race, .* or a proposer .* This int has no init\(rng\)"),
        ("mine.py", "Expected FILE.py:NAME"),
        (changed(tell=None), r"Mine has no tell\(state, formulas, fitness\)"),
        (changed(init=lambda self: 0), r"Mine.init is called as init\(rng\), but it takes \(\)"),
        (changed(init=lambda self, rng: 1 / 0), "Mine.init failed: ZeroDivisionError"),
        (changed(ask=lambda self, state, rng: state[5]), "Mine.ask failed: IndexError"),
        (changed(ask=lambda self, s, r: random_formulas(random.getrandbits(60), 9)), "be pure"),
        (changed(ask=lambda self, s, r: itertools.repeat("dot(u, v)")), "at most 100,000"),
        (gives(None), "Mine.ask must give a list of formulas, not a NoneType"),
        (gives("dot(u, v)"), "not a str"),
        (gives({"dot(u, v)"}), "not a set"),
        (gives([]), "no formulas for the first generation"),
        (gives((["dot(u, v)"], 0)), "gave a list among them"),
        (gives(["dto(u, v)"]), "Mine.ask gave a bad formula. Unknown operator dto"),
        (gives([[*parse("dot(u, v)").walk()][1][1]]), "this gives a vector"),
        (gives([parse("dot(half(u), v)", operators=[HALF])]), "your own half. Give that operator"),
    ],
)
def test_a_mistake_is_refused_before_the_data_is_read(tmp_path, proposer, message):
    with pytest.raises(SmgjaxError, match=message):
        smgjax.search(tmp_path / "missing.csv", out=tmp_path / "run", method=proposer)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("proposer", "message"),
    [
        (changed(tell=lambda self, *told: None), "Mine.tell gave None"),
        (changed(tell=lambda self, *told: told[9]), "Mine.tell failed: IndexError"),
        (gives(["dot(u, v) + lexical"]), "has no lexical. That needs data with text"),
        (gives(["l2_norm(u)"]), "rejected: a formula must read u and v"),
    ],
)
def test_a_mistake_in_the_loop_gets_a_message(log, tmp_path, proposer, message):
    with pytest.raises(SmgjaxError, match=message):
        smgjax.search(log, out=tmp_path, method=proposer, **SETTINGS)


def test_a_proposer_that_does_not_repeat_itself_cannot_resume(log, tmp_path, monkeypatch):
    def ask(self, state, rng):
        return random_formulas(rng if state[1] < 0 else random.getrandbits(60), 4)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 9)
        smgjax.search(log, out=tmp_path, method=changed(ask=ask), **SETTINGS)
    before = shutil.copy(tmp_path / "candidates.jsonl", tmp_path / "before")
    with pytest.raises(SmgjaxError, match="generation 1 is not what it was"):
        smgjax.search(log, out=tmp_path, method=changed(ask=ask), **SETTINGS)
    assert (tmp_path / "candidates.jsonl").read_text() == before.read_text()


def test_a_finished_run_is_not_handed_to_a_proposer_that_has_changed_inside(log, tmp_path):
    def search(seed):
        proposer = changed(
            key=jax.random.key(0),
            helper=types.SimpleNamespace(seed=seed),
            ask=lambda self, state, rng: random_formulas(self.helper.seed, 3),
        )
        return smgjax.search(log, out=tmp_path, method=proposer, **SETTINGS)

    first = search(0)
    with pytest.raises(SmgjaxError, match="generation 0 is not what it was"):
        search(1)
    assert search(0) == first
